package ops

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// heads returns input i as [batch, head, sequence, feature]. It is that already, or else is
// [batch, sequence, head·feature] with the count in an attribute.
func (c *call) heads(i int, attribute string) *graph.Node {
	x := needFloat(c.ranked(i, 3, 4))
	if x.Rank() == 4 {
		return x
	}
	return c.splitHeads(x, sym.Const(c.count(attribute)))
}

// splitHeads turns [batch, sequence, head·feature] into [batch, head, sequence, feature].
func (c *call) splitHeads(x *graph.Node, count sym.Expr) *graph.Node {
	return c.Transpose(c.Reshape(x, graph.Shape{x.Shape[0], x.Shape[1], count, c.quotient(x.Shape[2], count)}), []int{0, 2, 1, 3})
}

// likeFirstInput undoes heads.
func (c *call) likeFirstInput(y *graph.Node) *graph.Node {
	if c.in(0).Rank() == 4 {
		return y
	}
	return c.joinHeads(y)
}

func (c *call) joinHeads(y *graph.Node) *graph.Node {
	return c.Reshape(c.Transpose(y, []int{0, 2, 1, 3}), graph.Shape{y.Shape[0], y.Shape[2], y.Shape[1].Mul(y.Shape[3])})
}

// The inputs of Attention that follow the query, key and value.
const (
	attentionMask = 3 + iota
	pastKey
	pastValue
	keyLengths
)

func attention(c *call) *graph.Node {
	q, k, v := c.heads(0, "q_num_heads"), c.heads(1, "kv_num_heads"), c.heads(2, "kv_num_heads")
	var past sym.Expr
	if c.optional(pastKey) != nil || c.optional(pastValue) != nil {
		past = c.ranked(pastKey, 4, 4).Shape[2]
		k, v = c.Concat(2, c.in(pastKey), k), c.Concat(2, c.ranked(pastValue, 4, 4), v)
	}
	c.give(1, k)
	c.give(2, v)

	scores := c.scaled(c.MatMul(q, c.swapLast(c.shareHeads(k, q.Shape[1]))), q.Shape[3])
	capped, bias := c.capped(scores), c.attentionBias(scores, past)
	biased := c.addOptional(capped, bias)
	weights := softmax(c, biased, 3)
	y := c.MatMul(c.Cast(weights, v.DType), c.shareHeads(v, q.Shape[1]))

	if c.optional(attentionMask) != nil || c.optional(keyLengths) != nil || c.hasWindow() {
		// A query that may see no key gives zeros, where softmax gives NaN.
		blind := c.Map(graph.Equal, c.Reduce(graph.Max, bias, bias.Rank()-1), c.like(bias, math.Inf(-1)))
		weights, y = c.where(blind, c.like(weights, 0), weights), c.where(blind, c.like(y, 0), y)
	}
	stages := []*graph.Node{scores, capped, biased, weights}
	stage := c.int("qk_matmul_output_mode", 0)
	if stage < 0 || stage >= int64(len(stages)) {
		graph.Failf("qk_matmul_output_mode must be from 0 to 3, not %d", stage)
	}
	c.give(3, stages[stage])
	return c.likeFirstInput(c.Cast(y, q.DType))
}

// scaled multiplies by the attribute "scale". To ONNX Runtime's own operators, 0 means the default.
func (c *call) scaled(scores *graph.Node, features sym.Expr) *graph.Node {
	if scale := c.float("scale", 0); scale != 0 || (c.has("scale") && c.Operator == "Attention") {
		return c.times(scores, scale)
	} else if n, ok := features.Const(); ok {
		return c.times(scores, 1/math.Sqrt(float64(n)))
	}
	return c.mul(scores, c.Cast(c.Map(graph.Rsqrt, c.Cast(c.Iota(nil, features), graph.Arithmetic(scores.DType))), scores.DType))
}

func (c *call) capped(scores *graph.Node) *graph.Node {
	if limit := c.float("softcap", 0); limit > 0 {
		return c.times(c.Map(graph.Tanh, c.times(scores, 1/limit)), limit)
	}
	return scores
}

// unless returns a bias for scores, which is 0 where a key is seen and hidden elsewhere.
func (c *call) unless(seen, scores *graph.Node, hidden float64) *graph.Node {
	return c.where(seen, c.like(scores, 0), c.like(scores, hidden))
}

// shareHeads repeats each key or value head for its group of query heads.
func (c *call) shareHeads(x *graph.Node, heads sym.Expr) *graph.Node {
	group := c.quotient(heads, x.Shape[1])
	return c.Reindex(x, graph.With(x.Shape, 1, heads), func(i []sym.Expr) []sym.Expr { return graph.With(i, 1, i[1].Div(group)) })
}

func (c *call) hasWindow() bool {
	return c.int("left_window_size", -1) >= 0 || c.int("right_window_size", -1) >= 0
}

// attentionBias returns what is added to the scores, or nil: -∞ wherever a key is hidden.
func (c *call) attentionBias(scores *graph.Node, past sym.Expr) (bias *graph.Node) {
	allow := func(seen *graph.Node) { bias = c.addOptional(c.unless(seen, scores, math.Inf(-1)), bias) }
	if c.optional(attentionMask) != nil {
		if mask := c.paddedMask(scores); mask.DType == tensor.Bool {
			allow(mask)
		} else {
			bias = mask
		}
	}
	// ahead is how far each key lies after each query.
	ahead := c.settle(c.sub(c.diagonals(scores.Shape[2:]), c.Iota(nil, past)))
	if c.optional(keyLengths) != nil {
		lengths := c.along(c.Conform(c.in(keyLengths), scores.Shape[:1]), 0, 4)
		allow(c.less(c.positions(scores.Shape, 3), lengths))
		if c.optional(pastKey) == nil {
			ahead = c.sub(ahead, c.sub(lengths, c.Iota(nil, scores.Shape[2])))
		}
	}
	if c.flag("is_causal") {
		allow(c.Map(graph.LessEqual, ahead, c.like(ahead, 0)))
	}
	if size := c.int("left_window_size", -1); size >= 0 {
		allow(c.Map(graph.LessEqual, c.like(ahead, -float64(size)), ahead))
	}
	if size := c.int("right_window_size", -1); size >= 0 {
		allow(c.Map(graph.LessEqual, ahead, c.like(ahead, float64(size))))
	}
	return bias
}

// paddedMask returns the mask, with any keys that it is too short for hidden.
func (c *call) paddedMask(scores *graph.Node) *graph.Node {
	mask := c.ranked(attentionMask, 1, 4)
	if mask.DType != tensor.Bool {
		mask = c.Cast(mask, scores.DType)
	}
	last, keys := mask.Rank()-1, scores.Shape[3]
	if c.Opset >= 24 || mask.Shape[last] != sym.One {
		c.Require(keys.Sub(mask.Shape[last]), "the mask %v must not be longer than the %v keys", mask.Shape, keys)
		mask = c.Padded(mask, graph.With(mask.Shape, last, keys), graph.Max.Identity(mask.DType), func(i []sym.Expr) []sym.Expr { return i })
	}
	c.Expand(mask, scores.Shape) // only for its check that the sizes agree
	return mask
}
