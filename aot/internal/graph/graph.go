// Package graph is the compiler's first form: whole tensors with symbolic shapes, computed by a
// few primitives.
package graph

import (
	"slices"
	"strconv"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Graph is a model: one or more pure functions, its entries, that share their weights. Its nodes
// are those that its outputs and effects reach.
type Graph struct {
	Entries []string // empty if there is only MainEntry
	Dims    []Dim
	Guards  []Guard
	Inputs  []Port
	Fixed   []FixedInput
	Outputs []Port
	Effects []*Node // assertions, and control flow that has some: kept though nothing reads them
	Sources []Source
	Slots   []Slot // empty until weights are packed
	Scopes  int    // how many numbers loops, ifs and their sides have taken

	// Release, if set, unmaps the files that constants point into.
	Release func()
}

// A Dim is a run-time size, read from an input as (shape[Axis] - Offset) / Scale.
type Dim struct {
	Var           sym.Expr
	Input, Axis   int
	Scale, Offset int64
}

// A Guard is a condition on dimensions, Slack ≥ 0, that every run must meet.
type Guard struct {
	Slack   sym.Expr
	Message string
}

// A Port is a named input or output. Several outputs may be one node, or an input.
type Port struct {
	Name     string
	Position int // among the ONNX graph's inputs or outputs
	Node     *Node
	Entry    int
	// State marks an input that the device keeps between runs, and the output of the same name and
	// shape that it becomes. All of an entry's other ports come before these.
	State bool
}

// A FixedInput is an ONNX input that was given its value at build time.
type FixedInput struct {
	Name     string
	Position int
	Value    *tensor.Tensor
}

// A Slot is a tensor that the package stores.
type Slot struct {
	Name string
	// Recipe is a constant node whose value, in row-major order, is the stored bytes.
	Recipe *Node
}

// A Source is a node of the ONNX model.
type Source struct{ Name, OpType string }

// String names the node for a message.
func (s Source) String() string { return s.OpType + ` node "` + s.Name + `"` }

// SourceOf names the ONNX node that n ends.
func (g *Graph) SourceOf(n *Node) string {
	if len(n.Origins) == 0 {
		return "a constant"
	}
	return g.Sources[n.Origins[len(n.Origins)-1]].String()
}

// Origin returns the origins of nodes that the model does not have.
func (g *Graph) Origin(name, opType string) []int {
	return []int{AddSource(&g.Sources, Source{Name: name, OpType: opType})}
}

// AddSource returns the place of s in a list, which gains it if need be. Graphs that shared the list are unaffected.
func AddSource(list *[]Source, s Source) int {
	if !slices.Contains(*list, s) {
		*list = append(slices.Clip(*list), s)
	}
	return slices.Index(*list, s)
}

// A Shape has one size for each axis.
type Shape = []sym.Expr

// A Node is one tensor and the primitive that computes it.
//
// Arithmetic on float16 and bfloat16 is carried out in float32, and any result may keep that
// precision. Only a Cast is sure to round.
type Node struct {
	Op      Op
	Args    []*Node
	DType   tensor.DType
	Shape   Shape
	Origins []int // indices into Graph.Sources, ascending
	// Scope numbers the loop's body or the side of an If that it was made for. Equal nodes of two
	// scopes stay apart, or what both need would be computed where neither runs.
	Scope int

	// How the tensor is laid out if it gets a buffer. Neither changes what it means.
	Storage tensor.DType // DType, or another float type
	Order   []int        // axes from outermost to innermost; nil for row-major
	// Operands is the type in which a contraction reads its arguments.
	Operands tensor.DType
	TF32     bool // a contraction may round float32 operands to TF32

	constant bool
}

// Rank returns the number of axes.
func (n *Node) Rank() int { return len(n.Shape) }

// Size returns the number of elements.
func (n *Node) Size() sym.Expr { return sym.Product(n.Shape...) }

// Base returns the node that n is a view of, or else n.
func (n *Node) Base() *Node {
	for Is[View](n) {
		n = n.Args[0]
	}
	return n
}

// IsReshape reports whether n is a view with all its argument's elements, in their order.
func (n *Node) IsReshape() bool {
	view, ok := n.Op.(View)
	return ok && view.Mask == nil && n.Size() == n.Args[0].Size() &&
		sym.Linear(view.Index, n.Args[0].Shape) == sym.Linear(Coords(n.Shape), n.Shape)
}

// TypicalSize is for heuristics: the number of elements at the typical shape, taking none as one.
func (n *Node) TypicalSize() int64 {
	size := int64(1)
	for _, extent := range n.Shape {
		size *= max(extent.Typical(), 1)
	}
	return size
}

// IsConstant reports whether the node depends on no input and no run-time dimension.
func (n *Node) IsConstant() bool { return n.constant }

// Coords returns the variables that stand for a position in shape, in a View or an Iota.
// The variable of an axis of size 1 is the constant 0.
func Coords(shape Shape) []sym.Expr {
	coords := make([]sym.Expr, len(shape))
	for axis, size := range shape {
		coords[axis] = sym.Index("i"+strconv.Itoa(axis), size)
	}
	return coords
}

// At returns the substitution that moves expressions over Coords(shape) to index.
func At(shape Shape, index []sym.Expr) sym.Substitution {
	s := sym.Substitution{}
	for axis, coord := range Coords(shape) {
		s[coord] = index[axis]
	}
	return s
}

// Bind gives each of g's dimensions its size. Sizes are in the order of g.Dims.
func (g *Graph) Bind(sizes []int64) sym.Env {
	env := sym.Env{}
	for i, dim := range g.Dims {
		env[dim.Var] = sizes[i]
	}
	return env
}

// Clone returns a graph with the same meaning and nodes of its own, which a pass may change.
func (g *Graph) Clone() *Graph {
	clone := *g
	clone.Inputs, clone.Outputs, clone.Effects = slices.Clone(g.Inputs), slices.Clone(g.Outputs), slices.Clone(g.Effects)
	clone.Dims, clone.Guards, clone.Slots = slices.Clone(g.Dims), slices.Clone(g.Guards), slices.Clone(g.Slots)
	clone.Intern()
	return &clone
}

// Intern makes g's nodes anew, so that equal ones that different builders made become one.
func (g *Graph) Intern() { g.Rewrite(func(*Builder, *Node, []*Node) *Node { return nil }) }
