package ops

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

var quantizedOperators = map[string]operator{
	"DequantizeLinear":                {dequantizeLinear, 3, "axis block_size output_dtype"},
	"DynamicQuantizeLinear":           {dynamicQuantizeLinear, 1, ""},
	"QuantizeLinear":                  {quantizeLinear, 3, "axis block_size output_dtype precision saturate"},
	"com.microsoft::DequantizeLinear": {dequantizeLinear, 3, "axis"},
	"com.microsoft::QuantizeLinear":   {quantizeLinear, 3, "axis"},

	"ConvInteger":                          {convInteger, 4, windowOptions + " group"},
	"MatMulInteger":                        {matMulInteger, 4, ""},
	"QLinearConv":                          {qLinearConv, 9, windowOptions + " group"},
	"QLinearMatMul":                        {qLinearMatMul, 8, ""},
	"com.microsoft::DynamicQuantizeMatMul": {dynamicQuantizeMatMul, 5, ""},
	"com.microsoft::MatMulIntegerToFloat":  {matMulIntegerToFloat, 7, ""},
	"com.microsoft::QGemm":                 {qGemm, 9, "alpha transA transB"},
	"com.microsoft::QLinearConv":           {qLinearConv, 9, windowOptions + " channels_last group"},

	"com.microsoft::GatherBlockQuantized": {gatherBlockQuantized, 4, "bits block_size gather_axis quantize_axis"},
	"com.microsoft::MatMulNBits":          {matMulNBits, 6, "K N accuracy_level bits block_size weight_prepacked"},

	"com.microsoft::QEmbedLayerNormalization": {quantizedEmbedNorm, 18, "epsilon"},
	"com.microsoft::QLinearAdd":               {qLinearBinary(graph.Add), 8, ""},
	"com.microsoft::QLinearAveragePool":       {qLinear(averagePool), 5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
	"com.microsoft::QLinearConcat":            {qLinearConcat, variadic, "axis"},
	"com.microsoft::QLinearGlobalAveragePool": {qLinear(globalPool((*call).mean)), 5, "channels_last"},
	"com.microsoft::QLinearLeakyRelu":         {qLinear(activation(leakyRelu)), 5, "alpha"},
	"com.microsoft::QLinearMul":               {qLinearBinary(graph.Mul), 8, ""},
	"com.microsoft::QLinearSigmoid":           {qLinear(unary(graph.Sigmoid)), 5, ""},
	"com.microsoft::QLinearSoftmax":           {qLinear(softmaxOfOpset), 5, "axis opset"},
	"com.microsoft::QLinearWhere":             {qLinearWhere, 9, ""},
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
	return c.perBlock(p, x.Shape, axis, c.count("block_size"))
}

// perBlock repeats each of p's elements for its block along an axis of shape.
func (c *call) perBlock(p *graph.Node, shape graph.Shape, axis int, block int64) *graph.Node {
	p = c.Conform(p, graph.With(shape, axis, shape[axis].CeilDiv(block)))
	return c.Reindex(p, shape, func(i []sym.Expr) []sym.Expr { return graph.With(i, axis, i[axis].Div(sym.Const(block))) })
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

// zeroPoint returns input i, or nil if it is omitted or a constant 0. A package relies on that 0, since
// it spares a product the sums of its rows, but on no other value.
func (c *call) zeroPoint(i int) *graph.Node {
	zero := c.optional(i)
	if zero == nil || !zero.IsConstant() || zero.TypicalSize() > MaxEvaluated {
		return zero
	}
	values, err := c.symbolic.peek(zero)
	if err != nil || slices.ContainsFunc(graph.Axes(0, values.Len()), func(i int) bool { return values.Float(i) != 0 }) {
		return zero
	}
	c.constant(i)
	return nil
}

func quantizeLinear(c *call) *graph.Node {
	var dtype tensor.DType
	var isNibble bool
	if zero := c.optional(2); zero != nil {
		dtype, isNibble = zero.DType, zero.HoldsNibbles()
	} else if dtype, isNibble = graph.ByteOf(tensor.DType(c.int("output_dtype", 0))); !isNibble {
		dtype = c.dtype("output_dtype", tensor.Uint8)
	}
	x, precision := c.in(0), c.dtype("precision", needFloat(c.in(1)).DType)
	wide := graph.Arithmetic(precision)
	// The quotient is rounded to its precision first, which can decide a tie.
	steps := c.Cast(c.div(c.Cast(x, wide), c.quantization(1, x, wide)), precision)
	y := c.Cast(steps, wide)
	if dtype != tensor.Float8E4M3 {
		y = c.Map(graph.Round, y)
	}
	if c.zeroPoint(2) != nil {
		y = c.add(y, c.quantization(2, x, wide))
	}
	if dtype == tensor.Float8E4M3 {
		return c.convert(y, dtype)
	}
	if !isInteger(dtype) {
		graph.Failf("quantizing to %v is not supported", dtype)
	}
	if isNibble {
		lowest := graph.Max.Identity(dtype).Float() / 16
		return c.AsNibbles(c.Cast(c.clamp(y, lowest, lowest+15), dtype))
	}
	return c.saturate(y, dtype)
}

func dequantizeLinear(c *call) *graph.Node {
	x, dtype := c.in(0), c.dtype("output_dtype", needFloat(c.in(1)).DType)
	wide := graph.Arithmetic(dtype)
	y := c.Cast(x, wide)
	if c.zeroPoint(2) != nil {
		y = c.sub(y, c.quantization(2, x, wide))
	}
	return c.Cast(c.mul(y, c.quantization(1, x, wide)), dtype)
}

// quantizeDynamically spreads uint8 over the range of all of x and 0.
func (c *call) quantizeDynamically(x *graph.Node) quantized {
	x = c.Cast(needFloat(x), tensor.Float32)
	extreme := func(fn graph.Fn) *graph.Node {
		return c.Map(fn, c.Reshape(c.Reduce(fn, x, graph.Axes(0, x.Rank())...), nil), c.like(x, 0))
	}
	least, most := extreme(graph.Min), extreme(graph.Max)
	scale := c.where(c.Map(graph.Equal, least, most), c.like(x, 1), c.div(c.sub(most, least), c.like(x, math.MaxUint8)))
	zero := c.saturate(c.Map(graph.Round, c.div(c.Map(graph.Neg, least), scale)), tensor.Uint8)
	return quantized{c.fromSteps(c.div(x, scale), zero), scale, zero}
}

func dynamicQuantizeLinear(c *call) *graph.Node {
	q := c.quantizeDynamically(c.in(0))
	c.give(1, q.scale)
	c.give(2, q.zero)
	return q.values
}
