package aten

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

func view(c *call) *graph.Node {
	if name := c.firstOf("size", "shape"); c.has(name) {
		return c.onnx("Reshape", with{"allowzero": true}, c.self(), c.vector(name))
	}
	return c.onnx("BitCast", with{"to": int64(c.dtype)}, c.self())
}

func viewAs(c *call) *graph.Node   { return c.reshape(c.self(), c.tensor("other").Shape...) }
func expandAs(c *call) *graph.Node { return c.Expand(c.self(), c.tensor("other").Shape) }
func copyOf(c *call) *graph.Node   { return c.fitted(c.operand("src"), c.self().Shape) }

// fitted broadcasts x, which may also have more axes of size 1 in front.
func (c *call) fitted(x *graph.Node, shape graph.Shape) *graph.Node {
	return c.Expand(c.drop(x, graph.Axes(0, x.Rank()-len(shape))...), shape)
}

func flatten(c *call) *graph.Node {
	x := c.self()
	if x.Rank() == 0 {
		return c.flat(x)
	}
	first, last := c.axis("start_dim", x), c.axis("end_dim", x)
	if first > last {
		graph.Failf("start_dim must not come after end_dim")
	}
	return c.reshape(x, slices.Concat(x.Shape[:first], graph.Shape{sym.Product(x.Shape[first : last+1]...)}, x.Shape[last+1:])...)
}

func unflatten(c *call) *graph.Node {
	x := c.self()
	axis := c.axis("dim", x)
	return c.reshape(x, slices.Concat(x.Shape[:axis], c.sizes("sizes"), x.Shape[axis+1:])...)
}

// squeeze is given just the axes that go, since a size that is 1 in this build may have varied in the export.
func squeeze(c *call) *graph.Node { return c.drop(c.self(), c.axes("dim", c.self())...) }

func unsqueeze(c *call) *graph.Node { return c.op("Unsqueeze", c.self(), c.vector("dim")) }
func permute(c *call) *graph.Node   { return c.Transpose(c.self(), c.axes("dims", c.self())) }
func reversed(c *call) *graph.Node  { return c.op("Transpose", c.self()) }

func transpose(c *call) *graph.Node {
	if c.self().Rank() == 0 {
		return c.self()
	}
	return c.swap(c.self(), c.axis(c.firstOf("dim0", "axis0"), c.self()), c.axis(c.firstOf("dim1", "axis1"), c.self()))
}

func moveDim(c *call) *graph.Node {
	x := c.self()
	from := c.axes("source", x)
	to := perAxis("destination", c.axes("destination", x), len(from))
	rest := slices.DeleteFunc(graph.Axes(0, x.Rank()), func(axis int) bool { return slices.Contains(from, axis) })
	return c.Transpose(x, lists.Each(graph.Axes(0, x.Rank()), func(axis int) (source int) {
		if k := slices.Index(to, axis); k >= 0 {
			return from[k]
		} else if len(rest) > 0 {
			source, rest = rest[0], rest[1:]
		}
		return source
	}))
}

func expand(c *call) *graph.Node {
	x, sizes := c.self(), c.numbers("size")
	for k, size := range c.list("size") {
		if axis := k + x.Rank() - len(sizes); size == int64(-1) && axis >= 0 {
			sizes[k] = c.integer(x.Shape[axis])
		}
	}
	return c.op("Expand", x, c.join(sizes...))
}

func broadcastTensors(c *call) *graph.Node {
	all := perAxis("tensors", c.tensors("tensors"), len(c.results))
	shape := c.BroadcastShape(lists.Each(all, func(x *graph.Node) graph.Shape { return x.Shape })...)
	return c.giveEach(func(i int) *graph.Node { return c.Expand(all[i], shape) })
}

func meshgrid(c *call) *graph.Node {
	lines := perAxis("tensors", c.tensors("tensors"), len(c.results))
	places := graph.Axes(0, len(lines))
	if choice(c, "indexing", map[string]bool{"ij": false, "xy": true}) && len(lines) > 1 {
		places[0], places[1] = 1, 0
	}
	shape := lists.Each(places, func(i int) sym.Expr { return lines[i].Size() })
	ops.CheckShape(shape)
	return c.giveEach(func(i int) *graph.Node {
		return c.Expand(c.reshape(lines[i], graph.With(ones(len(lines)), places[i], lines[i].Size())...), shape)
	})
}

func repeat(c *call) *graph.Node {
	x, repeats := c.self(), c.numbers(c.firstOf("repeats", "dims"))
	for len(repeats) < x.Rank() {
		repeats = slices.Insert(repeats, 0, c.integer(sym.One))
	}
	return c.op("Tile", c.atLeast(x, len(repeats)), c.join(repeats...))
}

// alongDim returns the tensor and axis of an operator that, without "dim", takes all elements as a list.
func (c *call) alongDim(x *graph.Node) (*graph.Node, int) {
	if !c.has("dim") || x.Rank() == 0 {
		return c.flat(x), 0
	}
	return x, c.axis("dim", x)
}

func repeatInterleave(c *call) *graph.Node {
	if c.isTensor("repeats") && c.tensor("repeats").Size() != sym.One {
		graph.Failf("a count for each element is not supported")
	}
	x, axis := c.alongDim(c.self())
	spread := c.op("Expand", c.insert(x, axis+1), c.shape(graph.With(ones(x.Rank()+1), axis+1, c.size("repeats"))...))
	return c.reshape(spread, graph.With(x.Shape, axis, x.Shape[axis].Mul(c.size("repeats")))...)
}

func (c *call) parts() []*graph.Node {
	return lists.Each(c.tensors("tensors"), func(x *graph.Node) *graph.Node { return c.Cast(x, c.dtype) })
}

func cat(c *call) *graph.Node { return c.onnx("Concat", with{"axis": c.int("dim")}, c.parts()...) }

func stack(c *call) *graph.Node {
	parts := lists.Each(c.parts(), func(x *graph.Node) *graph.Node { return c.op("Unsqueeze", x, c.vector("dim")) })
	return c.Concat(c.axis("dim", parts[0]), parts...)
}

// atLeast puts axes in front of x until it has the rank.
func (c *call) atLeast(x *graph.Node, rank int) *graph.Node {
	return c.insert(x, graph.Axes(0, rank-x.Rank())...)
}

func ofRank(least int) operator {
	return formula(func(c *call, x *graph.Node) *graph.Node { return c.atLeast(x, least) })
}

// stackedAlong defines hstack and vstack, whose parts first get the least rank.
func stackedAlong(axis, least int) operator {
	return operator{func(c *call) *graph.Node {
		parts := lists.Each(c.parts(), func(x *graph.Node) *graph.Node { return c.atLeast(x, least) })
		return c.Concat(min(axis, parts[0].Rank()-1), parts...)
	}, "tensors"}
}

func pixelShuffle(c *call) *graph.Node {
	return c.asImages(func(x *graph.Node) *graph.Node {
		return c.onnx("DepthToSpace", with{"blocksize": c.int("upscale_factor"), "mode": "CRD"}, x)
	})
}

func pixelUnshuffle(c *call) *graph.Node {
	return c.asImages(func(x *graph.Node) *graph.Node {
		return c.onnx("SpaceToDepth", with{"blocksize": c.int("downscale_factor"), "mode": "CRD"}, x)
	})
}

// asImages applies f with all but the last three axes as one batch.
func (c *call) asImages(f func(*graph.Node) *graph.Node) *graph.Node {
	x := c.ranked("self", 3, ops.MaxRank)
	batch, image := x.Shape[:x.Rank()-3], x.Shape[x.Rank()-3:]
	y := f(c.reshape(x, append(graph.Shape{sym.Product(batch...)}, image...)...))
	return c.reshape(y, slices.Concat(batch, y.Shape[1:])...)
}

func channelShuffle(c *call) *graph.Node {
	x := c.ranked("self", 2, ops.MaxRank)
	grouped := c.reshape(x, slices.Concat(x.Shape[:1], sym.Consts(c.count("groups"), -1), x.Shape[2:])...)
	return c.reshape(c.swap(grouped, 1, 2), x.Shape...)
}
