package ops

// This file has the operators that take their sizes from values. Once a size has been measured, it
// is a dimension like any other, and the operator's usual definition serves.

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// sizedOperators are those whose shapes can depend on data.
var sizedOperators = map[string]operator{
	"Compress":          {compress, 2, "axis"},
	"NonMaxSuppression": {nonMaxSuppression, 5, "center_point_box"},
	"NonZero":           {nonZero, 1, ""},
	"Unique":            {unique, 1, "axis sorted"},

	"ConstantOfShape": sizedBy("ConstantOfShape", 0, anySizes),
	"Expand":          sizedBy("Expand", 1, expandedSizes),
	"Pad":             sizedBy("Pad", 1, pads),
	"Reshape":         sizedBy("Reshape", 1, reshapedSizes),
	"Resize":          sizedBy("Resize", 3, anySizes),
	"Split":           sizedBy("Split", 1, partsOfAxis(0)),
	"Tile":            sizedBy("Tile", 1, anySizes),
	"TopK":            sizedBy("TopK", 1, partsOfAxis(-1)),

	"Range": unlessKnown("Range", rangeByValue, 0, 1, 2),
	"Slice": unlessKnown("Slice", sliceByValue, 1, 2, 4),
}

// unlessKnown returns a standard operator, with another definition for where some of the inputs have no formula.
func unlessKnown(name string, byValue definition, inputs ...int) operator {
	op := standardOperators[name]
	usual := op.define
	op.define = func(c *call) *graph.Node {
		if c.isKnown(inputs...) {
			return usual(c)
		}
		return byValue(c)
	}
	return op
}

// sizedBy returns a standard operator that first measures the list in one input, if it has no formula.
func sizedBy(name string, input int, measure func(c *call, values []*graph.Node) []sym.Expr) operator {
	return unlessKnown(name, func(c *call) *graph.Node {
		c.Inputs[input] = c.vector(measure(c, c.integers(input)))
		return standardOperators[name].define(c)
	}, input)
}

// shared narrows a range so that the product of all the values that need a measure fits in a tensor.
func (c *call) shared(sizes sym.Range, values []*graph.Node) sym.Range {
	unknown := slices.DeleteFunc(slices.Clone(values), func(value *graph.Node) bool {
		_, ok := c.formula(value)
		return ok
	})
	const productBits = 36
	if len(unknown) > 1 {
		sizes.Max = min(sizes.Max, 1<<max(productBits/len(unknown), 1))
		sizes.Typical = min(sizes.Typical, sizes.Max, int64(math.Pow(typicalMeasured*typicalMeasured, 1/float64(len(unknown)))))
	}
	return sizes
}

func (c *call) measureAll(values []*graph.Node, sizes sym.Range) []sym.Expr {
	sizes = c.shared(sizes, values)
	return lists.Each(values, func(value *graph.Node) sym.Expr { return c.measure(value, sizes) })
}

func anySizes(c *call, values []*graph.Node) []sym.Expr { return c.measureAll(values, unbounded) }

// expandedSizes leaves an axis as it is where a 1 is asked for.
func expandedSizes(c *call, values []*graph.Node) []sym.Expr {
	shape := c.in(0).Shape
	for k := max(len(values)-len(shape), 0); k < len(values); k++ {
		size := shape[k+len(shape)-len(values)]
		if _, ok := c.formula(values[k]); ok || size == sym.One {
			continue
		}
		own := c.Iota(nil, size)
		values[k] = c.where(c.Map(graph.Equal, values[k], c.integer(1)), own, values[k])
		if least, _ := size.Bounds(); least > 1 {
			c.Assert(c.Map(graph.Equal, values[k], own), "an axis of size "+size.String()+" cannot be expanded to another")
			values[k] = own
		}
	}
	return anySizes(c, values)
}

func partsOfAxis(fallback int64) func(*call, []*graph.Node) []sym.Expr {
	return func(c *call, values []*graph.Node) []sym.Expr {
		sizes := upTo(c.in(0).Shape[c.axis(c.in(0), fallback)])
		return lists.Each(values, func(value *graph.Node) sym.Expr { return c.measure(value, sizes) })
	}
}

// pads measures what is added and what is cut, since no dimension is negative.
func pads(c *call, values []*graph.Node) []sym.Expr {
	added := c.shared(sym.Range{Typical: 1, Max: MaxMeasured}, values)
	return lists.Each(values, func(pad *graph.Node) sym.Expr {
		if known, ok := c.formula(pad); ok {
			return known
		}
		cut := c.measure(c.Map(graph.Max, c.Map(graph.Neg, pad), c.integer(0)), sym.Range{Max: added.Max})
		return c.measure(c.Map(graph.Max, pad, c.integer(0)), added).Sub(cut)
	})
}

// reshapedSizes works out on the device what a 0 and a -1 stand for.
func reshapedSizes(c *call, values []*graph.Node) []sym.Expr {
	x, others := c.in(0), c.integer(1)
	is := func(value *graph.Node, v int64) *graph.Node { return c.Map(graph.Equal, value, c.integer(v)) }
	copied := slices.Clone(values)
	for axis, value := range values {
		if axis < x.Rank() && !c.flag("allowzero") {
			copied[axis] = c.where(is(value, 0), c.Iota(nil, x.Shape[axis]), value)
		}
		others = c.mul(others, c.Map(graph.Abs, copied[axis]))
	}
	rest := c.div(c.Iota(nil, x.Size()), c.Map(graph.Max, others, c.integer(1)))
	for axis, value := range values {
		if _, ok := c.formula(value); !ok {
			values[axis] = c.where(is(value, -1), rest, copied[axis])
		}
	}
	orOne := func(size sym.Expr) sym.Expr { return sym.Max(size, sym.One) }
	return c.measureAll(values, upTo(sym.Product(lists.Each(x.Shape, orOne)...)))
}

// stepsBetween counts, as an int64, the steps from start that stay before end. All are int64s.
func (c *call) stepsBetween(start, end, step *graph.Node) *graph.Node {
	span := c.sub(end, start)
	if known, ok := c.formula(step); !ok || known != sym.One {
		c.Assert(c.Cast(step, tensor.Bool), "a step is 0")
		stride := c.Map(graph.Max, c.Map(graph.Abs, step), c.integer(1))
		span = c.where(c.less(step, c.integer(0)), c.Map(graph.Neg, span), span)
		span = c.div(c.add(span, c.sub(stride, c.integer(1))), stride)
	}
	return c.Map(graph.Max, span, c.integer(0))
}

func rangeByValue(c *call) *graph.Node {
	dtype := c.in(0).DType
	var start, delta, length *graph.Node
	if dtype.IsFloat() {
		start, delta = c.Cast(c.single(0), graph.Arithmetic(dtype)), c.Cast(c.single(2), graph.Arithmetic(dtype))
		span := c.Cast(c.sub(c.Cast(c.single(1), start.DType), start), tensor.Float64)
		c.Assert(c.Cast(delta, tensor.Bool), "a step is 0")
		length = c.Map(graph.Max, c.Cast(c.Map(graph.Ceil, c.div(span, c.Cast(delta, tensor.Float64))), tensor.Int64), c.integer(0))
	} else {
		one := func(i int) *graph.Node { return needLength(c.describe(i), c.integers(i), 1)[0] }
		start, delta = one(0), one(2)
		length = c.stepsBetween(start, one(1), delta)
	}
	steps := c.Cast(c.positions(c.checked(graph.Shape{c.measure(length, unbounded)}), 0), start.DType)
	return c.Cast(c.add(start, c.mul(steps, delta)), dtype)
}

// sliceByValue measures only how many elements are taken. Where they start stays on the device.
func sliceByValue(c *call) *graph.Node {
	x, starts := c.in(0), c.integers(1)
	ends, steps := needLength("ends", c.integers(2), len(starts)), slices.Repeat([]*graph.Node{c.integer(1)}, len(starts))
	if c.optional(4) != nil {
		steps = needLength("steps", c.integers(4), len(starts))
	}
	between := func(value, low, high *graph.Node) *graph.Node {
		return c.Map(graph.Min, c.Map(graph.Max, value, low), high)
	}
	for k, axis := range needLength("axes", c.axesOr(3, x, len(starts)), len(starts)) {
		size, step := c.Iota(nil, x.Shape[axis]), c.settle(between(steps[k], c.integer(-MaxElements), c.integer(MaxElements)))
		// Going backwards, a start lies in [0, size - 1] and an end in [-1, size - 1].
		back := c.where(c.less(step, c.integer(0)), c.integer(-1), c.integer(0))
		position := func(value, low *graph.Node) *graph.Node {
			value = between(value, c.integer(-2*MaxElements), c.integer(2*MaxElements))
			return between(c.where(c.less(value, c.integer(0)), c.add(value, size), value), low, c.add(size, back))
		}
		start := position(starts[k], c.integer(0))
		count := c.measure(c.stepsBetween(start, position(ends[k], back), step), upTo(x.Shape[axis]))
		first, isFixed := c.formula(start)
		if stride, _ := c.formula(step); isFixed && stride == sym.One {
			x = c.Slice(x, axis, first, count, 1)
		} else {
			x = c.take(x, c.add(start, c.mul(c.positions(graph.Shape{count}, 0), step)), axis)
		}
	}
	return x
}
