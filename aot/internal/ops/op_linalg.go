package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// determinant is Gaussian elimination with row pivots, unrolled.
func determinant(c *call) *graph.Node {
	const mostRows = 256
	x := needFloat(c.ranked(0, 2, MaxRank))
	rows, columns := x.Rank()-2, x.Rank()-1
	n, fixed := x.Shape[rows].Const()
	if !fixed || n > mostRows {
		graph.Failf("the matrices must have a fixed size of at most %d, not %v", mostRows, x.Shape[rows])
	}
	a := c.Cast(c.Conform(x, graph.With(x.Shape, columns, x.Shape[rows])), graph.Arithmetic(x.DType))
	first := func(m *graph.Node, axis int) *graph.Node { return c.Slice(m, axis, sym.Expr{}, sym.One, 1) }
	rest := func(m *graph.Node, axis int) *graph.Node {
		return c.Slice(m, axis, sym.One, m.Shape[axis].Offset(-1), 1)
	}
	product, zero := c.Splat(graph.Float(a.DType, 1), append(x.Shape[:rows:rows], sym.One, sym.One)), c.like(a, 0)
	for ; n > 1; n-- {
		best := c.Sort(c.Map(graph.Abs, first(a, columns)), rows, sym.One, true)
		top := c.takeAlong(a, c.Expand(best, first(a, rows).Shape), rows)
		below := rest(c.where(c.Map(graph.Equal, c.positions(a.Shape, rows), best), first(a, rows), a), rows)
		pivot := first(top, columns)
		product = c.mul(product, c.where(c.Cast(best, tensor.Bool), c.Map(graph.Neg, pivot), pivot))
		factors := c.where(c.Map(graph.Equal, pivot, zero), zero, c.div(first(below, columns), pivot))
		a = c.sub(rest(below, columns), c.mul(factors, rest(top, columns)))
	}
	if n == 1 {
		product = c.mul(product, a)
	}
	return c.Cast(c.drop(product, rows, columns), x.DType)
}

// groupedMatMul reads only the chosen matrices if there are few choices. Otherwise it multiplies by
// all, which reads each once, and picks from the results.
func groupedMatMul(c *call) *graph.Node {
	x, weights, groups := c.ranked(0, 2, 2), c.ranked(1, 3, 3), c.ranked(2, 2, 2)
	if !c.flag("transB") {
		weights = c.swapLast(weights)
	}
	groups = c.Conform(groups, graph.With(groups.Shape, 0, x.Shape[0]))
	weights = c.Conform(weights, graph.With(weights.Shape, 2, x.Shape[1]))
	count, width := weights.Shape[0], weights.Shape[1]
	var y *graph.Node
	if groups.TypicalSize() <= count.Typical() {
		y = c.drop(c.sum(c.mul(c.insert(x, 1, 2), c.take(weights, groups, 0)), 3), 3)
	} else {
		all := c.MatMul(x, c.swapLast(c.Reshape(weights, graph.Shape{count.Mul(width), x.Shape[1]})))
		chosen := c.Expand(c.insert(groups, 2), graph.Shape{x.Shape[0], groups.Shape[1], width})
		y = c.takeAlong(c.Reshape(all, graph.Shape{x.Shape[0], count, width}), chosen, 1)
	}
	if c.optional(3) == nil {
		return y
	}
	return c.add(y, c.take(c.Conform(c.in(3), weights.Shape[:2]), groups, 0))
}
