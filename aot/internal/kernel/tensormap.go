package kernel

import (
	"cmp"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// MaxTensorMapRank is the most dimensions that a descriptor has.
const MaxTensorMapRank = 5

// A TensorMap is a TMA descriptor of part of a buffer.
type TensorMap struct {
	Buffer *loop.Buffer
	Offset sym.Expr // in elements, as the strides are
	// Dims starts with the contiguous dimension. Each is a digit of one of the kernel's loops.
	Dims                           []sym.Digit
	Box                            []int
	SwizzleBytes, L2PromotionBytes int
}

// Describe matches an access over the loops vars to a descriptor. Dimensions that have one element
// or no stride are left out, and the rest sorted by stride.
func Describe(a loop.Access, vars ...sym.Expr) (*TensorMap, bool) {
	digits, offset, ok := a.Index.Digits(vars...)
	unit := LanesOf(a.Buffer.DType)
	if !ok || !a.Mask.Always() || (a.Load != nil && len(a.Load.Args) > 0) || !offset.MultipleOf(unit) || loop.MentionsTrip(a.Index) {
		return nil, false
	}
	digits = slices.DeleteFunc(digits, func(d sym.Digit) bool { return d.Stride.IsZero() })
	slices.SortStableFunc(digits, func(a, b sym.Digit) int { return cmp.Compare(Largest(a.Stride), Largest(b.Stride)) })
	if len(digits) == 0 || len(digits) > MaxTensorMapRank || digits[0].Stride != sym.One {
		return nil, false
	}
	// A store is clipped only to whole vectors, and would overwrite what follows a shorter line.
	if a.Load == nil && !digits[0].Extent.MultipleOf(unit) {
		return nil, false
	}
	for i, d := range digits {
		if Largest(d.Extent) > math.MaxInt32 || Largest(d.Stride) >= 1<<36 {
			return nil, false
		}
		if i > 0 && (!d.Stride.MultipleOf(unit) || !sym.LessEqual(digits[i-1].Stride.Mul(digits[i-1].Extent), d.Stride)) {
			return nil, false
		}
	}
	return &TensorMap{Buffer: a.Buffer, Offset: offset, Dims: digits, Box: slices.Repeat([]int{1}, len(digits))}, true
}

// Dimension returns which dimension of m the whole loop of v is, or -1.
func (m *TensorMap) Dimension(v sym.Expr) int {
	return slices.IndexFunc(m.Dims, func(d sym.Digit) bool { return d.Of == v && d.Extent == v.Extent() })
}

// Cut puts a dimension of so many elements, of which the box has some, below dimension i. That one
// then counts such groups, of which it must consist.
func (m *TensorMap) Cut(i int, elements int64, inBox int) {
	low, high := m.Dims[i], &m.Dims[i]
	low.Extent = sym.Const(elements)
	high.Unit, high.Extent, high.Stride = high.Unit.Scale(elements), high.Extent.Div(low.Extent), high.Stride.Scale(elements)
	m.Dims, m.Box = slices.Insert(m.Dims, i, low), slices.Insert(m.Box, i, inBox)
}
