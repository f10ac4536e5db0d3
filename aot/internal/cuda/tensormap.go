package cuda

import (
	"cmp"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/embed"
)

const maxTensorMapRank = 5

// A TensorMap is a TMA descriptor of part of a buffer.
type TensorMap struct {
	Buffer *loop.Buffer
	Offset sym.Expr // in elements, as the strides are
	// Dims starts with the contiguous dimension. Each is a digit of one of the kernel's loops.
	Dims                           []sym.Digit
	Box                            []int
	SwizzleBytes, L2PromotionBytes int
}

// HasTMA reports whether kernels for arch use tensor maps.
func HasTMA(arch embed.Arch) bool { return gemm.IsHopper(arch) }

// describe matches an access over the loops vars to a descriptor. Dimensions that have one element
// or no stride are left out, and the rest sorted by stride.
func describe(a loop.Access, vars ...sym.Expr) (*TensorMap, bool) {
	digits, offset, ok := a.Index.Digits(vars...)
	unit := lanesOf(a.Buffer.DType)
	if !ok || !a.Mask.Always() || (a.Load != nil && len(a.Load.Args) > 0) || !offset.MultipleOf(unit) {
		return nil, false
	}
	digits = slices.DeleteFunc(digits, func(d sym.Digit) bool { return d.Stride.IsZero() })
	slices.SortStableFunc(digits, func(a, b sym.Digit) int { return cmp.Compare(largest(a.Stride), largest(b.Stride)) })
	if len(digits) == 0 || len(digits) > maxTensorMapRank || digits[0].Stride != sym.One {
		return nil, false
	}
	// A store is clipped only to whole vectors, and would overwrite what follows a shorter line.
	if a.Load == nil && !digits[0].Extent.MultipleOf(unit) {
		return nil, false
	}
	for i, d := range digits {
		if largest(d.Extent) > math.MaxInt32 || largest(d.Stride) >= 1<<36 {
			return nil, false
		}
		if i > 0 && (!d.Stride.MultipleOf(unit) || !sym.LessEqual(digits[i-1].Stride.Mul(digits[i-1].Extent), d.Stride)) {
			return nil, false
		}
	}
	return &TensorMap{Buffer: a.Buffer, Offset: offset, Dims: digits, Box: slices.Repeat([]int{1}, len(digits))}, true
}

func largest(x sym.Expr) int64 {
	_, hi := x.Bounds()
	return hi
}

// dimension returns which dimension of m the whole loop of v is, or -1.
func (m *TensorMap) dimension(v sym.Expr) int {
	return slices.IndexFunc(m.Dims, func(d sym.Digit) bool { return d.Of == v && d.Extent == v.Extent() })
}

// coordinates prints the arguments that give a box's first element.
func (e *emitter) coordinates(m *TensorMap) string {
	text := e.tensorMap(m)
	for _, d := range m.Dims {
		text += ", " + e.index(d.Value())
	}
	return text
}
