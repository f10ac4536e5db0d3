package ops

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// activation defines an operator on one tensor of floats.
func activation(f func(c *call, x *graph.Node) *graph.Node) definition {
	return func(c *call) *graph.Node { return f(c, needFloat(c.in(0))) }
}

// biased is activation after an optional second input is added.
func biased(f func(c *call, x *graph.Node) *graph.Node) definition {
	return func(c *call) *graph.Node { return f(c, c.addOptional(needFloat(c.in(0)), c.optional(1))) }
}

// glu multiplies the second input by an activation of the first.
func glu(f func(c *call, x *graph.Node) *graph.Node) definition {
	return func(c *call) *graph.Node { return c.mul(f(c, needFloat(c.in(0))), c.Conform(c.in(1), c.in(0).Shape)) }
}

func relu(c *call) *graph.Node { return c.Map(graph.Max, c.in(0), c.like(c.in(0), 0)) }

// ifNegative is y where x is below zero, and x elsewhere.
func (c *call) ifNegative(x, y *graph.Node) *graph.Node {
	return c.where(c.less(x, c.like(x, 0)), y, x)
}

func leakyRelu(c *call, x *graph.Node) *graph.Node {
	return c.ifNegative(x, c.times(x, c.float("alpha", 0.01)))
}

func pRelu(c *call) *graph.Node {
	x, slope := c.in(0), c.in(1)
	if c.Opset < 7 && slope.Rank() == 1 && x.Rank() > 1 {
		slope = c.along(slope, 1, x.Rank())
	}
	return c.ifNegative(x, c.mul(x, c.Expand(slope, x.Shape)))
}

func elu(c *call, x *graph.Node) *graph.Node {
	return c.ifNegative(x, c.times(c.Map(graph.Expm1, x), c.float("alpha", 1)))
}

func selu(c *call, x *graph.Node) *graph.Node {
	alpha, gamma := c.float("alpha", 1.67326319217681884765625), c.float("gamma", 1.05070102214813232421875)
	return c.times(c.ifNegative(x, c.times(c.Map(graph.Expm1, x), alpha)), gamma)
}

func celu(c *call, x *graph.Node) *graph.Node {
	alpha := c.float("alpha", 1)
	return c.ifNegative(x, c.times(c.Map(graph.Expm1, c.times(x, 1/alpha)), alpha))
}

func thresholdedRelu(c *call, x *graph.Node) *graph.Node {
	return c.where(c.less(c.like(x, c.float("alpha", 1)), x), x, c.like(x, 0))
}

func shrink(c *call) *graph.Node {
	x, bias, limit := c.in(0), c.float("bias", 0), c.float("lambd", 0.5)
	if !x.DType.IsFloat() {
		x = c.Cast(x, tensor.Float64)
	}
	y := c.where(c.less(x, c.like(x, -limit)), c.plus(x, bias), c.where(c.less(c.like(x, limit), x), c.plus(x, -bias), c.like(x, 0)))
	return c.Cast(y, c.in(0).DType)
}

func hardSigmoid(c *call, x *graph.Node) *graph.Node {
	return c.clamp(c.plus(c.times(x, c.float("alpha", 0.2)), c.float("beta", 0.5)), 0, 1)
}

func hardSwish(c *call, x *graph.Node) *graph.Node {
	return c.mul(x, c.clamp(c.plus(c.times(x, 1.0/6), 0.5), 0, 1))
}

// softplus is log(1 + exp(x)) in a form that does not overflow.
func softplus(c *call, x *graph.Node) *graph.Node {
	tail := c.Map(graph.Log1p, c.Map(graph.Exp, c.Map(graph.Neg, c.Map(graph.Abs, x))))
	return c.add(c.Map(graph.Max, x, c.like(x, 0)), tail)
}

func softsign(c *call, x *graph.Node) *graph.Node { return c.div(x, c.plus(c.Map(graph.Abs, x), 1)) }
func mish(c *call, x *graph.Node) *graph.Node     { return c.mul(x, c.Map(graph.Tanh, softplus(c, x))) }

func swish(alpha float64) func(c *call, x *graph.Node) *graph.Node {
	return func(c *call, x *graph.Node) *graph.Node {
		return c.mul(x, c.Map(graph.Sigmoid, c.times(x, c.float("alpha", alpha))))
	}
}

func gelu(c *call, x *graph.Node) *graph.Node {
	if c.choice("approximate", "none", "tanh") == "tanh" {
		return tanhGelu(c, x)
	}
	return c.mul(c.times(x, 0.5), c.plus(c.Map(graph.Erf, c.times(x, 1/math.Sqrt2)), 1))
}

func tanhGelu(c *call, x *graph.Node) *graph.Node {
	k := math.Sqrt(2 / math.Pi)
	inner := c.mul(x, c.plus(c.times(c.mul(x, x), 0.044715*k), k))
	return c.mul(c.times(x, 0.5), c.plus(c.Map(graph.Tanh, inner), 1))
}
