// Package loop is the compiler's second form: loop nests over flat buffers, whose bodies are
// graphs of scalars.
package loop

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Program computes a graph's outputs.
type Program struct {
	Pool    *Pool
	Kernels []Kernel // each after those that write what it reads
	Forks   []Fork   // in order
	Sources []graph.Source
}

// A Fork is a run of kernels whose branches do not depend on each other. Branch k is Kernels[f[k]:f[k+1]].
type Fork []int

// Starts returns the first kernel of each branch.
func (f Fork) Starts() []int { return f[:len(f)-1] }

// End returns the first kernel after the fork, which waits for all its branches.
func (f Fork) End() int { return f[len(f)-1] }

// A Kernel is one launch: a nest, or several that do not depend on each other.
type Kernel []*Nest

// A Buffer is a flat array in device memory.
type Buffer struct {
	Name  string
	DType tensor.DType
	Size  sym.Expr // in elements
	Space plan.Buffer_Space
	Index int // which input, output or weight
	// Holds is the tensor that nests store here, if they do.
	Holds Content
}

// A Content is a tensor as it lies in a buffer.
type Content struct {
	Node  *graph.Node
	Order []int // as in graph.Node, whose own order a copy need not have
}

// Bytes returns the buffer's size in bytes.
func (b *Buffer) Bytes() sym.Expr { return b.Size.Scale(int64(b.DType.Size())) }

// A Fault is a failure that a kernel can report.
type Fault struct {
	Kind    plan.Fault_Kind
	Origin  int
	Message string
}

// Kind says how a nest iterates.
type Kind uint8

// The kinds of nest. Those from Contraction on are templates: a hand-written main loop reads Operands and
// hands its Result to the stores, which form its epilogue.
const (
	Pointwise   Kind = iota // Axes: i
	Reduction               // Axes: row. Inner: col. Stores are for each row or each element.
	Contraction             // Axes: batch, m, n. Inner: k. Operands: two loads.
	Scan                    // Axes: row, col. Inner: the operand's column.
	Sort                    // Axes: row, rank. Inner: the operand's column.
	Attention               // Axes: batch, head, query, d. Inner: key. Operands: Q, K, V and a score.
	Call                    // A user's kernel. See UserCall.
)

// IsTemplate reports whether nests of this kind have Operands and a Result.
func (k Kind) IsTemplate() bool { return k >= Contraction }

func (k Kind) String() string {
	return [...]string{"pointwise", "reduction", "contraction", "scan", "sort", "attention", "call"}[k]
}

// A Nest is a set of loops and what they store. Its axes are flat: a tensor's own axes show only
// as divisions in indices, so nests of one size line up whatever their shapes were.
type Nest struct {
	Kind     Kind
	Axes     []sym.Expr // index variables of the parallel loops, outermost first
	Inner    sym.Expr   // the index variable that is folded away
	Operands []*Value
	Call     *UserCall
	Stores   []Store
	Origins  []int

	// Paired gives each point of a Contraction two neighbouring results. Its operands keep their n.
	Paired bool
	// Terms holds where a product of a Contraction's operands counts. Elsewhere one of them is 0.
	Terms Mask

	TF32       bool     // a Contraction may round its float32 operands to TF32
	Window     Window   // of a Reduction that has one
	Descending bool     // of a Sort
	Feature    sym.Expr // the index variable that an Attention's Q and K share
	ZeroMasked bool     // an Attention's rows are 0 where its softmax is NaN
}

// A Window says that a Reduction's rows are the pixels of lines, with their channels innermost, and
// that its columns are runs of taps along such a line. It bears on speed alone.
type Window struct {
	Lines, Pixels, Channels sym.Expr
	Taps                    int64
}

// ResultsPerPoint returns how many of a template's results each point of n's axes gets.
func (n *Nest) ResultsPerPoint() int64 {
	if n.Paired {
		return 2
	}
	return 1
}

// Flops returns the arithmetic of n's matrix products, if it has any.
func (n *Nest) Flops() sym.Expr {
	switch n.Kind {
	case Contraction:
		return Size(n.Axes).Mul(n.Inner.Extent()).Scale(2 * n.ResultsPerPoint())
	case Attention:
		return sym.Product(Size(n.Axes[:3]), n.Inner.Extent(), n.Feature.Extent().Add(n.Axes[3].Extent())).Scale(2)
	}
	return sym.Expr{}
}

// A Store is a nest's effect: Buffer[Index] = Value. One without a buffer is an assertion, which
// raises Fault where Value is false.
type Store struct {
	Buffer  *Buffer
	Index   sym.Expr
	Value   *Value
	Mask    Mask     // where it does not hold, nothing is stored
	Checks  []*Value // the Checked values that Index mentions
	Combine graph.Fn // if set, the store is an atomic update with this function
	Fault   *Fault   // if set, raised when storing turns a finite Value into infinity
}

// Extents returns the extents of index variables.
func Extents(vars []sym.Expr) []sym.Expr {
	extents := make([]sym.Expr, len(vars))
	for i, v := range vars {
		extents[i] = v.Extent()
	}
	return extents
}

// Size returns how many points the loops over vars have.
func Size(vars []sym.Expr) sym.Expr { return sym.Product(Extents(vars)...) }

// Position numbers the points of the loops over vars in order.
func Position(vars []sym.Expr) sym.Expr { return sym.Linear(vars, Extents(vars)) }

// Domains returns the sets of loops that a store of n can run in, the largest first.
func (n *Nest) Domains() [][]sym.Expr {
	if n.Kind == Reduction {
		return [][]sym.Expr{{n.Axes[0], n.Inner}, n.Axes}
	}
	return [][]sym.Expr{n.Axes}
}

// Values returns everything that n computes, each value after its arguments.
func (n *Nest) Values() []*Value {
	return Reachable(append(slices.Clone(n.Operands), Stored(n.Stores)...), nil)
}

// Loads returns n's loads.
func (n *Nest) Loads() []*Value {
	return slices.DeleteFunc(n.Values(), func(v *Value) bool { return v.Op != Load })
}

// Reads returns the buffers that n loads from, each once.
func (n *Nest) Reads() []*Buffer {
	var buffers []*Buffer
	for _, load := range n.Loads() {
		if !slices.Contains(buffers, load.Buffer) {
			buffers = append(buffers, load.Buffer)
		}
	}
	return buffers
}

// Writes returns the buffers that n stores to, each once.
func (n *Nest) Writes() []*Buffer {
	var buffers []*Buffer
	for _, s := range n.Stores {
		if s.Buffer != nil && !slices.Contains(buffers, s.Buffer) {
			buffers = append(buffers, s.Buffer)
		}
	}
	return buffers
}

// Content returns the tensor that n writes, in whole or in part, to one of its Writes.
func (n *Nest) Content(buffer *Buffer) Content {
	if n.Kind == Call {
		return n.Call.Results[slices.IndexFunc(n.Stores, func(s Store) bool { return s.Buffer == buffer })]
	}
	return buffer.Holds
}

// IsScatter reports whether n updates a buffer that earlier nests have filled.
func (n *Nest) IsScatter() bool {
	return slices.ContainsFunc(n.Stores, func(s Store) bool { return s.Combine != "" })
}

// Origins returns the ONNX nodes that k computes.
func (k Kernel) Origins() []int {
	var origins []int
	for _, n := range k {
		origins = graph.MergeOrigins(origins, n.Origins)
	}
	return origins
}

// Stored returns the values that stores need.
func Stored(stores []Store) []*Value {
	var values []*Value
	for _, s := range stores {
		values = append(append(values, s.Checks...), s.Value)
	}
	return values
}
