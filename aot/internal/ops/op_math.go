package ops

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

func unary(fn graph.Fn) definition {
	return func(c *call) *graph.Node { return c.Map(fn, c.in(0)) }
}

// operands returns the two inputs. Before opset 7, an attribute said where the second lines up.
func (c *call) operands() (x, y *graph.Node) {
	x, y = c.in(0), c.in(1)
	if c.has("axis") && c.flag("broadcast") {
		y = c.insert(y, graph.Axes(y.Rank(), x.Rank()-c.axis(x, 0))...)
	}
	return x, y
}

func arithmetic(fn graph.Fn) definition {
	return func(c *call) *graph.Node {
		x, y := c.operands()
		if (fn == graph.Mul || fn == graph.Div) && !x.IsConstant() {
			y = c.literal(y)
		}
		if fn == graph.Div {
			c.checkDivisor(x, y)
		}
		return c.Map(fn, x, y)
	}
}

// checkDivisor refuses a division of constant integers by 0, which no run would get to report.
func (c *call) checkDivisor(x, y *graph.Node) {
	if !isInteger(y.DType) || !x.IsConstant() || !y.IsConstant() || x.Size().IsZero() {
		return
	}
	divisors, err := c.symbolic.peek(y)
	for i := 0; err == nil && i < divisors.Len(); i++ {
		if divisors.Int(i) == 0 {
			graph.Failf(graph.DivisionByZero)
		}
	}
}

// swapped makes > of <.
func swapped(fn graph.Fn) definition {
	return func(c *call) *graph.Node {
		x, y := c.operands()
		return c.Map(fn, y, x)
	}
}

func folded(fn graph.Fn) definition {
	return func(c *call) *graph.Node {
		result := c.in(0)
		for _, x := range c.all()[1:] {
			result = c.Map(fn, result, x)
		}
		return result
	}
}

func meanOfInputs(c *call) *graph.Node {
	total := folded(graph.Add)(c)
	return c.div(total, c.like(total, float64(len(c.Inputs))))
}

func reciprocal(c *call) *graph.Node { return c.reciprocal(c.in(0)) }

func sign(c *call) *graph.Node {
	x := c.in(0)
	zero := c.like(x, 0)
	return c.where(c.less(zero, x), c.like(x, 1), c.where(c.less(x, zero), c.Splat(graph.Int(x.DType, -1), nil), x))
}

func pow(c *call) *graph.Node {
	x, y := c.operands()
	if splat, ok := y.Op.(graph.Splat); ok && slices.Contains([]float64{1, 2, 3}, splat.Value.Float()) {
		power := x
		for range splat.Value.Int() - 1 {
			power = c.mul(power, x)
		}
		return c.Expand(power, c.BroadcastShape(x.Shape, y.Shape))
	}
	in := func(t tensor.DType) *graph.Node { return c.Cast(c.Map(graph.Pow, c.Cast(x, t), c.Cast(y, t)), x.DType) }
	switch {
	case x.DType == y.DType:
		return in(x.DType)
	case x.DType.IsFloat() && y.DType == tensor.Float64:
		return in(y.DType)
	case x.DType.IsFloat() && y.DType.IsFloat():
		return in(graph.Arithmetic(x.DType))
	case x.DType.IsFloat():
		return c.withSignOfPower(in(graph.Arithmetic(x.DType)), x, y)
	case y.DType.IsFloat():
		// A float power that is a hair short would truncate to the integer below.
		isInt64 := c.Map(graph.And, c.Map(graph.Equal, c.Map(graph.Floor, y), y), c.less(c.Map(graph.Abs, y), c.like(y, 1<<63)))
		return c.where(isInt64, in(tensor.Int64), in(tensor.Float64))
	case y.DType == tensor.Uint64:
		return in(y.DType)
	}
	return in(tensor.Int64)
}

// withSignOfPower mends a power of x that was computed with the integer n as a float, which makes
// a large odd number even.
func (c *call) withSignOfPower(power, x, n *graph.Node) *graph.Node {
	if splat, ok := n.Op.(graph.Splat); n.DType.Size() <= 2 || (ok && math.Abs(splat.Value.Float()) <= 1<<24) {
		return power
	}
	odd := c.Cast(c.Map(graph.And, n, c.like(n, 1)), tensor.Bool)
	negative := c.less(c.Map(graph.Min, x, c.reciprocal(x)), c.like(x, 0)) // as -0 is
	return c.where(c.Map(graph.And, odd, negative), c.Map(graph.Neg, c.Map(graph.Abs, power)), power)
}

func mod(c *call) *graph.Node {
	c.checkDivisor(c.in(0), c.in(1))
	if c.flag("fmod") {
		return c.Map(graph.Rem, c.in(0), c.in(1))
	}
	return c.floorMod(c.in(0), c.in(1))
}

// floorMod returns the remainder that has the sign of y.
func (c *call) floorMod(x, y *graph.Node) *graph.Node {
	rest, zero := c.Map(graph.Rem, x, y), c.like(x, 0)
	if x.DType.IsUnsigned() {
		return rest
	}
	opposite := c.Map(graph.Or,
		c.Map(graph.And, c.less(rest, zero), c.less(zero, y)),
		c.Map(graph.And, c.less(zero, rest), c.less(y, zero)))
	return c.where(opposite, c.add(rest, y), rest)
}

func bitShift(c *call) *graph.Node {
	if c.choice("direction", "LEFT", "RIGHT") == "LEFT" {
		return c.Map(graph.Shl, c.in(0), c.in(1))
	}
	return c.Map(graph.Shr, c.in(0), c.in(1))
}

func isInf(c *call) *graph.Node {
	x := needFloat(c.in(0))
	switch negative, positive := c.int("detect_negative", 1) != 0, c.int("detect_positive", 1) != 0; {
	case negative && positive:
		x = c.Map(graph.Abs, x)
	case negative:
		x = c.Map(graph.Neg, x)
	case !positive:
		return c.Splat(graph.Int(tensor.Bool, 0), x.Shape)
	}
	return c.Map(graph.Equal, x, c.like(x, math.Inf(1)))
}

func clip(c *call) *graph.Node {
	x := c.in(0)
	limit := func(fn graph.Fn, input int, attribute string) {
		if c.optional(input) != nil {
			x = c.Map(fn, x, c.single(input))
		} else if c.has(attribute) {
			x = c.Map(fn, x, c.like(x, c.float(attribute, 0)))
		}
	}
	limit(graph.Max, 1, "min")
	limit(graph.Min, 2, "max")
	return x
}

func where(c *call) *graph.Node    { return c.where(c.in(0), c.literal(c.in(1)), c.literal(c.in(2))) }
func cast(c *call) *graph.Node     { return c.convert(c.in(0), must(ElementType(c.requiredInt("to")))) }
func castLike(c *call) *graph.Node { return c.convert(c.in(0), c.in(1).DType) }
func identity(c *call) *graph.Node { return c.in(0) }

func bitCast(c *call) *graph.Node {
	x, to := c.in(0), must(ElementType(c.requiredInt("to")))
	if x.DType == to || (x.DType.Size() == to.Size() && !x.DType.IsFloat() && !to.IsFloat()) {
		return c.Cast(x, to)
	}
	return c.Node(graph.Map{Fn: graph.Bitcast}, to, x.Shape, x)
}

func dropout(c *call) *graph.Node {
	if c.optional(2) != nil && !c.scalar(2).IsZero() && (c.optional(1) == nil || !slices.Equal(c.floats(1), []float64{0})) {
		failTraining()
	}
	c.give(1, c.Splat(graph.Int(tensor.Bool, 1), c.in(0).Shape))
	return c.in(0)
}

func failTraining() {
	graph.Failf("training mode is not supported; call model.eval() before exporting")
}
