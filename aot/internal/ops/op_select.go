package ops

// This file has the operators that pick out as many elements as the data says.

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func (c *call) flat(x *graph.Node) *graph.Node { return c.Reshape(x, graph.Shape{x.Size()}) }

// placed returns a tensor like zeros with updates at coords, where no two that differ meet.
func (c *call) placed(zeros, updates *graph.Node, coords ...*graph.Node) *graph.Node {
	coords = lists.Each(coords, func(coord *graph.Node) *graph.Node { return c.Expand(coord, updates.Shape) })
	return c.Node(graph.Scatter{Fn: graph.Replace, Distinct: true}, zeros.DType, zeros.Shape, append([]*graph.Node{zeros, updates}, coords...)...)
}

// chosen lists the row-major positions of the elements that are true, of which there are so many at most.
func (c *call) chosen(flags *graph.Node, most sym.Expr) *graph.Node {
	all := graph.Shape{flags.Size()}
	if value, ok := c.symbolic.element(flags, graph.Coords(flags.Shape)); ok && value.truncate() == sym.One {
		return c.positions(all, 0)
	}
	flags = c.flat(flags)
	counted := c.Cast(flags, tensor.Int64)
	count := c.measure(c.Reshape(c.sum(counted, 0), nil), upTo(most))
	// Ranks count from 1. All that are false put a 0 in place 0, which is then cut off.
	ranks, positions := c.mul(c.Scan(counted, 0), counted), c.mul(c.positions(all, 0), counted)
	return c.Slice(c.placed(c.Iota(graph.Shape{count.Offset(1)}, sym.Expr{}), positions, ranks), 0, sym.One, count, 1)
}

// unravel returns the coordinates in shape of a list of row-major positions, with a row for each axis.
func (c *call) unravel(positions *graph.Node, shape graph.Shape) *graph.Node {
	rows := make([]*graph.Node, len(shape))
	for axis, size := range slices.Backward(shape) {
		rows[axis] = positions
		if formula, ok := positions.Formula(); ok {
			rows[axis], positions = c.Iota(positions.Shape, formula.Mod(size)), c.Iota(positions.Shape, formula.Div(size))
		} else if axis > 0 {
			divisor := c.Iota(nil, sym.Max(size, sym.One))
			rows[axis], positions = c.Map(graph.Rem, positions, divisor), c.div(positions, divisor)
		}
		rows[axis] = c.insert(rows[axis], 0)
	}
	return c.Concat(0, rows...)
}

func nonZero(c *call) *graph.Node {
	x := c.in(0)
	positions := c.chosen(c.Cast(x, tensor.Bool), x.Size())
	if x.Rank() == 0 {
		return c.Iota(graph.Shape{{}, positions.Size()}, sym.Expr{})
	}
	return c.unravel(positions, x.Shape)
}

// axisOrFlat returns input 0 and its axis or, if the node names none, its elements as a list.
func (c *call) axisOrFlat() (*graph.Node, int) {
	if c.has("axis") {
		return c.in(0), c.axis(c.in(0), 0)
	}
	return c.flat(c.in(0)), 0
}

func compress(c *call) *graph.Node {
	x, axis := c.axisOrFlat()
	flags := c.ranked(1, 1, 1)
	flags = c.Slice(c.Cast(flags, tensor.Bool), 0, sym.Expr{}, sym.Min(flags.Size(), x.Shape[axis]), 1)
	return c.take(x, c.chosen(flags, flags.Size()), axis)
}

func unique(c *call) *graph.Node {
	x, axis := c.axisOrFlat()
	length := x.Shape[axis]
	order, starts, inverse := c.groups(c.rowKeys(c.flattened(c.Transpose(x, append([]int{axis}, others([]int{axis}, x.Rank())...)), 1)))
	order, inverse, starts = c.flat(order), c.flat(inverse), c.chosen(starts, length)
	ends := c.Slice(c.Concat(0, starts, c.Iota(ones(1), length)), 0, sym.One, starts.Size(), 1)
	firsts, counts := c.take(order, starts, 0), c.sub(ends, starts)
	if c.int("sorted", 1) == 0 {
		appearance := c.Sort(firsts, 0, firsts.Size(), false)
		renumbered := c.placed(c.Iota(firsts.Shape, sym.Expr{}), c.positions(firsts.Shape, 0), appearance)
		firsts, counts, inverse = c.take(firsts, appearance, 0), c.take(counts, appearance, 0), c.take(renumbered, inverse, 0)
	}
	c.give(1, firsts)
	c.give(2, inverse)
	c.give(3, counts)
	return c.take(x, firsts, axis)
}

// groups sorts each column of a matrix. It returns that order, which of the sorted elements start a
// group of equal ones, and the number of each element's group. All NaNs are one group.
func (c *call) groups(x *graph.Node) (order, starts, numbers *graph.Node) {
	order = c.Sort(x, 0, x.Shape[0], false)
	sorted := c.takeAlong(x, order, 0)
	before := c.Padded(sorted, x.Shape, graph.Int(x.DType, 0), func(i []sym.Expr) []sym.Expr { return graph.With(i, 0, i[0].Offset(-1)) })
	same := c.Map(graph.Equal, sorted, before)
	if x.DType.IsFloat() {
		same = c.Map(graph.Or, same, c.Map(graph.IsNaN, before))
	}
	starts = c.Map(graph.Or, c.Map(graph.Not, same), c.Map(graph.Equal, c.positions(x.Shape, 0), c.integer(0)))
	numbers = c.plus(c.Scan(c.Cast(starts, tensor.Int64), 0), -1)
	return order, starts, c.placed(c.Iota(x.Shape, sym.Expr{}), numbers, order, c.positions(x.Shape, 1))
}

// rowKeys returns one column that orders the rows of a matrix as a dictionary would. Each round
// makes one column of two, from the numbers of their groups.
func (c *call) rowKeys(x *graph.Node) *graph.Node {
	rows := x.Shape[0]
	for _, most := x.Shape[1].Bounds(); most > 1; most = (most + 1) / 2 {
		_, _, numbers := c.groups(x)
		half := func(first int64) *graph.Node {
			return c.Padded(numbers, graph.Shape{rows, x.Shape[1].CeilDiv(2)}, graph.Int(tensor.Int64, 0), func(i []sym.Expr) []sym.Expr {
				return graph.With(i, 1, i[1].Scale(2).Offset(first))
			})
		}
		x = c.add(c.mul(half(0), c.Iota(nil, rows)), half(1))
	}
	return c.Padded(x, graph.Shape{rows, sym.One}, graph.Int(x.DType, 0), func(i []sym.Expr) []sym.Expr { return i })
}

func nonMaxSuppression(c *call) *graph.Node {
	scores := c.Cast(needFloat(c.ranked(1, 3, 3)), tensor.Float32)
	batch, length, rows := scores.Shape[0], scores.Shape[2], graph.Shape{scores.Shape[0].Mul(scores.Shape[1])}
	boxes := c.corners(c.Conform(c.Cast(needFloat(c.in(0)), tensor.Float32), graph.Shape{batch, length, sym.Const(4)}))
	setting := func(i int, dtype tensor.DType) *graph.Node {
		if c.optional(i) == nil {
			return c.Number(dtype, 0)
		}
		return c.Cast(c.single(i), dtype)
	}
	most, share, candidates := setting(2, tensor.Int64), setting(3, tensor.Float32), c.Iota(rows, length)
	if c.optional(4) != nil {
		passes := c.less(setting(4, tensor.Float32), scores)
		scores, candidates = c.where(passes, scores, c.like(scores, math.Inf(-1))), c.flat(c.sum(c.Cast(passes, tensor.Int64), 2))
	}
	order := c.Sort(scores, 2, length, true)
	shape := append(slices.Clone(scores.Shape), sym.Const(4))
	boxes = c.Reshape(c.read(boxes, shape, []*graph.Node{c.positions(shape, 0), c.trailing(order, 4), c.positions(shape, 3)}), graph.Shape{rows[0], length, shape[3]})
	kept := c.Node(graph.Suppress{}, tensor.Bool, boxes.Shape[:2], boxes, candidates, c.Expand(most, rows), c.Expand(share, rows))

	inRow := length
	if c.isKnown(2) && c.optional(2) != nil {
		inRow = clamp(c.bounds(2, "")[0], sym.Expr{}, length)
	}
	positions := c.chosen(kept, rows[0].Mul(inRow))
	batchAndClass := c.Slice(c.unravel(positions, scores.Shape), 0, sym.Expr{}, sym.Const(2), 1)
	return c.swapLast(c.Concat(0, batchAndClass, c.insert(c.take(c.flat(order), positions, 0), 0)))
}

// corners gives each box the low ends of its two sides, and then the high ends.
func (c *call) corners(boxes *graph.Node) *graph.Node {
	two := sym.Const(2)
	first, second := c.Slice(boxes, 2, sym.Expr{}, two, 1), c.Slice(boxes, 2, two, two, 1)
	if c.flag("center_point_box") {
		return c.Concat(2, c.sub(first, c.times(second, 0.5)), c.add(first, c.times(second, 0.5)))
	}
	return c.Concat(2, c.Map(graph.Min, first, second), c.Map(graph.Max, first, second))
}
