package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

func shapeOf(c *call) *graph.Node {
	shape := c.in(0).Shape
	rank := int64(len(shape))
	bound := func(name string, fallback int64) int64 {
		v := fallback
		if c.has(name) {
			v = c.anyInt(name)
		}
		if v < 0 {
			v += rank
		}
		return min(max(v, 0), rank)
	}
	start := bound("start", 0)
	return c.vector(shape[start:max(start, bound("end", rank))])
}

func sizeOf(c *call) *graph.Node { return c.Iota(nil, c.in(0).Size()) }

// checked returns a shape that was read from a node, once it is sure to be one.
func (c *call) checked(shape graph.Shape) graph.Shape {
	CheckShape(shape)
	for _, size := range shape {
		c.Require(size, "the size %v must not be negative", size)
	}
	return shape
}

func (c *call) requiredShape(i int) graph.Shape {
	c.in(i)
	return c.checked(c.sizes(i, ""))
}

func reshape(c *call) *graph.Node {
	if !c.given(1, "shape") {
		graph.Failf("no shape is given")
	}
	x, shape := c.in(0), c.sizes(1, "shape")
	for axis, size := range shape {
		if size.IsZero() && !c.flag("allowzero") {
			if axis >= x.Rank() {
				graph.Failf("shape %v copies axis %d, which %v lacks", shape, axis, x.Shape)
			}
			shape[axis] = x.Shape[axis]
		}
	}
	if rest := slices.Index(shape, sym.Const(-1)); rest >= 0 {
		shape[rest] = sym.One
		shape[rest] = c.quotient(x.Size(), sym.Product(c.checked(shape)...))
	}
	return c.Reshape(x, c.checked(shape))
}

// CopiesSizes reports whether the shape given to a Reshape may have a 0, which stands for one of the input's sizes.
func (b *Builder) CopiesSizes(shape *graph.Node) bool {
	sizes, known := b.symbolic.list(shape, MaxRank)
	return !known || slices.ContainsFunc(sizes, func(size ratio) bool { return size.num.IsZero() })
}

// flattened joins the axes before at, and those from at on.
func (c *call) flattened(x *graph.Node, at int) *graph.Node {
	return c.Reshape(x, graph.Shape{sym.Product(x.Shape[:at]...), sym.Product(x.Shape[at:]...)})
}

func flatten(c *call) *graph.Node {
	x := c.in(0)
	if c.int("axis", 1) == int64(x.Rank()) {
		return c.flattened(x, x.Rank())
	}
	return c.flattened(x, c.axis(x, 1))
}

func squeeze(c *call) *graph.Node {
	x := c.in(0)
	dropped := axes(c.list(1, "axes"), x.Rank())
	all := len(dropped) == 0
	for axis, size := range x.Shape {
		switch lo, hi := size.Bounds(); {
		case slices.Contains(dropped, axis):
			c.RequireEqual(size, sym.One, "axis %d has size %v, which must be 1", axis, size)
		case all && size == sym.One:
			dropped = append(dropped, axis)
		case all && lo <= 1 && hi >= 1:
			c.RequireNotSqueezed(size)
		}
	}
	return c.drop(x, dropped...)
}

// RequireNotSqueezed refuses the runs in which a Squeeze without axes would drop an axis of this size.
func (b *Builder) RequireNotSqueezed(size sym.Expr) {
	b.Require(absolute(size.Offset(-1)).Offset(-1), "%v must not be 1, since with no axes given that would change the rank", size)
}

func unsqueeze(c *call) *graph.Node {
	x, list := c.in(0), c.list(1, "axes")
	CheckShape(ones(x.Rank() + len(list)))
	return c.insert(x, axes(list, x.Rank()+len(list))...)
}

func transpose(c *call) *graph.Node {
	x := c.in(0)
	perm := graph.Axes(0, x.Rank())
	slices.Reverse(perm)
	if c.has("perm") {
		perm = axes(c.ints("perm"), x.Rank())
	}
	return c.Transpose(x, perm)
}

func expand(c *call) *graph.Node {
	x, requested := c.in(0), c.requiredShape(1)
	shape := c.BroadcastShape(x.Shape, requested)
	c.Expand(c.Iota(requested, sym.Expr{}), shape) // only for its check that the sizes agree
	return c.Expand(x, shape)
}

func tile(c *call) *graph.Node {
	x := c.in(0)
	repeats := needLength("repeats", c.requiredShape(1), x.Rank())
	if LargestSize(x.Shape)*LargestSize(repeats) > MaxElements {
		graph.Failf("shape %v repeated %v times can have more than the limit of 2^44 elements", x.Shape, repeats)
	}
	return c.Reindex(x, pairwise(x.Shape, repeats, sym.Expr.Mul), func(i []sym.Expr) []sym.Expr {
		return pairwise(i, x.Shape, sym.Expr.Mod)
	})
}

func pairwise(x, y []sym.Expr, f func(x, y sym.Expr) sym.Expr) []sym.Expr {
	return lists.Each(graph.Axes(0, len(x)), func(i int) sym.Expr { return f(x[i], y[i]) })
}

func concat(c *call) *graph.Node {
	// PyTorch lets an empty list stand for nothing beside tensors of any rank, and exports it so.
	parts := slices.DeleteFunc(c.all(), func(x *graph.Node) bool { return x.Rank() == 1 && x.Shape[0].IsZero() })
	if len(parts) == 0 {
		return c.in(0)
	}
	return c.Concat(c.axis(parts[0], 1), parts...)
}

func split(c *call) *graph.Node {
	x := c.in(0)
	axis, parts := c.axis(x, 0), int64(len(c.results))
	size, lengths := x.Shape[axis], c.sizes(1, "split")
	switch {
	case len(lengths) > 0:
	case c.has("num_outputs"):
		for part := range parts {
			lengths = append(lengths, clamp(size.Sub(size.CeilDiv(parts).Scale(part)), sym.Expr{}, size.CeilDiv(parts)))
		}
	default:
		lengths = slices.Repeat([]sym.Expr{c.quotient(size, sym.Const(parts))}, int(parts))
	}
	if given := c.int("num_outputs", parts); given != parts {
		graph.Failf("num_outputs is %d, but the node has %d outputs", given, parts)
	}
	var start sym.Expr
	for i, length := range needLength("split", lengths, len(c.results)) {
		c.give(i, c.Slice(x, axis, start, c.checked(graph.Shape{length})[0], 1))
		start = start.Add(length)
	}
	if !c.has("num_outputs") || c.given(1, "split") {
		c.RequireEqual(start, size, "the parts %v must add up to %v", lengths, size)
	}
	return c.results[0]
}

func depthToSpace(c *call) *graph.Node {
	x, block := c.ranked(0, 4, 4), sym.Const(c.count("blocksize"))
	channels, blocksFirst := c.quotient(x.Shape[1], block.Mul(block)), c.choice("mode", "DCR", "CRD") == "DCR"
	shape := graph.Shape{x.Shape[0], channels, x.Shape[2].Mul(block), x.Shape[3].Mul(block)}
	return c.Reindex(x, shape, func(i []sym.Expr) []sym.Expr {
		cell := i[2].Mod(block).Mul(block).Add(i[3].Mod(block))
		channel := i[1].Mul(block).Mul(block).Add(cell)
		if blocksFirst {
			channel = cell.Mul(channels).Add(i[1])
		}
		return []sym.Expr{i[0], channel, i[2].Div(block), i[3].Div(block)}
	})
}

func spaceToDepth(c *call) *graph.Node {
	x, block := c.ranked(0, 4, 4), sym.Const(c.count("blocksize"))
	if LargestSize(graph.Shape{x.Shape[1], block, block}) > MaxElements {
		graph.Failf("blocksize %v is too large for shape %v", block, x.Shape)
	}
	shape := graph.Shape{x.Shape[0], x.Shape[1].Mul(block).Mul(block), c.quotient(x.Shape[2], block), c.quotient(x.Shape[3], block)}
	blocksFirst := c.choice("mode", "DCR", "CRD") == "DCR"
	return c.Reindex(x, shape, func(i []sym.Expr) []sym.Expr {
		channel, cell := i[1].Div(block.Mul(block)), i[1].Mod(block.Mul(block))
		if blocksFirst {
			channel, cell = i[1].Mod(x.Shape[1]), i[1].Div(x.Shape[1])
		}
		return []sym.Expr{i[0], channel, i[2].Mul(block).Add(cell.Div(block)), i[3].Mul(block).Add(cell.Mod(block))}
	})
}
