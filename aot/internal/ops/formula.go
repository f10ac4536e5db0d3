package ops

// This file has the shorthand in which operators are written.

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

func (c *call) add(x, y *graph.Node) *graph.Node  { return c.Map(graph.Add, x, y) }
func (c *call) sub(x, y *graph.Node) *graph.Node  { return c.Map(graph.Sub, x, y) }
func (c *call) mul(x, y *graph.Node) *graph.Node  { return c.Map(graph.Mul, x, y) }
func (c *call) div(x, y *graph.Node) *graph.Node  { return c.Map(graph.Div, x, y) }
func (c *call) less(x, y *graph.Node) *graph.Node { return c.Map(graph.Less, x, y) }

func (c *call) where(condition, x, y *graph.Node) *graph.Node {
	return c.Map(graph.Select, condition, x, y)
}

// like returns v with x's type.
func (c *call) like(x *graph.Node, v float64) *graph.Node { return c.Number(x.DType, v) }

func (c *call) plus(x *graph.Node, v float64) *graph.Node {
	if v == 0 {
		return x
	}
	return c.add(x, c.like(x, v))
}

func (c *call) times(x *graph.Node, v float64) *graph.Node {
	if v == 1 {
		return x
	}
	return c.mul(x, c.like(x, v))
}

func (c *call) clamp(x *graph.Node, lo, hi float64) *graph.Node {
	return c.Map(graph.Min, c.Map(graph.Max, x, c.like(x, lo)), c.like(x, hi))
}

func (c *call) reciprocal(x *graph.Node) *graph.Node { return c.div(c.like(x, 1), x) }

// addOptional adds y unless it is nil.
func (c *call) addOptional(x, y *graph.Node) *graph.Node {
	if y == nil {
		return x
	}
	return c.add(x, y)
}

// divideBy divides by a count, which may vary with the position in x.
func (c *call) divideBy(x *graph.Node, count sym.Expr) *graph.Node {
	if n, ok := count.Const(); ok && x.DType.IsFloat() {
		return c.div(x, c.like(x, float64(n)))
	}
	wide := graph.Arithmetic(x.DType) // a 16-bit float cannot hold every count
	return c.Cast(c.div(c.Cast(x, wide), c.Cast(c.Iota(x.Shape, count), wide)), x.DType)
}

func (c *call) sum(x *graph.Node, axes ...int) *graph.Node { return c.Reduce(graph.Add, x, axes...) }

func (c *call) mean(x *graph.Node, axes ...int) *graph.Node {
	return c.divideBy(c.sum(x, axes...), sym.Product(pick(x.Shape, axes)...))
}

// positions returns each element's coordinate on one axis, in a tensor that broadcasts to shape.
func (c *call) positions(shape graph.Shape, axis int) *graph.Node {
	line := graph.With(ones(len(shape)), axis, shape[axis])
	return c.Iota(line, graph.Coords(line)[axis])
}

// along turns a list into a tensor of the given rank that varies only along axis.
func (c *call) along(list *graph.Node, axis, rank int) *graph.Node {
	return c.Reshape(list, graph.With(ones(rank), axis, list.Size()))
}

// drop removes axes of size 1.
func (c *call) drop(x *graph.Node, axes ...int) *graph.Node {
	kept := others(axes, x.Rank())
	return c.Reindex(x, pick(x.Shape, kept), func(i []sym.Expr) []sym.Expr {
		index := make([]sym.Expr, x.Rank())
		for k, axis := range kept {
			index[axis] = i[k]
		}
		return index
	})
}

// insert adds axes of size 1, numbered as in the result.
func (c *call) insert(x *graph.Node, axes ...int) *graph.Node {
	shape := ones(x.Rank() + len(axes))
	kept := others(axes, len(shape))
	for k, axis := range kept {
		shape[axis] = x.Shape[k]
	}
	return c.Reindex(x, shape, func(i []sym.Expr) []sym.Expr { return pick(i, kept) })
}

func (c *call) flip(x *graph.Node, axis int) *graph.Node {
	return c.Slice(x, axis, x.Shape[axis].Offset(-1), x.Shape[axis], -1)
}

// swapLast transposes the last two axes.
func (c *call) swapLast(x *graph.Node) *graph.Node {
	return c.Transpose(x, append(graph.Axes(0, x.Rank()-2), x.Rank()-1, x.Rank()-2))
}

// quotient returns size / divisor, and requires that nothing is left over.
func (c *call) quotient(size, divisor sym.Expr) sym.Expr {
	if quotient, ok := size.Quotient(divisor); ok {
		return quotient
	}
	c.Require(divisor.Offset(-1), "%v cannot be divided into parts of %v", size, divisor)
	c.Require(size.Mod(divisor).Scale(-1), "%v must be a multiple of %v", size, divisor)
	return size.Div(divisor)
}

func pick[T any](list []T, at []int) []T { return lists.Each(at, func(i int) T { return list[i] }) }

// others returns the axes below rank that are not in axes.
func others(axes []int, rank int) []int {
	return slices.DeleteFunc(graph.Axes(0, rank), func(axis int) bool { return slices.Contains(axes, axis) })
}
