package ops

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

var quantizedOperators = map[string]operator{
	"DequantizeLinear": {dequantizeLinear, 3, "axis block_size output_dtype"},
	"QuantizeLinear":   {quantizeLinear, 3, "axis block_size output_dtype precision saturate"},
}

// quantization returns input i, a scale or zero point for the whole of x, for each position along
// an axis or for each block, as a tensor of type dtype that broadcasts over x.
func (c *call) quantization(i int, x *graph.Node, dtype tensor.DType) *graph.Node {
	p := c.Cast(c.in(i), dtype)
	if p.Size() == sym.One {
		return c.Reshape(p, nil)
	}
	axis := c.axis(x, 1)
	if c.int("block_size", 0) == 0 {
		return c.along(c.Conform(p, x.Shape[axis:axis+1]), axis, x.Rank())
	}
	block := c.count("block_size")
	p = c.Conform(p, graph.With(x.Shape, axis, x.Shape[axis].CeilDiv(block)))
	return c.Reindex(p, x.Shape, func(i []sym.Expr) []sym.Expr { return graph.With(i, axis, i[axis].Div(sym.Const(block))) })
}

// convert is a cast that heeds the attribute "saturate", without which too large a float8 is NaN.
func (c *call) convert(x *graph.Node, dtype tensor.DType) *graph.Node {
	if dtype == tensor.Float8E4M3 && c.int("saturate", 1) == 0 {
		const lastToRoundDown = 464
		x = c.Cast(x, tensor.Float32)
		x = c.where(c.less(c.like(x, lastToRoundDown), c.Map(graph.Abs, x)), c.like(x, math.NaN()), x)
	}
	return c.Cast(x, dtype)
}

// hasZeroPoint reports whether there is a zero point to heed. Float8's is there only for its type,
// unless it is not 0.
func (c *call) hasZeroPoint() bool {
	zero := c.optional(2)
	if zero == nil || zero.DType != tensor.Float8E4M3 || !zero.IsConstant() {
		return zero != nil
	}
	return slices.ContainsFunc(c.floats(2), func(v float64) bool { return v != 0 })
}

func quantizeLinear(c *call) *graph.Node {
	x, dtype := c.in(0), c.dtype("output_dtype", tensor.Uint8)
	precision := c.dtype("precision", needFloat(c.in(1)).DType)
	wide := graph.Arithmetic(precision)
	// The quotient is rounded to its precision first, which can decide a tie.
	steps := c.Cast(c.div(c.Cast(x, wide), c.quantization(1, x, wide)), precision)
	if zero := c.optional(2); zero != nil {
		dtype = zero.DType
	}
	y := c.Cast(steps, wide)
	if dtype != tensor.Float8E4M3 {
		y = c.Map(graph.Round, y)
	}
	if c.hasZeroPoint() {
		y = c.add(y, c.quantization(2, x, wide))
	}
	if dtype == tensor.Float8E4M3 {
		return c.convert(y, dtype)
	}
	if !isInteger(dtype) {
		graph.Failf("quantizing to %v is not supported", dtype)
	}
	return c.saturate(y, dtype)
}

func dequantizeLinear(c *call) *graph.Node {
	x, dtype := c.in(0), c.dtype("output_dtype", needFloat(c.in(1)).DType)
	wide := graph.Arithmetic(dtype)
	y := c.Cast(x, wide)
	if c.hasZeroPoint() {
		y = c.sub(y, c.quantization(2, x, wide))
	}
	return c.Cast(c.mul(y, c.quantization(1, x, wide)), dtype)
}
