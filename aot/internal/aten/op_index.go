package aten

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func embedding(c *call) *graph.Node { return c.op("Gather", c.tensor("weight"), c.tensor("indices")) }

func indexSelect(c *call) *graph.Node {
	return c.onnx("Gather", with{"axis": c.int("dim")}, c.self(), c.flat(c.tensor("index")))
}

func gather(c *call) *graph.Node {
	return c.onnx("GatherElements", with{"axis": c.int("dim")}, c.self(), c.tensor("index"))
}

func take(c *call) *graph.Node { return c.op("Gather", c.flat(c.self()), c.tensor("index")) }

func takeAlongDim(c *call) *graph.Node {
	x, axis := c.alongDim(c.self())
	indices, _ := c.alongDim(c.tensor("indices"))
	if indices.Rank() != x.Rank() {
		graph.Failf("indices of shape %v must have the rank of shape %v", indices.Shape, x.Shape)
	}
	shape := c.BroadcastShape(graph.With(x.Shape, axis, sym.One), indices.Shape)
	return c.onnx("GatherElements", with{"axis": axis}, c.Expand(x, graph.With(shape, axis, x.Shape[axis])), c.Expand(indices, shape))
}

// nonzeros returns, for each axis of x, the coordinates of the elements that are not zero.
func (c *call) nonzeros(x *graph.Node) []*graph.Node {
	found := c.op("NonZero", x)
	return lists.Each(graph.Axes(0, x.Rank()), func(axis int) *graph.Node { return c.at(found, 0, axis) })
}

func nonzero(c *call) *graph.Node { return c.op("Transpose", c.op("NonZero", c.self())) }

func nonzeroTuple(c *call) *graph.Node {
	return c.giveAll(c.nonzeros(c.ranked(c.firstOf("self", "condition"), 1, ops.MaxRank)))
}

// placeAmong counts, for each value, the sorted boundaries that come before it.
func placeAmong(boundaries string) definition {
	return func(c *call) *graph.Node {
		dtype, reaches := c.promoted("self", boundaries), "GreaterOrEqual"
		if c.flag("right") || c.arguments["side"] == "right" {
			reaches = "Greater"
		}
		sorted := c.as(boundaries, dtype)
		if sorted.Rank() > 1 {
			sorted = c.insert(sorted, -2)
		}
		// A NaN comes last, since no boundary reaches it.
		isAfter := c.op("Not", c.op(reaches, sorted, c.insert(c.as("self", dtype), -1)))
		return c.drop(c.fold("ReduceSum", c.Cast(isAfter, c.dtype), isAfter.Rank()-1), -1)
	}
}

// tally counts how often each of so many places is listed.
func (c *call) tally(length sym.Expr, places *graph.Node) *graph.Node {
	one := c.Splat(graph.Int(tensor.Int64, 1), places.Shape)
	return c.Write(c.Splat(graph.Int(tensor.Int64, 0), graph.Shape{length}), one, []*graph.Node{places}, "add")
}

// histogram counts what lies outside the limits in one more bin, which it drops.
func histogram(c *call) *graph.Node {
	bins, least, most := c.count("bins"), c.float("min"), c.float("max")
	if !(least < most) {
		graph.Failf("min and max must be given, in that order")
	}
	x := c.flat(c.self())
	if x.DType != tensor.Float64 {
		x = c.Cast(x, tensor.Float32)
	}
	place := c.div(c.mul(c.sub(x, c.like(x, least)), c.like(x, float64(bins))), c.like(x, most-least))
	isInside := c.op("And", c.op("GreaterOrEqual", x, c.like(x, least)), c.op("LessOrEqual", x, c.like(x, most)))
	place = c.where(isInside, c.op("Min", place, c.like(x, float64(bins-1))), c.like(x, float64(bins)))
	return c.between(c.tally(sym.Const(bins+1), c.Cast(place, tensor.Int64)), 0, sym.Expr{}, sym.Const(bins))
}

func isIn(c *call) *graph.Node {
	wanted := c.firstOf("test_elements", "test_element")
	dtype := c.promoted("elements", wanted)
	equal := c.op("Equal", c.insert(c.as("elements", dtype), -1), c.flat(c.as(wanted, dtype)))
	return c.op("Xor", c.drop(c.fold("ReduceMax", equal, equal.Rank()-1), -1), c.node("invert", c.flag("invert")))
}

func maskedSelect(c *call) *graph.Node {
	shape := c.BroadcastShape(c.self().Shape, c.tensor("mask").Shape)
	return c.op("Compress", c.Expand(c.self(), shape), c.flat(c.Expand(c.tensor("mask"), shape)))
}

// indexed applies NumPy's rules to the argument "indices". It returns the shape of what they select,
// and a coordinate for each axis of x.
func (c *call) indexed(x *graph.Node) (shape graph.Shape, coords []*graph.Node) {
	for _, item := range c.list("indices") {
		if item == nil {
			coords = append(coords, nil)
		} else if index := c.node("indices", item); index.DType == tensor.Bool || index.DType == tensor.Uint8 {
			coords = append(coords, c.nonzeros(index)...)
		} else {
			coords = append(coords, index)
		}
	}
	if len(coords) > x.Rank() {
		graph.Failf("%d indices are too many for shape %v", len(coords), x.Shape)
	}
	coords = append(coords, make([]*graph.Node, x.Rank()-len(coords))...)
	var chosen, whole []int
	var common graph.Shape
	for axis, coord := range coords {
		if coord == nil {
			whole = append(whole, axis)
		} else {
			chosen, common = append(chosen, axis), c.BroadcastShape(common, coord.Shape)
		}
	}
	// The indices' own axes take the place of those that they choose from if these are neighbours, and else come first.
	place := 0
	if len(chosen) > 0 && chosen[len(chosen)-1]-chosen[0] < len(chosen) {
		place = chosen[0]
	}
	shape = slices.Insert(lists.Each(whole, func(axis int) sym.Expr { return x.Shape[axis] }), place, common...)
	ops.CheckShape(shape)
	for _, axis := range chosen {
		coords[axis] = c.reshape(coords[axis], slices.Concat(coords[axis].Shape, ones(len(whole)-place))...)
	}
	for k, axis := range whole {
		if k >= place {
			k += len(common)
		}
		coords[axis] = c.positions(shape, k)
	}
	return shape, coords
}

func index(c *call) *graph.Node {
	shape, coords := c.indexed(c.self())
	return c.Read(c.self(), shape, coords)
}

func indexPut(c *call) *graph.Node {
	x, values := c.self(), c.operand("values")
	// One value under a mask needs no list of places, whose length only a run could tell.
	if indices := c.list("indices"); len(indices) == 1 && indices[0] != nil && values.Size() == sym.One && !c.flag("accumulate") {
		if mask := c.node("indices", indices[0]); mask.DType == tensor.Bool {
			return c.where(c.insert(mask, graph.Axes(mask.Rank(), x.Rank())...), c.reshape(values), x)
		}
	}
	shape, coords := c.indexed(x)
	return c.Write(x, c.fitted(values, shape), coords, c.accumulation())
}

func (c *call) accumulation() string {
	if c.flag("accumulate") {
		return "add"
	}
	return "none"
}

// put writes at offsets in row-major order.
func put(c *call) *graph.Node {
	written := c.Write(c.flat(c.self()), c.flat(c.operand("source")), []*graph.Node{c.flat(c.tensor("index"))}, c.accumulation())
	return c.Reshape(written, c.self().Shape)
}

// coordsAlong returns each position in shape, with a list's elements in place of its coordinate on axis.
func (c *call) coordsAlong(shape graph.Shape, axis int, list *graph.Node) []*graph.Node {
	coords := lists.Each(graph.Axes(0, len(shape)), func(k int) *graph.Node { return c.positions(shape, k) })
	return graph.With(coords, axis, c.reshape(list, graph.With(ones(len(shape)), axis, list.Size())...))
}

// indexWrite defines index_add and its kin, which write whole slices.
func indexWrite(reduction string) definition {
	return func(c *call) *graph.Node {
		x, places := c.self(), c.tensor("index")
		axis := c.axis("dim", x)
		updates := c.Expand(c.scaled(c.operand(c.firstOf("source", "value")), "alpha"), graph.With(x.Shape, axis, places.Size()))
		return c.Write(x, updates, c.coordsAlong(updates.Shape, axis, places), reduction)
	}
}

var reductions = map[string]string{"none": "none", "add": "add", "sum": "add", "multiply": "mul", "prod": "mul", "amin": "min", "amax": "max", "mean": "mean"}

func scatter(c *call) *graph.Node {
	x, indices, updates := c.self(), c.tensor("index"), c.operand(c.firstOf("src", "value"))
	if updates.Rank() == indices.Rank() { // They may be more than the indices.
		for axis, size := range indices.Shape {
			updates = c.between(updates, axis, sym.Expr{}, size)
		}
	}
	write := func(x, updates *graph.Node, reduction string) *graph.Node {
		return c.onnx("ScatterElements", with{"axis": c.int("dim"), "reduction": reduction}, x, indices, c.Expand(updates, indices.Shape))
	}
	switch reduction := choice(c, "reduce", reductions); {
	case c.flag("include_self") || reduction == "none":
		return write(x, updates, reduction)
	case reduction == "mean" && x.DType.IsFloat():
		zeros := c.Splat(graph.Int(tensor.Int64, 0), x.Shape)
		counts := write(zeros, c.like(zeros, 1), "add")
		return c.where(c.isZero(counts), x, c.div(write(c.Cast(zeros, x.DType), updates, "add"), c.Cast(counts, x.DType)))
	case reduction == "mean":
		graph.Failf("a mean of integers must include self")
		return nil
	default:
		return write(write(x, c.Splat(graph.Fn(reduction).Identity(x.DType), nil), "none"), updates, reduction)
	}
}

func maskedScatter(c *call) *graph.Node {
	x := c.Expand(c.self(), c.BroadcastShape(c.self().Shape, c.tensor("mask").Shape))
	mask := c.Expand(c.as("mask", tensor.Bool), x.Shape)
	counts := c.op("CumSum", c.Cast(c.flat(mask), tensor.Int64), c.axisList(0))
	places := c.op("Max", c.sub(counts, c.like(counts, 1)), c.like(counts, 0))
	return c.where(mask, c.Reshape(c.op("Gather", c.flat(c.operand("source")), places), x.Shape), x)
}

// embeddingBag folds each run of rows, which starts at its offset, into one.
func embeddingBag(c *call) *graph.Node {
	indices, offsets := c.ranked("indices", 1, 1), c.Cast(c.ranked("offsets", 1, 1), tensor.Int64)
	rows := c.op("Gather", c.ranked("weight", 2, 2), indices)
	if c.has("per_sample_weights") {
		rows = c.mul(rows, c.insert(c.operand("per_sample_weights"), 1))
	}
	if c.int("padding_idx") >= 0 {
		graph.Failf("padding_idx is not supported")
	}
	started := c.between(c.op("CumSum", c.tally(indices.Size().Offset(1), offsets), c.axisList(0)), 0, sym.Expr{}, indices.Size())
	bags := c.sub(started, c.like(started, 1))
	fn := choice(c, "mode", map[int64]graph.Fn{0: graph.Add, 1: graph.Add, 2: graph.Max})
	y := c.Write(c.Splat(fn.Identity(rows.DType), graph.Shape{offsets.Size(), rows.Shape[1]}), rows, c.coordsAlong(rows.Shape, 0, bags), string(fn))
	counts := c.insert(c.tally(offsets.Size(), bags), 1)
	if c.int("mode") == 1 {
		y = c.div(y, c.Cast(counts, y.DType))
	}
	if y = c.where(c.isZero(counts), c.like(y, 0), y); c.flag("include_last_offset") {
		return c.between(y, 0, sym.Expr{}, sym.Const(-1))
	}
	return y
}

func (c *call) topK(k *graph.Node, largest bool) []*graph.Node {
	return c.several(2, "TopK", with{"axis": c.int("dim"), "largest": largest}, c.self(), k)
}

func (c *call) sorted() []*graph.Node {
	return c.topK(c.shape(c.self().Shape[c.axis("dim", c.self())]), c.flag("descending"))
}

func topK(c *call) *graph.Node    { return c.giveAll(c.topK(c.vector("k"), c.flag("largest"))) }
func sort(c *call) *graph.Node    { return c.giveAll(c.sorted()) }
func argsort(c *call) *graph.Node { return c.sorted()[1] }
