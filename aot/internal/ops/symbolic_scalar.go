package ops

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// exactly returns a scalar as a fraction, unless that needs large terms.
func exactly(v graph.Scalar) (ratio, bool) {
	const finest = 1 << 10
	if !v.DType.IsFloat() {
		return whole(sym.Const(v.Int())), v.Int() >= 0 || v.DType != tensor.Uint64
	}
	scaled := v.Float() * finest
	if scaled != math.Trunc(scaled) || math.Abs(scaled) > MaxElements {
		return ratio{}, false
	}
	return over(sym.Const(int64(scaled)), sym.Const(finest)), true
}

var significandBits = map[tensor.DType]int{tensor.Float8E4M3: 4, tensor.BFloat16: 8, tensor.Float16: 11, tensor.Float32: 24, tensor.Float64: 53}

// holds reports whether a value of type t stands for r without wrapping. For a float, the
// numerator must be exact; the quotient is then near enough that it rounds to the same integers.
func holds(t tensor.DType, r ratio) bool {
	lo, hi := r.num.Bounds()
	switch {
	case t.IsFloat():
		return magnitude(r.num) <= math.Ldexp(1, significandBits[t])
	case t == tensor.Uint64:
		return lo >= 0
	case t == tensor.Bool:
		return true
	}
	return lo >= graph.Max.Identity(t).Int() && hi <= graph.Min.Identity(t).Int()
}

// isExact reports whether a float holds r without rounding, so that arithmetic may go on from it.
func isExact(r ratio) bool {
	den, ok := r.den.Const()
	return ok && den&(den-1) == 0 && den <= 1<<16
}

// applyFn is graph.Map on formulas. A bool is 0 or 1.
func applyFn(fn graph.Fn, result tensor.DType, operands []ratio) (ratio, bool) {
	x, y := operands[0], operands[len(operands)-1]
	switch condition, decided := x.num.Const(); {
	case fn == graph.Select && decided && condition != 0:
		return operands[1], true
	case fn == graph.Select && decided:
		return y, true
	case fn == graph.Min && x.den == y.den:
		return ratio{sym.Min(x.num, y.num), x.den}, true
	case fn == graph.Max && x.den == y.den:
		return ratio{sym.Max(x.num, y.num), x.den}, true
	case fn == graph.Cast && isInteger(result):
		return whole(x.truncate()), true
	}

	if slices.ContainsFunc(operands, func(r ratio) bool { return magnitude(r.num) > MaxElements }) {
		return ratio{}, false
	}
	switch {
	case fn == graph.Floor:
		return whole(x.floor()), true
	case fn == graph.Ceil:
		return whole(x.ceil()), true
	case fn == graph.Round && holds(result, ratio{x.num.Scale(2), x.den}): // a half takes one more bit
		return whole(x.round()), true
	case slices.ContainsFunc(operands, func(r ratio) bool { return !isExact(r) }):
		return ratio{}, false
	case result == tensor.Bool:
		return applyLogic(fn, x, y)
	}
	return applyArithmetic(fn, result, operands)
}

func applyArithmetic(fn graph.Fn, result tensor.DType, operands []ratio) (ratio, bool) {
	x, y := operands[0], operands[len(operands)-1]
	switch fn {
	case graph.Cast:
		return x, true
	case graph.Neg:
		return x.neg(), true
	case graph.Abs:
		return ratio{absolute(x.num), x.den}, true
	case graph.Add:
		return x.add(y), true
	case graph.Sub:
		return x.sub(y), true
	case graph.Mul:
		return x.mul(y), magnitude(x.num)*magnitude(y.num) < 1<<62
	case graph.Select:
		return y.add(x.mul(operands[1].sub(y))), true
	case graph.Div, graph.Rem:
		if !y.num.NonNegative() {
			x, y = x.neg(), y.neg()
		}
		if !y.num.Offset(-1).NonNegative() {
			break
		}
		quotient := x.div(y)
		switch {
		case fn == graph.Rem && x == operands[0] && x.num.NonNegative() && !result.IsFloat():
			return whole(x.num.Mod(y.num)), true
		case fn == graph.Rem:
			return operands[0].sub(operands[1].mul(whole(quotient.truncate()))), true
		case result.IsFloat():
			return quotient, true
		}
		return whole(quotient.truncate()), true
	}
	return ratio{}, false
}

func applyLogic(fn graph.Fn, x, y ratio) (ratio, bool) {
	gap := y.sub(x).num
	switch fn {
	case graph.Cast:
		return whole(isPositive(absolute(x.num))), true
	case graph.Less:
		return whole(isPositive(gap)), true
	case graph.LessEqual:
		return whole(isPositive(gap.Offset(1))), true
	case graph.Equal:
		return whole(sym.One.Sub(isPositive(absolute(gap)))), true
	case graph.Not:
		return whole(sym.One.Sub(x.num)), true
	case graph.And:
		return whole(sym.Min(x.num, y.num)), true
	case graph.Or:
		return whole(sym.Max(x.num, y.num)), true
	case graph.Xor:
		return whole(absolute(gap)), true
	}
	return ratio{}, false
}
