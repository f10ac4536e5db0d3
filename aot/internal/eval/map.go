package eval

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// apply computes fn of args, element by element, as a result of type dtype.
func apply(fn graph.Fn, dtype tensor.DType, args ...*array) *array {
	return applyOver(nil, fn, dtype, args)
}

// applyOver is like apply, but may overwrite spare.
func applyOver(spare *array, fn graph.Fn, dtype tensor.DType, args []*array) *array {
	return compactly(args, func(args []*array) *array {
		if fn == graph.Cast {
			return args[0].dense(dtype)
		}
		if fn == graph.Retype {
			return args[0].dense(graph.Arithmetic(dtype))
		}
		if fn == graph.Not && dtype == tensor.Bool {
			fn, args = graph.Equal, append(args, splat(graph.Int(dtype, 0), args[0].shape))
		}
		result := reuse(spare, graph.Arithmetic(dtype), args[0].shape)
		switch {
		case isSingleArithmetic(fn, args):
			applyToSingles(fn, result, args[0], args[1])
		case isSingleFunction(fn, result, args):
			transformSingles(fn, result, args[0])
		default:
			forFamily(args[len(args)-1].dtype, applyIn[float64], applyIn[int64], applyIn[uint64])(fn, result, args)
		}
		return result
	})
}

func applyIn[T wide](fn graph.Fn, result *array, args []*array) {
	f := function[T](fn)
	walk(append([]*array{result}, args...), func(longest int) visitor {
		buffer := make([]T, len(args)*longest)
		return func(n int, runs []run) {
			var operands [3][]T
			for i, from := range runs[1:] {
				operands[i] = buffer[i*longest:][:n]
				load(operands[i], from)
			}
			combine(fn, f, operands[0], operands[1], operands[2])
			store(runs[0], operands[0])
		}
	})
}

// combine overwrites x with fn of x, y and z. The commonest functions get loops without calls.
func combine[T wide](fn graph.Fn, f func(x, y T) T, x, y, z []T) {
	switch {
	case fn == graph.Add:
		for i := range x {
			x[i] += y[i]
		}
	case fn == graph.Mul:
		for i := range x {
			x[i] *= y[i]
		}
	case fn == graph.Select:
		for i, condition := range x {
			if x[i] = z[i]; condition != 0 {
				x[i] = y[i]
			}
		}
	case y == nil:
		for i := range x {
			x[i] = f(x[i], 0)
		}
	default:
		for i := range x {
			x[i] = f(x[i], y[i])
		}
	}
}

// function returns fn for one or two operands; those of one ignore y.
func function[T wide](fn graph.Fn) func(x, y T) T {
	switch fn {
	case graph.Neg:
		return func(x, _ T) T { return -x }
	case graph.Add:
		return func(x, y T) T { return x + y }
	case graph.Sub:
		return func(x, y T) T { return x - y }
	case graph.Mul:
		return func(x, y T) T { return x * y }
	case graph.Min:
		return func(x, y T) T { return min(x, y) }
	case graph.Max:
		return func(x, y T) T { return max(x, y) }
	case graph.Equal:
		return func(x, y T) T { return truth[T](x == y) }
	case graph.Less:
		return func(x, y T) T { return truth[T](x < y) }
	case graph.LessEqual:
		return func(x, y T) T { return truth[T](x <= y) }
	case graph.Replace:
		return func(_, y T) T { return y }
	}
	var f any
	switch any(T(0)).(type) {
	case float64:
		f = floatFunction(fn)
	case int64:
		f = integerFunction[int64](fn)
	default:
		f = integerFunction[uint64](fn)
	}
	return f.(func(x, y T) T)
}

var unaryFloat = map[graph.Fn]func(float64) float64{
	graph.Abs: math.Abs, graph.Floor: math.Floor, graph.Ceil: math.Ceil, graph.Round: math.RoundToEven,
	graph.Sqrt: math.Sqrt, graph.Exp: math.Exp, graph.Expm1: math.Expm1, graph.Log: math.Log, graph.Log1p: math.Log1p,
	graph.Sin: math.Sin, graph.Cos: math.Cos, graph.Tan: math.Tan,
	graph.Asin: math.Asin, graph.Acos: math.Acos, graph.Atan: math.Atan,
	graph.Sinh: math.Sinh, graph.Cosh: math.Cosh, graph.Tanh: math.Tanh,
	graph.Asinh: math.Asinh, graph.Acosh: math.Acosh, graph.Atanh: math.Atanh, graph.Erf: math.Erf,
	graph.Rsqrt:   func(x float64) float64 { return 1 / math.Sqrt(x) },
	graph.Sigmoid: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
	graph.IsNaN:   func(x float64) float64 { return truth[float64](math.IsNaN(x)) },
}

func floatFunction(fn graph.Fn) func(x, y float64) float64 {
	switch fn {
	case graph.Div:
		return func(x, y float64) float64 { return x / y }
	case graph.Rem:
		return math.Mod
	case graph.Pow:
		return math.Pow
	}
	f := unaryFloat[fn]
	return func(x, _ float64) float64 { return f(x) }
}

func integerFunction[T int64 | uint64](fn graph.Fn) func(x, y T) T {
	byNonzero := func(f func(x, y T) T) func(x, y T) T {
		return func(x, y T) T {
			if y == 0 {
				return 0
			}
			return f(x, y)
		}
	}
	switch fn {
	case graph.Abs:
		return func(x, _ T) T {
			if x < 0 {
				return -x
			}
			return x
		}
	case graph.Not:
		return func(x, _ T) T { return ^x }
	case graph.Div:
		return byNonzero(func(x, y T) T { return x / y })
	case graph.Rem:
		return byNonzero(func(x, y T) T { return x % y })
	case graph.Pow:
		return integerPow[T]
	case graph.And:
		return func(x, y T) T { return x & y }
	case graph.Or:
		return func(x, y T) T { return x | y }
	case graph.Xor:
		return func(x, y T) T { return x ^ y }
	case graph.Shl:
		return func(x, y T) T { return x << y }
	case graph.Shr:
		return func(x, y T) T { return x >> y }
	}
	return nil
}

func integerPow[T int64 | uint64](base, exponent T) T {
	if exponent < 0 {
		if base != 1 && base+1 != 0 {
			return 0
		}
		exponent &= 1
	}
	power := T(1)
	for ; exponent > 0; exponent >>= 1 {
		if exponent&1 == 1 {
			power *= base
		}
		base *= base
	}
	return power
}
