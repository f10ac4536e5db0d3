package ops

// This file takes apart what ONNX Runtime's optimiser has joined. The compiler fuses it again.

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// embedNorm takes (ids, segments, three tables, scale, shift, mask, positions). Output 1 holds lengths.
func embedNorm(c *call) *graph.Node {
	ids, positions := c.ranked(0, 2, 2), c.optional(8)
	if positions == nil {
		c.Require(c.ranked(3, 2, 2).Shape[0].Sub(ids.Shape[1]), "%v tokens must not exceed the %v positions", ids.Shape[1], c.in(3).Shape[0])
		positions = c.positions(ids.Shape, 1)
	}
	x := c.take(c.ranked(2, 2, 2), ids, 0)
	x = c.add(x, c.Expand(c.take(c.ranked(3, 2, 2), positions, 0), x.Shape))
	if c.optional(1) != nil {
		x = c.add(x, c.Expand(c.take(c.ranked(4, 2, 2), c.in(1), 0), x.Shape))
	}
	c.give(1, c.Splat(graph.Int(tensor.Int32, 0), ids.Shape[:1]))
	if mask := c.optional(7); mask != nil {
		isToken := c.Map(graph.Equal, c.Conform(mask, ids.Shape), c.like(mask, 1))
		c.give(1, c.drop(c.sum(c.Cast(isToken, tensor.Int32), 1), 1))
	}
	c.give(2, x)
	return c.affine(c.normalize(x, true, 1e-12, []int{2}).y, c.in(5), c.in(6))
}

// fusedConv adds input 3 before the activation.
func fusedConv(c *call) *graph.Node {
	y, next := c.addOptional(conv(c), c.optional(3)), c.floatQueue("activation_params")
	if !c.has("activation") {
		return y
	}
	return c.activationNamed(c.text("activation", ""), func(string) any { return next() })(needFloat(y))
}

func fusedGemm(c *call) *graph.Node {
	if !c.has("activation") {
		return gemm(c)
	}
	parameter := func(name string) any { return c.Attributes["activation_"+name] }
	return c.activationNamed(c.text("activation", ""), parameter)(needFloat(gemm(c)))
}

func gemmFastGelu(c *call) *graph.Node {
	return tanhGelu(c, c.addOptional(needFloat(matMul(c)), c.optional(2)))
}

func biasAdd(c *call) *graph.Node { return c.add(c.add(c.in(0), c.in(1)), c.in(2)) }

// splitGelu gates the first half of each row by the second.
func splitGelu(c *call, x *graph.Node) *graph.Node {
	last := c.ranked(0, 1, MaxRank).Rank() - 1
	half := c.quotient(x.Shape[last], sym.Const(2))
	return c.mul(c.Slice(x, last, sym.Expr{}, half, 1), gelu(c, c.Slice(x, last, half, half, 1)))
}

// biasSoftmax flattens both inputs to rows. A row of the bias serves neighbouring rows, or else recurs.
func biasSoftmax(c *call) *graph.Node {
	x := needFloat(c.in(0))
	first := c.axis(x, 1)
	shape := graph.Shape{sym.Product(x.Shape[:first]...), sym.Product(x.Shape[first:]...)}
	bias := c.Reshape(c.in(1), graph.With(shape, 0, c.quotient(c.in(1).Size(), shape[1])))
	repeats := c.quotient(shape[0], bias.Shape[0])
	bias = c.Reindex(bias, shape, func(i []sym.Expr) []sym.Expr {
		if c.requiredInt("is_inner_broadcast") != 0 {
			return graph.With(i, 0, i[0].Div(repeats))
		}
		return graph.With(i, 0, i[0].Mod(bias.Shape[0]))
	})
	if bias = c.Reshape(bias, x.Shape); first == x.Rank()-1 { // as in an attention, which must stay one
		return softmax(c, c.add(x, bias), first)
	}
	return c.Reshape(softmax(c, c.Reshape(c.add(x, bias), shape), 1), x.Shape)
}

func (c *call) toChannelsFirst(x *graph.Node) *graph.Node {
	return c.Transpose(x, slices.Insert(graph.Axes(0, x.Rank()-1), 1, x.Rank()-1))
}

func (c *call) toChannelsLast(x *graph.Node) *graph.Node {
	return c.Transpose(x, append(others([]int{1}, x.Rank()), 1))
}

// channelsLastConv has the channels last in its weights too.
func channelsLastConv(c *call) *graph.Node {
	x, weights := c.toChannelsFirst(c.ranked(0, 3, MaxRank)), c.toChannelsFirst(c.ranked(1, 3, MaxRank))
	return c.toChannelsLast(conv(c.withInputs(x, weights, c.optional(2))))
}

// fusedGroupNorm takes (x, scale, shift, skip, bias). A skip of rank 2 has a value for each channel of each image.
func fusedGroupNorm(c *call) *graph.Node {
	enter, leave := c.toChannelsFirst, c.toChannelsLast
	if c.int("channels_last", 1) == 0 {
		enter = func(x *graph.Node) *graph.Node { return x }
		leave = enter
	}
	x := enter(c.ranked(0, 4, 4))
	if c.optional(3) != nil {
		x = c.add(x, c.Expand(c.trailing(enter(c.ranked(3, 2, 4)), 4), x.Shape))
	}
	if c.optional(4) != nil {
		x = c.add(x, c.perChannel(4, x))
	}
	c.give(1, leave(x))
	y := c.affine(c.normalizeGroups(x, sym.Const(c.count("groups"))), c.perChannel(1, x), c.perChannel(2, x))
	if c.flag("activation") {
		y = swish(1)(c, y)
	}
	return leave(c.Cast(y, x.DType))
}

// mixtureOfExperts takes (x, the router's logits, and three layers' weights and biases). Every expert
// is computed for every token, and only the chosen ones count.
func mixtureOfExperts(c *call) *graph.Node {
	if c.flag("use_sparse_mixer") {
		graph.Failf("use_sparse_mixer is not supported")
	}
	x, logits := needFloat(c.ranked(0, 2, 3)), c.ranked(1, 2, 2)
	layer := func(input *graph.Node, i int) *graph.Node {
		weights := c.Conform(c.ranked(i, 3, 3), graph.With(c.in(i).Shape, 0, logits.Shape[1]))
		y := c.MatMul(input, c.swapLast(weights))
		if c.optional(i+1) == nil {
			return y
		}
		return c.add(y, c.insert(c.ranked(i+1, 2, 2), 1))
	}
	tokens := c.Reshape(x, graph.Shape{logits.Shape[0], x.Shape[x.Rank()-1]})
	var linear *graph.Node
	if c.optional(6) != nil {
		linear = layer(tokens, 6)
	}
	results := layer(c.expertActivation(layer(tokens, 2), linear), 4) // [expert, token, feature]

	best := c.insert(c.Sort(logits, 1, sym.Const(checkCount("k", c.int("k", 1))), true), 1)
	isChosen := c.drop(c.Reduce(graph.Max, c.Map(graph.Equal, best, c.positions(graph.Shape{sym.One, logits.Shape[1], sym.One}, 1)), 2), 2)
	shares := c.where(isChosen, softmax(c, logits, 1), c.like(logits, 0))
	if c.flag("normalize_routing_weights") {
		shares = c.div(shares, c.sum(shares, 1))
	}
	byExpert := func(n *graph.Node) *graph.Node { return c.insert(c.swapLast(n), 2) }
	return c.Reshape(c.sum(c.where(byExpert(isChosen), c.mul(results, byExpert(shares)), c.like(x, 0)), 0), x.Shape)
}

// expertActivation activates gate, and multiplies it by linear if there is one.
func (c *call) expertActivation(gate, linear *graph.Node) *graph.Node {
	kind := c.choice("activation_type", "relu", "gelu", "silu", "swiglu", "identity")
	if fusion := c.int("swiglu_fusion", 0); kind == "swiglu" && linear == nil {
		both, half := gate, c.quotient(gate.Shape[2], sym.Const(2))
		if gate, linear = c.Slice(both, 2, sym.Expr{}, half, 2), c.Slice(both, 2, sym.One, half, 2); fusion == 2 {
			gate, linear = c.Slice(both, 2, sym.Expr{}, half, 1), c.Slice(both, 2, half, half, 1)
		}
	}
	switch kind {
	case "relu":
		gate = relu(c.withInputs(gate))
	case "gelu":
		gate = tanhGelu(c, gate)
	case "silu":
		gate = swish(1)(c, gate)
	case "swiglu":
		if limit := c.float("swiglu_limit", 0); c.has("swiglu_limit") {
			gate, linear = c.Map(graph.Min, gate, c.like(gate, limit)), c.clamp(linear, -limit, limit)
		}
		gate, linear = swish(c.float("activation_alpha", 1))(c, gate), c.plus(linear, c.float("activation_beta", 0))
	}
	if linear == nil {
		return gate
	}
	return c.mul(gate, linear)
}
