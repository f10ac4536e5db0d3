package schedule

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/tensor"
)

// withQuickQuantization makes the same bytes with fewer instructions. A quantization is often an
// integer product's epilogue, where a general division and conversion would cost more than the product.
func (s *scheduler) withQuickQuantization(n *loop.Nest) *loop.Nest {
	if !slices.ContainsFunc(n.Values(), isQuantization) {
		return n
	}
	r := s.Pool.Rewriter(nil)
	r.Rule = func(v *loop.Value) *loop.Value {
		switch {
		case isQuantization(v):
			return s.Pool.Apply(kernel.ToByte, v.DType, s.withQuickDivision(v.Args[0]))
		case v.Is(graph.Cast) && v.DType == tensor.Float32 && v.Args[0].Is(kernel.ToByte) && isExact(v.Args[0]):
			return s.Pool.Apply(kernel.NaNToZero, v.DType, v.Args[0].Args[0])
		}
		return v
	}
	quick := *n
	quick.Stores = r.Stores(n.Stores)
	return &quick
}

// isQuantization reports whether v rounds a float, perhaps adds to it, and clamps it into a byte.
func isQuantization(v *loop.Value) bool {
	if !v.Is(graph.Cast) || (v.DType != tensor.Int8 && v.DType != tensor.Uint8) || v.Args[0].DType != tensor.Float32 {
		return false
	}
	for _, fn := range []graph.Fn{graph.Min, graph.Max} {
		if v = v.Args[0]; !v.Is(fn) || !isConstWithin(v.Args[1], 0, math.MaxUint8) {
			return false
		}
	}
	v = v.Args[0]
	return v.Is(graph.Round) || (v.Is(graph.Add) && v.Args[0].Is(graph.Round))
}

// isExact reports whether a quantization's float, unless it is NaN, is already the value of its byte.
func isExact(quantized *loop.Value) bool {
	isByte := func(v *loop.Value) bool {
		return v.Op == loop.Const && v.Const.Float() == math.Trunc(v.Const.Float()) &&
			v.Const.Float() >= graph.Max.Identity(quantized.DType).Float() && v.Const.Float() <= graph.Min.Identity(quantized.DType).Float()
	}
	v := quantized.Args[0]
	for ; !v.Is(graph.Round); v = v.Args[0] {
		if !isByte(v.Args[1]) {
			return false
		}
	}
	return true
}

// withQuickDivision follows a quantization back to its scale. A quotient that is too small or too
// large for the quick form to be exact gives the same byte anyway.
func (s *scheduler) withQuickDivision(v *loop.Value) *loop.Value {
	switch {
	case v.Is(graph.Div) && v.DType == tensor.Float32 && isConstWithin(v.Args[1], 0x1p-40, 0x1p40):
		return s.Pool.Apply(kernel.DivideByConstant, v.DType, v.Args...)
	case v.Is(graph.Round), v.Is(graph.Cast) && v.Args[0].DType.IsFloat(),
		(v.Is(graph.Min) || v.Is(graph.Max) || v.Is(graph.Add)) && isConstWithin(v.Args[1], 0, math.MaxUint8):
		return s.Pool.Apply(v.Fn, v.DType, graph.With(v.Args, 0, s.withQuickDivision(v.Args[0]))...)
	}
	return v
}

// isConstWithin reports whether v is a constant whose magnitude is from least to most.
func isConstWithin(v *loop.Value, least, most float64) bool {
	return v.Op == loop.Const && math.Abs(v.Const.Float()) >= least && math.Abs(v.Const.Float()) <= most
}
