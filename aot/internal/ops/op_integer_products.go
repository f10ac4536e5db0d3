package ops

// Products of 8-bit integers are written in int32, where their sums are exact. A pass gives them
// back their narrow operands.

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// The axes along which the operands of a product may have a list of scales.
const (
	perRow    = -2
	perColumn = -1
)

func (c *call) integerProduct(x, y quantized) *graph.Node {
	if x.values.Rank() == 0 || y.values.Rank() == 0 {
		graph.Failf("cannot multiply shapes %v and %v", x.values.Shape, y.values.Shape)
	}
	return c.product(c.centred(x, tensor.Int32), c.centred(y, tensor.Int32))
}

// scaledProduct returns the float32 product of what x and y stand for.
func (c *call) scaledProduct(x, y quantized) *graph.Node {
	sums := c.Cast(c.integerProduct(x, y), tensor.Float32)
	return c.mul(sums, c.productScale(x, y, sums))
}

// productScale returns the factor of each of sums.
func (c *call) productScale(x, y quantized, sums *graph.Node) *graph.Node {
	scale := c.mul(x.scale, y.scale)
	if scale.Rank() > sums.Rank() && x.values.Rank() == 1 {
		scale = c.drop(scale, scale.Rank()-2)
	}
	c.Expand(scale, sums.Shape) // which must not enlarge them
	return scale
}

func matMulInteger(c *call) *graph.Node {
	return c.integerProduct(c.quantizedInput(0, omitted, 2, perRow), c.quantizedInput(1, omitted, 3, perColumn))
}

func matMulIntegerToFloat(c *call) *graph.Node {
	y := c.scaledProduct(c.quantizedInput(0, 2, 4, perRow), c.quantizedInput(1, 3, 5, perColumn))
	return c.addOptional(c.Cast(y, c.in(2).DType), c.optional(6))
}

func dynamicQuantizeMatMul(c *call) *graph.Node {
	y := c.scaledProduct(c.quantizeDynamically(c.in(0)), c.quantizedInput(1, 2, 3, perColumn))
	return c.addOptional(c.Cast(y, c.in(0).DType), c.optional(4))
}

func qLinearMatMul(c *call) *graph.Node {
	x, y := c.quantizedInput(0, 1, 2, perRow), c.quantizedInput(3, 4, 5, perColumn)
	sums := c.integerProduct(x, y)
	return c.requantize(sums, c.productScale(x, y, sums), 6, x.values)
}

func qGemm(c *call) *graph.Node {
	a, b := c.factor(c.ranked(0, 2, 2), "transA"), c.factor(c.ranked(3, 2, 2), "transB")
	c.Inputs[0], c.Inputs[3] = a, b
	x, y := c.quantizedInput(0, 1, 2, perRow), c.quantizedInput(3, 4, 5, perColumn)
	sums := c.integerProduct(x, y)
	if bias := c.optional(6); bias != nil {
		sums = c.add(sums, c.Expand(bias, sums.Shape))
	}
	scale := c.times(c.productScale(x, y, sums), c.float("alpha", 1))
	if c.optional(7) == nil {
		return c.mul(c.Cast(sums, tensor.Float32), scale)
	}
	return c.requantize(sums, scale, 7, x.values)
}

// integerConv pads with the zero point, as it is taken away first.
func (c *call) integerConv(x, weights quantized, bias *graph.Node) *graph.Node {
	return conv(c.withInputs(c.centred(x, tensor.Int32), c.centred(weights, tensor.Int32), bias))
}

func convInteger(c *call) *graph.Node {
	rank := c.ranked(0, 3, MaxRank).Rank()
	return c.integerConv(c.quantizedInput(0, omitted, 2, 1-rank), c.quantizedInput(1, omitted, 3, -rank), nil)
}

func qLinearConv(c *call) *graph.Node {
	return c.channelsFirst(func(c *call) *graph.Node {
		rank := c.ranked(0, 3, MaxRank).Rank()
		x, weights := c.quantizedInput(0, 1, 2, 1-rank), c.quantizedInput(3, 4, 5, -rank)
		scale := c.mul(c.Reshape(x.scale, nil), c.along(weights.scale, 1, rank))
		return c.requantize(c.integerConv(x, weights, c.optional(8)), scale, 6, x.values)
	})
}
