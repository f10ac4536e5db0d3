package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// axesOr returns the axes in input i or the attribute, or else the first count.
func (c *call) axesOr(i int, x *graph.Node, count int) []int {
	if c.given(i, "axes") {
		return axes(c.list(i, "axes"), x.Rank())
	}
	return graph.Axes(0, min(count, x.Rank()))
}

func slice(c *call) *graph.Node {
	x, starts := c.in(0), c.bounds(1, "starts")
	ends, steps := needLength("ends", c.bounds(2, "ends"), len(starts)), c.perAxis("steps", len(starts), 1)
	if c.optional(4) != nil {
		steps = needLength("steps", c.list(4, ""), len(starts))
	}
	for k, axis := range needLength("axes", c.axesOr(3, x, len(starts)), len(starts)) {
		size := x.Shape[axis]
		_, largest := size.Bounds()
		step := min(max(steps[k], -largest-1), largest+1) // any longer step also takes one element
		start, end := fromEnd(starts[k], size), fromEnd(ends[k], size)
		var span sym.Expr
		switch {
		case step == 0:
			graph.Failf("a step is 0")
		case step > 0:
			start = clamp(start, sym.Expr{}, size)
			span = clamp(end, sym.Expr{}, size).Sub(start)
		default:
			start = clamp(start, sym.Expr{}, size.Offset(-1))
			span = start.Sub(clamp(end, sym.Const(-1), size.Offset(-1)))
		}
		x = c.Slice(x, axis, start, positivePart(span).CeilDiv(max(step, -step)), step)
	}
	return x
}

// fromEnd adds size to a negative position.
func fromEnd(position, size sym.Expr) sym.Expr {
	return position.Add(isPositive(position.Scale(-1)).Mul(size))
}

func pad(c *call) *graph.Node {
	x := c.in(0)
	padded, pads := c.axesOr(3, x, x.Rank()), c.sizes(1, "pads")
	if c.has("paddings") {
		pads = c.sizes(1, "paddings")
	}
	needLength("pads", pads, 2*len(padded))
	before, after := make([]sym.Expr, x.Rank()), make([]sym.Expr, x.Rank())
	for k, axis := range padded {
		before[axis], after[axis] = pads[k], pads[len(padded)+k]
	}
	mode := c.choice("mode", "constant", "reflect", "edge", "wrap")
	if mode == "constant" {
		return c.padWithValue(x, before, after)
	}
	for _, axis := range padded {
		x = c.padWithData(x, axis, before[axis], after[axis], mode)
	}
	return x
}

func (c *call) padWithValue(x *graph.Node, before, after []sym.Expr) *graph.Node {
	shape := c.checked(pairwise(x.Shape, pairwise(before, after, sym.Expr.Add), sym.Expr.Add))
	shift := func(i []sym.Expr) []sym.Expr { return pairwise(i, before, sym.Expr.Sub) }
	fill := graph.Float(x.DType, c.float("value", 0))
	switch value := c.optional(2); {
	case value == nil || value.Size().IsZero():
	case value.DType == x.DType && value.IsConstant() && value.Size() == sym.One:
		fill = graph.Element(c.constant(2), 0)
	default:
		inside := c.Padded(c.Splat(graph.Int(tensor.Bool, 1), x.Shape), shape, graph.Int(tensor.Bool, 0), shift)
		return c.where(inside, c.Padded(x, shape, fill, shift), c.single(2))
	}
	return c.Padded(x, shape, fill, shift)
}

// padWithData repeats x's own elements along axis, once negative pads have cut it.
func (c *call) padWithData(x *graph.Node, axis int, before, after sym.Expr, mode string) *graph.Node {
	if before.IsZero() && after.IsZero() {
		return x
	}
	cut := positivePart(before.Scale(-1))
	size := x.Shape[axis].Sub(cut).Sub(positivePart(after.Scale(-1)))
	before, after = positivePart(before), positivePart(after)
	c.Require(size.Offset(-1), "axis %d has size %v, which must not be 0 in mode %s", axis, size, mode)
	last := size.Offset(-1)
	return c.Reindex(x, c.checked(graph.With(x.Shape, axis, size.Add(before).Add(after))), func(i []sym.Expr) []sym.Expr {
		at := i[axis].Sub(before)
		switch {
		case mode == "edge":
			at = clamp(at, sym.Expr{}, last)
		case mode == "wrap":
			at = at.Mod(size)
		case sym.LessEqual(sym.Max(before, after), last): // one reflection needs no division
			at = sym.Min(absolute(at), last.Scale(2).Sub(at))
		default:
			at = at.Mod(sym.Max(last.Scale(2), sym.One))
			at = sym.Min(at, last.Scale(2).Sub(at))
		}
		return graph.With(i, axis, at.Add(cut))
	})
}

func trilu(c *call) *graph.Node {
	x, k := c.ranked(0, 2, MaxRank), c.Number(tensor.Int64, 0)
	if c.optional(1) != nil {
		k = c.single(1)
	}
	low, high := k, c.diagonals(x.Shape[x.Rank()-2:])
	if c.int("upper", 1) == 0 {
		low, high = high, low
	}
	return c.where(c.Map(graph.LessEqual, low, high), x, c.like(x, 0))
}

// diagonals gives each element of a matrix its column minus its row.
func (c *call) diagonals(shape graph.Shape) *graph.Node {
	i := graph.Coords(shape)
	return c.Iota(shape, i[1].Sub(i[0]))
}
