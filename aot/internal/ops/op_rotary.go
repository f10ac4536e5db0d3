package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func rotaryEmbedding(c *call) *graph.Node {
	x := c.heads(0, "num_heads")
	table := func(i int) *graph.Node {
		if c.optional(3) == nil {
			return c.ranked(i, 3, 3)
		}
		return c.take(c.ranked(i, 2, 2), c.ranked(3, 2, 2), 0)
	}
	return c.likeFirstInput(c.rotate(x, table(1), table(2), c.rotatedFeatures(x), c.flag("interleaved")))
}

// fusedRotaryEmbedding takes (x, positions, cos, sin). A single position is that of the first token.
// ONNX Runtime ignores the attribute "scale".
func fusedRotaryEmbedding(c *call) *graph.Node {
	x, positions := needFloat(c.ranked(0, 3, 4)), c.Cast(needIndices(c.ranked(1, 0, 2)), tensor.Int64)
	if x.Rank() == 3 && c.int("num_heads", 0) == 0 {
		x = c.splitHeads(x, c.quotient(x.Shape[2], c.ranked(2, 2, 2).Shape[1].Scale(2)))
	} else {
		x = c.heads(0, "num_heads")
	}
	if positions.Rank() < 2 {
		positions = c.add(c.Reshape(positions, nil), c.positions(graph.Shape{sym.One, x.Shape[2]}, 1))
	}
	cos, sin := c.take(c.ranked(2, 2, 2), positions, 0), c.take(c.ranked(3, 2, 2), positions, 0)
	return c.likeFirstInput(c.rotate(x, cos, sin, c.rotatedFeatures(x), c.flag("interleaved")))
}

func (c *call) rotatedFeatures(x *graph.Node) sym.Expr {
	if c.int("rotary_embedding_dim", 0) == 0 {
		return x.Shape[3]
	}
	return sym.Const(c.count("rotary_embedding_dim"))
}

// rotate turns the first features of each head of x in pairs. cos and sin are [batch, sequence, pair].
func (c *call) rotate(x, cos, sin *graph.Node, rotated sym.Expr, interleaved bool) *graph.Node {
	c.Require(x.Shape[3].Sub(rotated), "the %v rotated features must not exceed the head size %v", rotated, x.Shape[3])
	two := sym.Const(2)
	pairs, shape := c.quotient(rotated, two), graph.With(x.Shape, 3, rotated)

	// Feature f is one side of a pair: y = x·cos + partner·sin, with sin negated on side 0.
	f := graph.Coords(shape)[3]
	pair, side, partner := f.Mod(pairs), f.Div(pairs), f.Add(pairs).Mod(rotated)
	if interleaved {
		pair, side = f.Div(two), f.Mod(two)
		partner = f.Sub(side.Scale(2)).Offset(1)
	}
	feature := func(t *graph.Node, at sym.Expr) *graph.Node {
		return c.Reindex(t, graph.With(t.Shape, 3, rotated), func(i []sym.Expr) []sym.Expr { return graph.With(i, 3, at) })
	}
	table := func(t *graph.Node) *graph.Node {
		return c.Expand(feature(c.insert(c.Conform(t, graph.With(t.Shape, 2, pairs)), 1), pair), shape)
	}
	sign := c.Cast(c.Iota(graph.With(ones(4), 3, rotated), side.Scale(2).Offset(-1)), x.DType)
	y := c.add(c.mul(feature(x, f), table(cos)), c.mul(c.mul(feature(x, partner), sign), table(sin)))
	return c.Concat(3, y, c.Slice(x, 3, rotated, x.Shape[3].Sub(rotated), 1))
}
