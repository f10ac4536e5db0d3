package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func scatterElements(c *call) *graph.Node {
	data, indices := c.in(0), c.in(1)
	return c.scatter(data, c.Conform(c.in(2), indices.Shape), c.elementCoords(data, indices, c.axis(data, 0)))
}

func scatterND(c *call) *graph.Node {
	shape, coords := c.tupleCoords(c.in(0), c.ranked(1, 1, MaxRank), 0)
	return c.scatter(c.in(0), c.Conform(c.in(2), shape), coords)
}

// tensorScatter writes a run of positions into each sequence of a cache. No run is longer than the
// cache, so none meets itself, even where it wraps.
func tensorScatter(c *call) *graph.Node {
	cache := c.ranked(0, 2, MaxRank)
	axis, rank := c.axis(cache, -2), cache.Rank()
	if axis == 0 {
		graph.Failf("the axis must not be 0, which is the batch")
	}
	capacity, length := cache.Shape[axis], c.ranked(1, rank, rank).Shape[axis]
	c.Require(capacity.Sub(length), "an update of %v positions must fit a cache of %v", length, capacity)
	update := c.Conform(c.in(1), graph.With(cache.Shape, axis, length))
	coords, circular := c.grid(update.Shape, 0, rank), c.choice("mode", "linear", "circular") == "circular"
	if starts := c.optional(2); starts != nil {
		starts = c.Cast(c.Conform(needIndices(starts), cache.Shape[:1]), tensor.Int64)
		if coords[axis] = c.add(c.along(starts, 0, rank), coords[axis]); circular {
			coords[axis] = c.floorMod(coords[axis], c.Iota(nil, capacity))
		}
	}
	coords = lists.Each(coords, func(coord *graph.Node) *graph.Node { return c.Expand(coord, update.Shape) })
	return c.Node(graph.Scatter{Fn: graph.Replace, Distinct: true}, cache.DType, cache.Shape, append([]*graph.Node{cache, update}, coords...)...)
}

func (c *call) scatter(data, updates *graph.Node, coords []*graph.Node) *graph.Node {
	coords = lists.Each(coords, func(coord *graph.Node) *graph.Node { return c.Expand(needIndices(coord), updates.Shape) })
	switch reduction := c.choice("reduction", "none", "add", "mul", "min", "max", "mean"); reduction {
	case "none":
		if c.replacesAll(data, updates, coords) {
			return updates
		}
		op := graph.Scatter{Fn: graph.Replace, Distinct: c.areDistinct(data.Shape, updates.Shape, coords)}
		return c.Node(op, data.DType, data.Shape, append([]*graph.Node{data, updates}, coords...)...)
	case "mean":
		return c.scatterMean(data, updates, coords)
	default:
		op := graph.Scatter{Fn: graph.Fn(reduction), Distinct: reduction == "add" && c.areDistinct(data.Shape, updates.Shape, coords)}
		return c.Node(op, data.DType, data.Shape, append([]*graph.Node{data, updates}, coords...)...)
	}
}

// replacesAll reports whether each element is updated from its own place, as PyTorch writes x[:] = y.
func (c *call) replacesAll(data, updates *graph.Node, coords []*graph.Node) bool {
	position := graph.Coords(data.Shape)
	return data.DType == updates.DType && slices.Equal(data.Shape, updates.Shape) &&
		slices.EqualFunc(coords, position, func(n *graph.Node, i sym.Expr) bool {
			k := c.symbolic.coordinate(n, position, maxCoordinateDepth)
			return !k.opaque && k.formula == i
		})
}

// scatterMean averages each element with its updates. It divides before it adds, so no sum overflows.
func (c *call) scatterMean(data, updates *graph.Node, coords []*graph.Node) *graph.Node {
	wide := graph.Arithmetic(data.DType)
	switch {
	case data.DType == tensor.Bool || data.DType != updates.DType:
		graph.Failf("a mean takes numbers of one type, not %v and %v", data.DType, updates.DType)
	case data.DType.IsSigned():
		wide = tensor.Int64
	case data.DType.IsUnsigned():
		wide = tensor.Uint64
	}
	one := graph.Int(tensor.Int64, 1)
	count := c.Cast(c.Scatter(graph.Add, c.Splat(one, data.Shape), c.Splat(one, updates.Shape), coords...), wide)
	sumOf := func(share graph.Fn) *graph.Node {
		own, others := c.Map(share, c.Cast(data, wide), count), c.Map(share, c.Cast(updates, wide), c.Gather(count, coords...))
		return c.Scatter(graph.Add, own, others, coords...)
	}
	mean := sumOf(graph.Div)
	if !wide.IsFloat() { // The mean of integers rounds down.
		rest := sumOf(graph.Rem)
		mean = c.add(mean, c.div(c.sub(rest, c.floorMod(rest, count)), count))
	}
	return c.Cast(mean, data.DType)
}
