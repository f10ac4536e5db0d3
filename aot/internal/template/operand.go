package template

import (
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// A Layout says how an operand lies in memory. Its major axis is the one, of k and its rows, along
// which neighbours are nearest.
type Layout struct {
	KMajor bool
	// Aligned promises that the major axis is made of whole, aligned 16-byte vectors, each of which
	// is either in memory or all zeros.
	Aligned bool
	// Affine promises that a tensor map describes the operand, with the major axis as dimension 0
	// and the other axis as one further dimension.
	Affine bool
	// Constant promises that no kernel writes the operand, so it may be read before the previous
	// launch has ended.
	Constant bool
	// Computed says that the operand is not in memory as such, and is read ByValue.
	Computed bool
}

// A Route is the way that a main loop reads an operand.
type Route uint8

// The routes.
const (
	ByValue   Route = iota // an element at a time, through a kernel.ValueHook
	ByAddress              // 16 bytes at a time, through a kernel.AddressHook; it must be Aligned
	ByTMA                  // a box at a time, through a kernel.BoxHook; it must be Affine
)

// A Feed says how one operand reaches a main loop.
type Feed struct {
	Route Route
	// The tensor map that TMA needs. Its box is BoxInner along dimension 0, BoxOuter along the
	// operand's other axis, and 1 along the rest.
	BoxInner, BoxOuter             int
	SwizzleBytes, L2PromotionBytes int
	// Interleaved cuts that other axis into eights. The box then has two of each, from BoxOuter of them.
	Interleaved bool
}

// An Operand is a matrix that a main loop reads.
type Operand struct {
	Layout
	Value        *loop.Value
	major, minor sym.Expr // loop variables
	vectors      kernel.Split
	descriptor   *kernel.TensorMap
}

// NewOperand finds the layout of v, a matrix over the loops row and k for each point of batch.
func NewOperand(v *loop.Value, row, k sym.Expr, batch ...sym.Expr) Operand {
	o := Operand{Layout: Layout{KMajor: true}, Value: v, major: k, minor: row}
	if v.Op != loop.Load {
		return o
	}
	access := loop.Access{Buffer: v.Buffer, Index: v.Index, Mask: v.Mask, Load: v}
	if access.Step(k) != 1 && access.Step(row) == 1 {
		o.KMajor, o.major, o.minor = false, row, k
	}
	o.Constant = v.Buffer.Space == plan.Buffer_WEIGHT
	lanes := kernel.LanesOf(v.Buffer.DType)
	if o.major.Extent().MultipleOf(lanes) {
		o.vectors = kernel.SplitLoop(o.major, lanes)
		o.Aligned = o.vectors.Vectorizes(access)
	}
	// A descriptor cannot be empty, and an empty depth does not skip the launch.
	if m, ok := kernel.Describe(access, append(batch, row, k)...); ok && k.Extent().Offset(-1).NonNegative() {
		if o.minor.IsZero() && len(m.Dims) < kernel.MaxTensorMapRank {
			// A single row still needs a dimension, for TMA to fill the rest of the tile with zeros.
			last := m.Dims[len(m.Dims)-1]
			stride := last.Stride.Mul(last.Extent).RoundUp(lanes)
			m.Dims, m.Box = append(m.Dims, sym.Digit{Unit: sym.One, Extent: sym.One, Stride: stride}), append(m.Box, 1)
		}
		o.descriptor, o.Affine = m, m.Dimension(o.major) == 0 && m.Dimension(o.minor) > 0
	}
	return o
}

// NewComputedOperand is NewOperand for a v that is worked out from what it loads. Its major axis is
// that of its largest load.
func NewComputedOperand(v *loop.Value, row, k sym.Expr) Operand {
	const reach = 16 // past any elements that share a byte
	o := Operand{Layout: Layout{KMajor: true, Constant: true, Computed: true}, Value: v}
	var largest int64
	for _, load := range loop.Reachable([]*loop.Value{v}, nil) {
		if load.Op != loop.Load {
			continue
		}
		o.Constant = o.Constant && load.Buffer.Space == plan.Buffer_WEIGHT
		if size := load.Buffer.Size.Typical(); size > largest {
			moved := func(along, other sym.Expr) int64 {
				return load.Index.Eval(sym.Env{along: reach, other: 0}) - load.Index.Eval(sym.Env{along: 0, other: 0})
			}
			largest, o.KMajor = size, row.IsZero() || k.IsZero() || moved(k, row) <= moved(row, k)
		}
	}
	return o
}

// FullRank reports whether o has a tensor map with no room for another dimension.
func (o Operand) FullRank() bool {
	return o.descriptor != nil && len(o.descriptor.Dims) == kernel.MaxTensorMapRank
}

// Hook returns the hook that feeds o to a main loop.
func (o Operand) Hook(feed Feed, params ...string) kernel.Hook {
	switch v := o.Value; feed.Route {
	case ByAddress:
		start, mask, _ := o.vectors.AsVector(v.Index.Subst(o.vectors.Subst()), v.Mask.Subst(o.vectors.Subst()), v.Buffer.DType)
		return &kernel.AddressHook{Params: params, Split: o.vectors, Buffer: v.Buffer, Start: start, Mask: mask}
	case ByTMA:
		m := o.descriptor
		outer := m.Dimension(o.minor)
		m.Box[0], m.Box[outer] = feed.BoxInner, feed.BoxOuter
		if feed.Interleaved {
			m.Cut(outer, 8, 2)
		}
		m.SwizzleBytes, m.L2PromotionBytes = feed.SwizzleBytes, feed.L2PromotionBytes
		return &kernel.BoxHook{Params: params, Map: m}
	default:
		return &kernel.ValueHook{Params: params, Value: v}
	}
}
