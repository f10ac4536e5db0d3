package ops

import (
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// linearAttention takes (query, key, value, state, decay, beta). Each head's state is a float32 matrix
// [key feature, value feature], which a token decays, adds an outer product to, and then queries.
func linearAttention(c *call) *graph.Node {
	const pastState, decays, rates = 3, 4, 5
	rule, x := c.choice("update_rule", "gated_delta", "linear", "gated", "delta"), needFloat(c.ranked(0, 3, 3))
	if strings.Contains(rule, "gated") != (c.optional(decays) != nil) || strings.Contains(rule, "delta") != (c.optional(rates) != nil) {
		graph.Failf("the update_rule %q does not go with the inputs: a gated one takes a decay, and a delta one a beta", rule)
	}
	queryHeads, keyHeads := sym.Const(c.count("q_num_heads")), sym.Const(c.count("kv_num_heads"))
	heads, outputHeads := keyHeads, sym.Max(queryHeads, keyHeads)
	if c.int("v_num_heads", 0) != 0 {
		c.RequireEqual(queryHeads, keyHeads, "with v_num_heads, q_num_heads must equal kv_num_heads")
		heads = sym.Const(c.count("v_num_heads"))
		outputHeads = heads
	}
	// tokens returns an input that has so many heads as [time, batch, head, feature, 1].
	tokens := func(i int, own, wanted sym.Expr) *graph.Node {
		t := c.Conform(c.ranked(i, 3, 3), graph.With(x.Shape, 2, c.in(i).Shape[2]))
		return c.Cast(c.insert(c.Transpose(c.shareHeads(c.splitHeads(t, own), wanted), []int{2, 0, 1, 3}), 4), tensor.Float32)
	}
	q, k, v := tokens(0, queryHeads, outputHeads), tokens(1, keyHeads, heads), c.swapLast(tokens(2, heads, heads))
	shape, stateType := graph.Shape{x.Shape[0], heads, q.Shape[3], v.Shape[4]}, x.DType
	k = c.Conform(k, graph.With(k.Shape, 3, shape[2]))
	initial := c.Splat(graph.Float(tensor.Float32, 0), shape)
	if past := c.optional(pastState); past != nil {
		initial, stateType = c.Cast(c.Conform(past, shape), tensor.Float32), past.DType
	}
	var decay, rate *graph.Node
	if c.optional(decays) != nil {
		decay = c.Expand(tokens(decays, heads, heads), k.Shape)
	}
	if c.optional(rates) != nil {
		rate = c.Expand(tokens(rates, c.ranked(rates, 3, 3).Shape[2], heads), v.Shape)
	}
	final, stacks := c.repeat(x.Shape[1], []*graph.Node{initial}, func(at func(*graph.Node) *graph.Node, carried []*graph.Node) (_, rows []*graph.Node) {
		state, update := carried[0], at(v)
		if decay != nil {
			state = c.mul(state, c.Map(graph.Exp, at(decay)))
		}
		if rate != nil {
			update = c.mul(at(rate), c.sub(update, c.sum(c.mul(state, at(k)), 2)))
		}
		state = c.add(state, c.mul(at(k), update))
		answer := c.scaled(c.sum(c.mul(c.shareHeads(state, outputHeads), at(q)), 2), shape[2])
		if rows = append(rows, c.Cast(c.drop(answer, 2), x.DType)); c.wants(2) {
			rows = append(rows, c.Cast(state, stateType))
		}
		return []*graph.Node{state}, rows
	})
	if c.give(1, c.Cast(final[0], stateType)); c.wants(2) {
		c.give(2, c.Transpose(stacks[1], []int{1, 0, 2, 3, 4}))
	}
	return c.joinHeads(c.Transpose(stacks[0], []int{1, 2, 0, 3}))
}

// causalConv takes (x, weights, bias, the samples before x). Each channel has a kernel of its own.
func causalConv(c *call) *graph.Node {
	if c.int("ndim", 1) != 1 {
		graph.Failf("ndim must be 1")
	}
	x, dilation := needFloat(c.ranked(0, 3, 3)), checkCount("dilation", c.int("dilation", 1))
	taps := c.ranked(1, 3, 3).Shape[2]
	c.Require(taps.Offset(-1), "the kernel must not be empty")
	history := c.checked(graph.With(x.Shape, 2, taps.Offset(-1).Scale(dilation)))
	past := c.Splat(graph.Int(x.DType, 0), history)
	if c.optional(3) != nil {
		past = c.Conform(c.in(3), history)
	}
	whole := c.Concat(2, past, x)
	c.give(1, c.Slice(whole, 2, x.Shape[2], history[2], 1))

	windows := c.Reindex(whole, append(x.Shape[:3:3], taps), func(i []sym.Expr) []sym.Expr {
		return graph.With(i[:3], 2, i[2].Add(i[3].Scale(dilation)))
	})
	y := c.drop(c.sum(c.mul(windows, c.Conform(c.in(1), graph.Shape{x.Shape[1], sym.One, taps})), 3), 3)
	if c.optional(2) != nil {
		y = c.add(y, c.perChannel(2, y))
	}
	if c.choice("activation", "none", "silu", "swish") == "none" {
		return y
	}
	return swish(1)(c, y)
}
