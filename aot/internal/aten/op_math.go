package aten

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func identity(c *call) *graph.Node { return c.operand("self") }

// unary defines an operator that is ONNX's.
func unary(onnx string) operator {
	return formula(func(c *call, x *graph.Node) *graph.Node { return c.op(onnx, x) })
}

// formula defines an operator on one tensor.
func formula(f func(c *call, x *graph.Node) *graph.Node) operator {
	return operator{func(c *call) *graph.Node { return f(c, c.operand("self")) }, "self"}
}

// rounding leaves integers as they are.
func rounding(f func(c *call, x *graph.Node) *graph.Node) operator {
	return formula(func(c *call, x *graph.Node) *graph.Node {
		if !x.DType.IsFloat() {
			x = c.self() // Python's own functions make an integer of a float.
		}
		if !x.DType.IsFloat() {
			return x
		}
		return f(c, x)
	})
}

func (c *call) floor(x *graph.Node) *graph.Node { return c.op("Floor", x) }
func (c *call) ceil(x *graph.Node) *graph.Node  { return c.op("Ceil", x) }
func (c *call) round(x *graph.Node) *graph.Node { return c.op("Round", x) }

func (c *call) trunc(x *graph.Node) *graph.Node {
	return c.where(c.less(x, c.like(x, 0)), c.ceil(x), c.floor(x))
}

func logarithm(base float64) operator {
	return formula(func(c *call, x *graph.Node) *graph.Node { return c.mul(c.op("Log", x), c.like(x, 1/math.Log(base))) })
}

// floatTest defines a predicate whose answer for every integer is given.
func floatTest(ofIntegers int64, f func(c *call, x *graph.Node) *graph.Node) operator {
	return operator{func(c *call) *graph.Node {
		if !c.self().DType.IsFloat() {
			return c.Splat(graph.Int(tensor.Bool, ofIntegers), c.self().Shape)
		}
		return f(c, c.self())
	}, "self"}
}

func (c *call) isNaN(x *graph.Node) *graph.Node { return c.op("IsNaN", x) }
func (c *call) isInf(x *graph.Node) *graph.Node { return c.op("IsInf", x) }

func (c *call) isFinite(x *graph.Node) *graph.Node {
	return c.less(c.op("Abs", x), c.like(x, math.Inf(1)))
}

var largestFloats = map[tensor.DType]float64{tensor.Float16: 65504, tensor.BFloat16: 0x1.fep127, tensor.Float32: math.MaxFloat32, tensor.Float64: math.MaxFloat64}

func nanToNum(c *call) *graph.Node {
	x := c.operand("self")
	if !x.DType.IsFloat() {
		return x
	}
	y := c.where(c.isNaN(x), c.operand("nan"), x)
	for i, name := range []string{"posinf", "neginf"} {
		sign := float64(1 - 2*i)
		replacement := c.like(x, sign*largestFloats[x.DType])
		if c.has(name) {
			replacement = c.operand(name)
		}
		y = c.where(c.op("Equal", x, c.like(x, sign*math.Inf(1))), replacement, y)
	}
	return y
}

// binary defines an operator that is ONNX's, once its operands have the result's type.
func binary(onnx string) operator {
	return ofTwo(func(c *call, x, y *graph.Node) *graph.Node { return c.op(onnx, x, y) })
}

// ofTwo is formula for two tensors.
func ofTwo(f func(c *call, x, y *graph.Node) *graph.Node) operator {
	return operator{func(c *call) *graph.Node { return f(c, c.operand("self"), c.operand("other")) }, "self other"}
}

// logical is binary for operands that are first tested for zero.
func logical(onnx string) operator {
	return operator{func(c *call) *graph.Node { return c.op(onnx, c.as("self", tensor.Bool), c.as("other", tensor.Bool)) }, "self other"}
}

func add(c *call) *graph.Node {
	if c.dtype == tensor.Bool {
		return c.op("Or", c.operand("self"), c.op("And", c.operand("other"), c.operand("alpha")))
	}
	return c.add(c.operand("self"), c.scaled(c.operand("other"), "alpha"))
}

func sub(c *call) *graph.Node { return c.sub(c.operand("self"), c.scaled(c.operand("other"), "alpha")) }
func rsub(c *call) *graph.Node {
	return c.sub(c.operand("other"), c.scaled(c.operand("self"), "alpha"))
}

func div(c *call) *graph.Node {
	x, y := c.operand("self"), c.operand("other")
	switch {
	case !c.has("rounding_mode"):
		return c.div(x, y)
	case choice(c, "rounding_mode", map[string]bool{"floor": true, "trunc": false}):
		return floorDivide(c)
	case x.DType.IsFloat():
		return c.trunc(c.div(x, y))
	}
	return c.div(x, y)
}

// floorDivide takes the remainder away first, since a rounded quotient may be a whole number too high.
func floorDivide(c *call) *graph.Node {
	x, y := c.operand("self"), c.operand("other")
	if a, b, ok := c.sizeAndDivisor(x, y); ok {
		return c.integer(a.Div(b))
	}
	quotient := c.div(c.sub(x, c.op("Mod", x, y)), y)
	if !x.DType.IsFloat() {
		return quotient
	}
	return c.where(c.isZero(y), c.div(x, y), c.round(quotient))
}

func remainder(c *call) *graph.Node {
	x, y := c.operand("self"), c.operand("other")
	if a, b, ok := c.sizeAndDivisor(x, y); ok {
		return c.integer(a.Mod(b))
	}
	return c.op("Mod", x, y)
}

// sizeAndDivisor returns the formulas of two integers of rank 0, if the second is sure to be positive.
func (c *call) sizeAndDivisor(x, y *graph.Node) (a, b sym.Expr, ok bool) {
	if x.DType != tensor.Int64 || x.Rank()+y.Rank() > 0 {
		return a, b, false
	}
	a, knowsA := c.Formula(x)
	b, knowsB := c.Formula(y)
	return a, b, knowsA && knowsB && isSize(a) && isSize(b) && b.Offset(-1).NonNegative()
}

func fmod(c *call) *graph.Node {
	return c.onnx("Mod", with{"fmod": true}, c.operand("self"), c.operand("other"))
}

func pow(c *call) *graph.Node { return c.op("Pow", c.operand("self"), c.operand("exponent")) }

// hasSign reports whether x is negative or -0.
func (c *call) hasSign(x *graph.Node) *graph.Node {
	return c.less(c.op("Min", x, c.op("Reciprocal", x)), c.like(x, 0))
}

func (c *call) copySign(x, sign *graph.Node) *graph.Node {
	return c.where(c.hasSign(sign), c.op("Neg", c.op("Abs", x)), c.op("Abs", x))
}

// hypot squares only a ratio, which cannot overflow.
func (c *call) hypot(x, y *graph.Node) *graph.Node {
	long, short := c.op("Max", c.op("Abs", x), c.op("Abs", y)), c.op("Min", c.op("Abs", x), c.op("Abs", y))
	ratio := c.where(c.op("Equal", long, short), c.like(x, 1), c.div(short, long))
	return c.mul(long, c.op("Sqrt", c.add(c.like(x, 1), c.mul(ratio, ratio))))
}

func (c *call) xLogY(x, y *graph.Node) *graph.Node {
	return c.where(c.op("And", c.isZero(x), c.op("Not", c.isNaN(y))), c.like(x, 0), c.mul(x, c.op("Log", y)))
}

func (c *call) sinc(x *graph.Node) *graph.Node {
	turned := c.mul(x, c.like(x, math.Pi))
	return c.where(c.isZero(x), c.like(x, 1), c.div(c.op("Sin", turned), turned))
}

func (c *call) atan2(y, x *graph.Node) *graph.Node {
	rise, run := c.op("Abs", y), c.op("Abs", x)
	slope := c.where(c.op("Equal", rise, run), c.op("Sign", rise), c.div(rise, run))
	angle := c.where(c.hasSign(x), c.sub(c.like(x, math.Pi), c.op("Atan", slope)), c.op("Atan", slope))
	return c.where(c.hasSign(y), c.op("Neg", angle), angle)
}

// shift multiplies or divides by a power of two, which also serves signed integers.
func shift(left bool) operator {
	return operator{func(c *call) *graph.Node {
		x, count := c.operand("self"), c.operand("other")
		power := c.op("Pow", c.Number(tensor.Int64, 2), c.Cast(count, tensor.Int64))
		wide := c.Cast(x, tensor.Int64)
		if left {
			return c.mul(wide, power)
		}
		power = c.where(c.less(c.like(power, 0), power), power, c.like(power, 1<<62))
		return c.div(c.sub(wide, c.op("Mod", wide, power)), power)
	}, "self other"}
}

func comparison(onnx string) operator {
	return operator{func(c *call) *graph.Node { return c.compare(onnx) }, "self other"}
}

func notEqual(c *call) *graph.Node { return c.op("Not", c.compare("Equal")) }

func (c *call) compare(onnx string) *graph.Node {
	dtype := c.promoted("self", "other")
	return c.op(onnx, c.rounded("self", dtype), c.rounded("other", dtype))
}

// promoted returns the type in which PyTorch compares two arguments. Floats outrank integers, and those
// bools. Within a kind, a tensor with axes outranks one without, and that a number.
func (c *call) promoted(first, second string) tensor.DType {
	standing := func(name string) (kind, weight int) {
		x := c.tensor(name)
		if c.isTensor(name) {
			weight = 1 + min(x.Rank(), 1)
		}
		switch {
		case x.DType.IsFloat():
			return 2, weight
		case x.DType == tensor.Bool:
			return 0, weight
		}
		return 1, weight
	}
	xKind, xWeight := standing(first)
	yKind, yWeight := standing(second)
	x, y := c.tensor(first).DType, c.tensor(second).DType
	if yKind > xKind || (yKind == xKind && yWeight > xWeight) {
		x, y, xKind, yKind, xWeight, yWeight = y, x, yKind, xKind, yWeight, xWeight
	}
	switch {
	case xKind > yKind && x.IsFloat() && xWeight == 0 && yWeight > 0:
		return tensor.Float32 // the default type
	case xKind > yKind || xWeight > yWeight || x == y:
		return x
	case !x.IsFloat():
		return tensor.Int64
	case x == tensor.Float64 || y == tensor.Float64:
		return tensor.Float64
	}
	return tensor.Float32
}

func where(c *call) *graph.Node {
	if !c.has("self") {
		return nonzeroTuple(c)
	}
	condition, x, y := c.as("condition", tensor.Bool), c.operand("self"), c.operand("other")
	if scores := c.guardedScores(condition, x, y); scores != nil {
		return c.safeSoftmax(scores, -1)
	}
	return c.where(condition, x, y)
}

func maskedFill(c *call) *graph.Node {
	return c.where(c.as("mask", tensor.Bool), c.operand("value"), c.operand("self"))
}

// clamped defines an operator whose limits have the given names.
func clamped(least, most string) definition {
	return func(c *call) *graph.Node {
		x := c.operand("self")
		if c.has(least) {
			x = c.op("Max", x, c.operand(least))
		}
		if c.has(most) {
			x = c.op("Min", x, c.operand(most))
		}
		return x
	}
}

func logAddExp(c *call) *graph.Node {
	x, y := c.operand("self"), c.operand("other")
	gap := c.where(c.op("Equal", x, y), c.like(x, 0), c.op("Abs", c.sub(x, y))) // also of equal infinities
	return c.add(c.op("Max", x, y), c.op("Log1p", c.op("Exp", c.op("Neg", gap))))
}

func logit(c *call) *graph.Node {
	x := c.operand("self")
	if c.has("eps") {
		x = c.op("Clip", x, c.operand("eps"), c.like(x, 1-c.float("eps")))
	}
	return c.op("Log", c.div(x, c.sub(c.like(x, 1), x)))
}

func lerp(c *call) *graph.Node {
	return c.add(c.operand("self"), c.mul(c.operand("weight"), c.sub(c.operand("end"), c.operand("self"))))
}

// addCombined adds a multiple of two tensors' product or quotient.
func addCombined(onnx string) operator {
	return operator{func(c *call) *graph.Node {
		return c.add(c.operand("self"), c.scaled(c.op(onnx, c.operand("tensor1"), c.operand("tensor2")), "value"))
	}, "self tensor1 tensor2 value=1"}
}
