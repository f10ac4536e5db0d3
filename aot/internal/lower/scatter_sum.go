package lower

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A sum of floats depends on its order, and threads have none. So a scatter adds integers: each
// place first finds the exponent of its largest update, and then counts its updates in small
// fractions of that power of two. An int64 has room for more digits than a float32 sum would keep.
const (
	// An exponent is stored with a bias, so that a place without updates can hold 0.
	leastExponent, mostExponent, exponentBias = -126, 125, 127
	// notFinite stands for the exponent of infinity and NaN. Such a place counts its updates that
	// are not below infinity in the low half of its sum, and those not above -infinity in the high.
	notFinite, highHalf = 1000, 1 << 32
	// sumBits leaves room for the sign, and for updates of up to eight times their power of two.
	sumBits = 57
)

// sumsInAnyOrder reports whether n's result would depend on the order of its updates, and need not.
func sumsInAnyOrder(n *graph.Node, op graph.Scatter) bool {
	return op.Fn == graph.Add && graph.Arithmetic(n.DType) == tensor.Float32 && !op.Distinct && !graph.Is[graph.Splat](n.Args[1])
}

func (l *lowerer) scatterSum(n *graph.Node, buffer *loop.Buffer) {
	f, updates := fixedPoint{l.Pool, n.Args[1].Size()}, n.Args[1]
	gather := func(fn graph.Fn, dtype tensor.DType, term func(update *loop.Value, address sym.Expr, mask loop.Mask) *loop.Value) *loop.Buffer {
		places := l.newBuffer(n, dtype, n.Size())
		l.newBody(n.Origins).pointwise(n.Size(), func(i sym.Expr) loop.Store {
			return loop.Store{Buffer: places, Index: i, Value: f.Const(graph.Int(dtype, 0))}
		})
		b := l.newBody(n.Origins)
		b.pointwise(updates.Size(), func(i sym.Expr) loop.Store {
			index := updates.IndexAt(i)
			at, _, mask := b.coordinates(n, n.Args[2:], index, loop.Mask{})
			address, update := n.Address(at), f.cast(b.read(updates, index, loop.Mask{}), tensor.Float32)
			return loop.Store{Buffer: places, Index: address, Value: term(update, address, mask), Checks: f.Coordinates(address), Mask: mask, Combine: fn}
		})
		return places
	}
	exponents := gather(graph.Max, tensor.Int32, func(update *loop.Value, _ sym.Expr, _ loop.Mask) *loop.Value { return f.exponent(update) })
	sums := gather(graph.Add, tensor.Int64, func(update *loop.Value, address sym.Expr, mask loop.Mask) *loop.Value {
		return f.encode(update, f.Load(exponents, tensor.Int32, address, mask))
	})
	b := l.newBody(n.Origins)
	b.pointwise(n.Size(), func(i sym.Expr) loop.Store {
		sum := f.decode(f.Load(sums, tensor.Int64, i, loop.Mask{}), f.Load(exponents, tensor.Int32, i, loop.Mask{}))
		if l.scattered[n] {
			return loop.Store{Buffer: buffer, Index: i, Value: sum, Combine: graph.Add}
		}
		return b.store(n, buffer, i, f.Apply(graph.Add, n.DType, b.read(n.Args[0], n.IndexAt(i), loop.Mask{}), f.cast(sum, n.DType)))
	})
}

// fixedPoint converts between float32 and the integers of a sum of at most so many terms.
type fixedPoint struct {
	*loop.Pool
	terms sym.Expr
}

func (f fixedPoint) exponent(x *loop.Value) *loop.Value {
	size := f.of(graph.Abs, x)
	exponent := f.of(graph.Min, f.of(graph.Max, f.log2(size), f.float(leastExponent)), f.float(mostExponent))
	finite := f.less(size, f.float(math.Inf(1)))
	return f.cast(f.of(graph.Select, finite, f.of(graph.Add, exponent, f.float(exponentBias)), f.float(notFinite)), tensor.Int32)
}

func (f fixedPoint) encode(x, exponent *loop.Value) *loop.Value {
	counted := f.cast(f.of(graph.Round, f.of(graph.Mul, f.of(graph.Div, x, f.power(exponent)), f.fractions())), tensor.Int64)
	up := f.of(graph.Select, f.less(x, f.float(math.Inf(1))), f.whole(0), f.whole(1))
	down := f.of(graph.Select, f.less(f.float(math.Inf(-1)), x), f.whole(0), f.whole(highHalf))
	return f.of(graph.Select, f.isFinite(exponent), counted, f.of(graph.Add, up, down))
}

func (f fixedPoint) decode(sum, exponent *loop.Value) *loop.Value {
	counted := f.of(graph.Mul, f.of(graph.Div, f.cast(sum, tensor.Float32), f.fractions()), f.power(exponent))
	up := f.of(graph.Select, f.less(f.whole(0), f.of(graph.And, sum, f.whole(highHalf-1))), f.float(math.Inf(1)), f.float(0))
	down := f.of(graph.Select, f.less(sum, f.whole(highHalf)), f.float(0), f.float(math.Inf(-1)))
	return f.of(graph.Select, f.isFinite(exponent), counted, f.of(graph.Add, up, down))
}

func (f fixedPoint) isFinite(exponent *loop.Value) *loop.Value {
	return f.less(exponent, f.Const(graph.Int(tensor.Int32, notFinite)))
}

func (f fixedPoint) power(exponent *loop.Value) *loop.Value {
	return f.of(graph.Pow, f.float(2), f.of(graph.Sub, f.cast(exponent, tensor.Float32), f.float(exponentBias)))
}

// fractions returns into how many parts a power of two can be cut, so that no sum overflows.
func (f fixedPoint) fractions() *loop.Value {
	terms := f.cast(f.Index(sym.Max(f.terms, sym.One)), tensor.Float32)
	return f.of(graph.Pow, f.float(2), f.of(graph.Sub, f.float(sumBits), f.log2(terms)))
}

// log2 rounds down, and may be off by one next to a power of two.
func (f fixedPoint) log2(x *loop.Value) *loop.Value {
	return f.of(graph.Floor, f.of(graph.Mul, f.of(graph.Log, x), f.float(math.Log2E)))
}

// of applies a function whose result has its last operand's type.
func (f fixedPoint) of(fn graph.Fn, operands ...*loop.Value) *loop.Value {
	return f.Apply(fn, operands[len(operands)-1].DType, operands...)
}

func (f fixedPoint) cast(x *loop.Value, dtype tensor.DType) *loop.Value {
	if x.DType == dtype {
		return x
	}
	return f.Apply(graph.Cast, dtype, x)
}

func (f fixedPoint) less(x, y *loop.Value) *loop.Value { return f.Apply(graph.Less, tensor.Bool, x, y) }
func (f fixedPoint) float(v float64) *loop.Value       { return f.Const(graph.Float(tensor.Float32, v)) }
func (f fixedPoint) whole(v int64) *loop.Value         { return f.Const(graph.Int(tensor.Int64, v)) }
