package ops

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func constant(c *call) *graph.Node {
	var value *tensor.Tensor
	switch {
	case c.has("value_string"), c.has("value_strings"):
		graph.Failf("strings are not supported")
	case c.has("value_int"):
		value = must(tensor.Of([]int64{c.anyInt("value_int")}))
	case c.has("value_float"):
		value = must(tensor.Of([]float32{float32(c.float("value_float", 0))}))
	case c.has("value_ints"):
		value = must(tensor.Of(c.ints("value_ints"), int64(len(c.ints("value_ints")))))
	case c.has("value_floats"):
		floats := required[[]float32](c, "value_floats")
		value = must(tensor.Of(floats, int64(len(floats))))
	default:
		value = c.tensor("value")
	}
	return c.Constant(c.Name, value)
}

func constantOfShape(c *call) *graph.Node {
	value := graph.Float(tensor.Float32, 0)
	if c.has("value") {
		t := c.tensor("value")
		if must(ElementType(int64(t.DType))); t.Len() != 1 {
			graph.Failf("the value must have one element, not %d", t.Len())
		}
		value = graph.Element(t, 0)
	}
	return c.Splat(value, c.requiredShape(0))
}

func eyeLike(c *call) *graph.Node {
	x := c.ranked(0, 2, 2)
	onDiagonal := c.Map(graph.Equal, c.diagonals(x.Shape), c.Iota(nil, sym.Const(c.int("k", 0))))
	return c.Cast(onDiagonal, c.dtype("dtype", x.DType))
}

func rangeOf(c *call) *graph.Node {
	start, delta := c.single(0), c.single(2)
	shape := c.checked(graph.Shape{c.rangeLength()})
	if !start.DType.IsFloat() {
		return c.Cast(c.Iota(shape, c.scalar(0).Add(graph.Coords(shape)[0].Mul(c.scalar(2)))), start.DType)
	}
	wide := graph.Arithmetic(start.DType)
	steps := c.mul(c.Cast(c.positions(shape, 0), wide), c.Cast(delta, wide))
	return c.Cast(c.add(c.Cast(start, wide), steps), start.DType)
}

func (c *call) rangeLength() sym.Expr {
	start, limit, delta := c.single(0), c.single(1), c.single(2)
	if start.DType.IsFloat() && start.IsConstant() && limit.IsConstant() && delta.IsConstant() {
		length := math.Ceil((c.floats(1)[0] - c.floats(0)[0]) / c.floats(2)[0])
		if !(math.Abs(length) <= MaxElements) {
			graph.Failf("the range has no end, or is longer than the limit of 2^44")
		}
		return sym.Const(max(int64(length), 0))
	}
	if start.DType.IsFloat() && !c.areExact(start, limit, delta) {
		return positivePart(c.sizeFrom(c.fractionalLength(start, limit, delta), 1))
	}
	for i := range 3 {
		c.scalar(i) // bounds it
	}
	span, step := c.elements(1)[0].sub(c.elements(0)[0]), c.elements(2)[0]
	if !step.num.NonNegative() {
		span, step = span.neg(), step.neg()
	}
	c.Require(step.num.Offset(-1), "the step %v must keep its sign and not be 0", c.scalar(2))
	return positivePart(span.div(step).ceil())
}
