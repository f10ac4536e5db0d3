package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// read gathers from data at coords, which are broadcast to shape. Where they all have formulas
// that stay in range, it is a view, which needs neither their memory nor a check.
func (c *call) read(data *graph.Node, shape graph.Shape, coords []*graph.Node) *graph.Node {
	CheckShape(shape)
	coords = lists.Each(coords, func(coord *graph.Node) *graph.Node { return c.Expand(needIndices(coord), shape) })
	if at, ok := c.symbolic.position(data.Shape, coords, graph.Coords(shape)); ok {
		return c.View(data, shape, graph.View{Index: at})
	}
	return c.Gather(data, coords...)
}

func needIndices(x *graph.Node) *graph.Node {
	if !isInteger(x.DType) {
		graph.Failf("indices must be integers, not %v", x.DType)
	}
	return x
}

// grid returns the positions along some axes of shape.
func (c *call) grid(shape graph.Shape, from, to int) []*graph.Node {
	return lists.Each(graph.Axes(from, to), func(axis int) *graph.Node { return c.positions(shape, axis) })
}

// trailing adds axes of size 1 after x's own, up to rank.
func (c *call) trailing(x *graph.Node, rank int) *graph.Node {
	return c.insert(x, graph.Axes(x.Rank(), rank)...)
}

func gather(c *call) *graph.Node { return c.take(c.in(0), c.in(1), c.axis(c.in(0), 0)) }

// take replaces one axis of data by the axes of indices.
func (c *call) take(data, indices *graph.Node, axis int) *graph.Node {
	shape := slices.Concat(data.Shape[:axis], indices.Shape, data.Shape[axis+1:])
	chosen := []*graph.Node{c.trailing(indices, len(shape)-axis)}
	return c.read(data, shape, slices.Concat(c.grid(shape, 0, axis), chosen, c.grid(shape, axis+indices.Rank(), len(shape))))
}

// elementCoords returns the position of each of indices' elements, with its value on axis.
func (c *call) elementCoords(data, indices *graph.Node, axis int) []*graph.Node {
	if indices.Rank() != data.Rank() {
		graph.Failf("indices of shape %v must have the rank of data of shape %v", indices.Shape, data.Shape)
	}
	return graph.With(c.grid(indices.Shape, 0, indices.Rank()), axis, indices)
}

func (c *call) takeAlong(data, indices *graph.Node, axis int) *graph.Node {
	return c.read(data, indices.Shape, c.elementCoords(data, indices, axis))
}

func gatherElements(c *call) *graph.Node { return c.takeAlong(c.in(0), c.in(1), c.axis(c.in(0), 0)) }

// tupleCoords reads the last axis of indices as coordinates in data, after its batch axes. It
// returns the shape of what they select, and a coordinate for each axis of data.
func (c *call) tupleCoords(data, indices *graph.Node, batch int) (graph.Shape, []*graph.Node) {
	last := indices.Rank() - 1
	length, ok := indices.Shape[last].Const()
	if !ok || length > int64(data.Rank()-batch) {
		graph.Failf("indices of shape %v do not fit data of shape %v", indices.Shape, data.Shape)
	}
	shape := slices.Concat(indices.Shape[:last], data.Shape[batch+int(length):])
	CheckShape(shape)
	coords := c.grid(shape, 0, batch)
	for k := range length {
		coords = append(coords, c.trailing(c.drop(c.Slice(indices, last, sym.Const(k), sym.One, 1), last), len(shape)))
	}
	return shape, append(coords, c.grid(shape, last, len(shape))...)
}

func gatherND(c *call) *graph.Node {
	data, indices := c.in(0), c.ranked(1, 1, MaxRank)
	shape, coords := c.tupleCoords(data, indices, axis(c.int("batch_dims", 0), indices.Rank()))
	return c.read(data, shape, coords)
}

func oneHot(c *call) *graph.Node {
	c.Inputs[1] = c.Cast(c.in(1), tensor.Int64) // A depth may be a fraction.
	indices, depth, values := c.Cast(c.in(0), tensor.Int64), c.scalar(1), c.Reshape(c.in(2), sym.Consts(2))
	axis := axis(c.int("axis", -1), indices.Rank()+1)
	if c.Opset >= 11 {
		indices = c.ifNegative(indices, c.add(indices, c.Iota(nil, depth)))
	}
	indices = c.insert(indices, axis)
	hot := c.Map(graph.Equal, indices, c.positions(c.checked(graph.With(indices.Shape, axis, depth)), axis))
	return c.where(hot, c.Slice(values, 0, sym.One, sym.One, 1), c.Slice(values, 0, sym.Expr{}, sym.One, 1))
}

func topK(c *call) *graph.Node {
	x := c.in(0)
	axis := c.axis(x, -1)
	var k sym.Expr
	if c.has("k") {
		k = sym.Const(c.requiredInt("k"))
	} else {
		k = c.scalar(1)
	}
	positions := c.Sort(x, axis, c.checked(graph.Shape{k})[0], c.int("largest", 1) != 0)
	c.give(1, positions)
	return c.takeAlong(x, positions, axis)
}
