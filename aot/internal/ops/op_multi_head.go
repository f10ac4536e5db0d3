package ops

// This file has ONNX Runtime's attention operators whose heads all have keys of their own.

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// projectedAttention takes (x, weights, bias, mask, past, attention bias).
func projectedAttention(c *call) *graph.Node {
	packed := c.addOptional(c.MatMul(needFloat(c.ranked(0, 3, 3)), c.ranked(1, 2, 2)), c.optional(2))
	return c.attendPacked(packed, 3, 4, 5)
}

// quantizedAttention takes (x, weights, bias, their scales, mask, their zero points, past).
func quantizedAttention(c *call) *graph.Node {
	c.ranked(0, 3, 3)
	c.ranked(1, 2, 2)
	product := c.scaledProduct(c.quantizedInput(0, 3, 6, perRow), c.quantizedInput(1, 4, 7, perColumn))
	return c.attendPacked(c.add(c.Cast(product, c.in(2).DType), c.in(2)), 5, 8, omitted)
}

// attendPacked attends with a query, key and value that lie side by side. The numbers are those of
// inputs. The past, like the present, is the keys stacked on the values.
func (c *call) attendPacked(packed *graph.Node, mask, past, bias int) *graph.Node {
	if c.flag("past_present_share_buffer") || c.flag("do_rotary") {
		graph.Failf("past_present_share_buffer and do_rotary are not supported")
	}
	widths := sym.Consts(lists.Each(c.perAxis("qkv_hidden_sizes", 3, 1), func(n int64) int64 { return checkCount("qkv_hidden_sizes", n) })...)
	if len(c.ints("qkv_hidden_sizes")) == 0 {
		third := c.quotient(packed.Shape[2], sym.Const(3))
		widths = []sym.Expr{third, third, third}
	}
	packed = c.Conform(packed, graph.With(packed.Shape, 2, widths[0].Add(widths[1]).Add(widths[2])))
	var qkv [3]*graph.Node
	var start, before sym.Expr
	for i, width := range widths {
		qkv[i], start = c.splitHeads(c.Slice(packed, 2, start, width, 1), sym.Const(c.count("num_heads"))), start.Add(width)
	}
	if c.optional(past) != nil {
		both := c.Conform(c.ranked(past, 5, 5), graph.With(c.in(past).Shape, 0, sym.Const(2)))
		before = both.Shape[3]
		for i := range int64(2) {
			qkv[1+i] = c.Concat(2, c.drop(c.Slice(both, 0, sym.Const(i), sym.One, 1), 0), qkv[1+i])
		}
	}
	if c.wants(1) {
		c.give(1, c.Concat(0, c.insert(qkv[1], 0), c.insert(qkv[2], 0)))
	}
	return c.attend(qkv, before, mask, bias)
}

// multiHeadAttention takes (query, key, value, their bias, mask, attention bias, past key, past value).
func multiHeadAttention(c *call) *graph.Node {
	if c.optional(8) != nil || c.optional(9) != nil {
		graph.Failf("past_sequence_length and cache_indirection, which beam search supplies, are not supported")
	}
	heads := sym.Const(c.count("num_heads"))
	var qkv [3]*graph.Node
	var start, before sym.Expr
	for i := range qkv {
		x := c.headsInput(i)
		if x.Rank() == 4 { // a cache, which has its bias already
			qkv[i] = c.Conform(x, graph.With(x.Shape, 1, heads))
			continue
		}
		if c.optional(3) != nil {
			c.Require(c.ranked(3, 1, 1).Shape[0].Sub(start).Sub(x.Shape[2]), "%s is too short", c.describe(3))
			x = c.add(x, c.Slice(c.in(3), 0, start, x.Shape[2], 1))
		}
		qkv[i], start = c.splitHeads(x, heads), start.Add(x.Shape[2])
	}
	if c.optional(6) != nil || c.optional(7) != nil {
		before = c.ranked(6, 4, 4).Shape[2]
		qkv[1], qkv[2] = c.Concat(2, c.in(6), qkv[1]), c.Concat(2, c.ranked(7, 4, 4), qkv[2])
	}
	c.give(1, qkv[1])
	c.give(2, qkv[2])
	return c.attend(qkv, before, 4, 5)
}

// headsInput returns the query, key or value. An input of rank 5 holds itself and those that follow,
// as [batch, sequence, head, which, feature].
func (c *call) headsInput(i int) *graph.Node {
	for holder := range min(i+1, 2) {
		if x := c.in(holder); x.Rank() == 5 {
			x = c.Slice(c.Conform(needFloat(x), graph.With(x.Shape, 3, sym.Const(int64(3-holder)))), 3, sym.Const(int64(i-holder)), sym.One, 1)
			return c.Reshape(x, graph.Shape{x.Shape[0], x.Shape[1], x.Shape[2].Mul(x.Shape[4])})
		}
	}
	return needFloat(c.ranked(i, 3, min(3+i, 4)))
}

// attend hides padding by a finite amount, as ONNX Runtime does. The first query follows so many keys.
func (c *call) attend(qkv [3]*graph.Node, before sym.Expr, mask, bias int) *graph.Node {
	scores := c.scaled(c.MatMul(qkv[0], c.swapLast(qkv[1])), qkv[0].Shape[3])
	if c.optional(bias) != nil {
		scores = c.add(scores, c.Expand(c.ranked(bias, 4, 4), scores.Shape))
	}
	if c.optional(mask) != nil {
		hidden := c.float("mask_filter_value", -10000)
		if scores.DType == tensor.Float16 {
			hidden = max(hidden, -65504)
		}
		scores = c.add(scores, c.Expand(c.unless(c.unpadded(mask, scores.Shape, before), scores, hidden), scores.Shape))
	}
	if c.flag("unidirectional") && scores.Shape[2] != sym.One {
		older := scores.Shape[3].Sub(scores.Shape[2])
		c.RequireEqual(older.Sub(before).Mul(scores.Shape[2].Offset(-1)), sym.Expr{}, "a unidirectional attention must have a new key for each query")
		ahead := c.settle(c.sub(c.diagonals(scores.Shape[2:]), c.Iota(nil, older)))
		scores = c.add(scores, c.unless(c.Map(graph.LessEqual, ahead, c.like(ahead, 0)), scores, math.Inf(-1)))
	}
	c.give(3, scores)
	return c.joinHeads(c.MatMul(softmax(c, scores, 3), qkv[2]))
}

// unpadded returns which keys a mask shows. A list has each sequence's end, and then perhaps its start.
func (c *call) unpadded(input int, scores graph.Shape, before sym.Expr) *graph.Node {
	mask, batch := c.Cast(needIndices(c.ranked(input, 1, 4)), tensor.Int64), scores[0]
	switch mask.Rank() {
	case 1:
		key := c.positions(scores, 3)
		part := func(start sym.Expr) *graph.Node { return c.along(c.Slice(mask, 0, start, batch, 1), 0, 4) }
		if mask.Shape[0] == batch.Scale(2) {
			return c.Map(graph.And, c.less(key, part(sym.Expr{})), c.Map(graph.LessEqual, part(batch), key))
		}
		c.RequireEqual(mask.Shape[0], batch, "%s must have %v lengths, not %v", c.describe(input), batch, mask.Shape[0])
		return c.less(key, part(sym.Expr{}))
	case 2:
		mask = c.insert(mask, 1, 2)
	case 3:
		mask = c.insert(mask, 1)
	default: // a square for the longest sequence
		c.Require(sym.Min(mask.Shape[2].Sub(before).Sub(scores[2]), mask.Shape[3].Sub(scores[3])), "%s is too small", c.describe(input))
		mask = c.Slice(c.Slice(mask, 2, before, scores[2], 1), 3, sym.Expr{}, scores[3], 1)
	}
	return c.less(c.like(mask, 0), mask)
}

// relativePositionBias is T5's. Near distances have a bucket each, and far ones share buckets that
// widen geometrically. The table has the shape [bucket, head], but is stored head by head.
func relativePositionBias(c *call) *graph.Node {
	table := c.ranked(0, 2, 2)
	count, isFixed := table.Shape[0].Const()
	if !isFixed || count < 4 {
		graph.Failf("%s must have a fixed number of buckets, and 4 or more", c.describe(0))
	}
	ahead := c.diagonals(c.checked(graph.Shape{c.scalar(1), c.scalar(2)}))
	distance, first := c.Map(graph.Max, c.Map(graph.Neg, ahead), c.like(ahead, 0)), c.like(ahead, 0)
	if c.flag("is_bidirectional") {
		count /= 2
		distance, first = c.Map(graph.Abs, ahead), c.where(c.less(first, ahead), c.like(ahead, float64(count)), first)
	}
	near := float64(count / 2)
	octaves := c.Map(graph.Log, c.divideBy(c.Cast(c.Map(graph.Max, distance, c.like(distance, near)), tensor.Float32), sym.Const(count/2)))
	far := c.times(c.div(octaves, c.like(octaves, math.Log(float64(c.count("max_distance"))/near))), float64(count)-near)
	bucket := c.add(c.Map(graph.Min, distance, c.like(distance, near)), c.Cast(far, tensor.Int64))
	byHead := c.Reshape(table, graph.Shape{table.Shape[1], table.Shape[0]})
	return c.insert(c.take(byHead, c.add(first, c.clamp(bucket, 0, float64(count-1))), 1), 0)
}
