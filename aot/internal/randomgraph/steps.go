package randomgraph

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A step applies an operator or a few to x, which has at least one axis, as its result must. One
// that does not suit x adds nothing and returns false.
type step func(g *generator, x value) (value, bool)

// A step that is listed twice is twice as likely.
var steps = []step{
	unary, unary, binary, binary, binary, selection, convert,
	transpose, transpose, reshape, reshape, slice, slice, pad, concat, expand, gather, scatter,
	reduce, reduce, centre, normalize, normalize, cumSum, topK, matMul, matMul, attend, conv, conv, pool, resize,
}

type attrs = onnxtest.Attrs

func unary(g *generator, x value) (value, bool) {
	if !x.dtype.IsFloat() {
		return g.op(oneOf(g, "Neg", "Abs", "Sign"), x), true
	}
	return g.compute(oneOf(g, "Relu", "Tanh", "Sigmoid", "Erf", "Gelu", "Neg", "Softsign", "Sin", "HardSwish"), x), true
}

// partner returns a tensor that broadcasts to x: an earlier value, a weight or an input.
func (g *generator) partner(x value) value {
	for _, earlier := range g.values {
		if earlier.name != x.name && earlier.dtype == x.dtype && slices.Equal(earlier.shape, x.shape) && !g.chance(3) {
			return earlier
		}
	}
	if last := x.shape[x.rank()-1]; last.isFixed() && g.chance(3) {
		return value{g.weight(x.dtype, last.Max), x.dtype, []Axis{last}, true}
	}
	shape := slices.Clone(x.shape[oneOf(g, 0, 0, g.IntN(x.rank())):])
	for i := range shape {
		if g.chance(3) {
			shape[i] = fixed(1)
		}
	}
	return g.input(x.dtype, shape)
}

func binary(g *generator, x value) (value, bool) {
	other := g.partner(x)
	y := g.compute(oneOf(g, "Add", "Sub", "Mul", "Max", "Min"), x, other)
	y.exact = y.exact && other.exact
	return y, true
}

func selection(g *generator, x value) (value, bool) {
	other := g.partner(x)
	condition := g.input(tensor.Bool, x.shape[g.IntN(x.rank()):])
	if x.exact && other.exact {
		condition = g.op(oneOf(g, "And", "Xor"), g.op("Less", x, other), condition)
	}
	x.name, x.exact = g.op("Where", condition, x, other).name, x.exact && other.exact
	return x, true
}

func convert(g *generator, x value) (value, bool) {
	to := oneOf(g, tensor.Float32, tensor.Float32, tensor.Float16, tensor.Float64, tensor.Int32, tensor.Int8)
	switch {
	case !to.IsFloat() && !x.exact:
		return x, false
	case !x.dtype.IsFloat() && to.IsFloat():
		x = g.op("Mod", x, number(3))
	case x.dtype.IsFloat() && !to.IsFloat():
		x = g.op("Mul", x, number(8))
	}
	y := g.op("Cast", x, attrs{"to": to})
	y.dtype, g.rounds = to, g.rounds || to == tensor.Float16
	return y, true
}

func transpose(g *generator, x value) (value, bool) {
	perm := g.Perm(x.rank())
	y := g.op("Transpose", x, attrs{"perm": perm})
	for i, axis := range perm {
		y.shape[i] = x.shape[axis]
	}
	return y, true
}

// reshape splits an axis, or joins it with the next.
func reshape(g *generator, x value) (value, bool) {
	at := g.IntN(x.rank())
	axis, target := x.shape[at], []any{}
	sizes := func(from, to int) value { return g.op("Shape", x, attrs{"start": from, "end": to}) }
	var replaced int
	var by []Axis
	switch factor := oneOf[int64](g, 1, 2, 3, 4, 8); {
	case axis.isFixed() && axis.Max > 0 && axis.Max%factor == 0 && x.rank() < 5 && g.chance(2):
		replaced, by = 1, []Axis{fixed(axis.Max / factor), fixed(factor)}
		target = append(target, []int64{axis.Max / factor, factor})
	case at+1 < x.rank():
		next := x.shape[at+1]
		joined := Axis{"(" + axis.String() + " * " + next.String() + ")", axis.Min * next.Min, axis.Max * next.Max}
		if axis.isFixed() && next.isFixed() {
			joined = fixed(joined.Max)
		}
		replaced, by = 2, []Axis{joined}
		target = append(target, g.op("ReduceProd", sizes(at, at+2)))
	default:
		return x, false
	}
	target = append(target, sizes(at+replaced, x.rank()), attrs{"axis": 0})
	y := g.op("Reshape", x, g.op("Concat", sizes(0, at), target...), attrs{"allowzero": 1})
	y.shape = slices.Replace(y.shape, at, at+replaced, by...)
	return y, true
}

func slice(g *generator, x value) (value, bool) {
	at, skip, stride := g.IntN(x.rank()), oneOf[int64](g, 0, 0, 1, 4), oneOf[int64](g, 1, 1, 2, 3)
	start, end, step := skip, int64(math.MaxInt64), stride
	if g.chance(4) {
		skip, start, end, step = 0, -1, math.MinInt64, -stride
	}
	y := g.op("Slice", x, []int64{start}, []int64{end}, []int64{int64(at)}, []int64{step})
	y.shape[at] = x.shape[at].computed(y.name, func(n int64) int64 { return (max(n-skip, 0) + stride - 1) / stride })
	return y, true
}

func pad(g *generator, x value) (value, bool) {
	at, before, after, mode := g.IntN(x.rank()), oneOf[int64](g, 0, 1, 4), oneOf[int64](g, 0, 2, 4), "constant"
	if x.shape[at].Min > 0 {
		mode = oneOf(g, mode, mode, "edge", "reflect", "wrap")
	}
	y := g.op("Pad", x, []int64{before, after}, oneOf[number](g, 0, 1), []int64{int64(at)}, attrs{"mode": mode})
	y.shape[at] = x.shape[at].computed(y.name, func(n int64) int64 { return n + before + after })
	return y, true
}

func concat(g *generator, x value) (value, bool) {
	at := g.IntN(x.rank())
	other, _ := unary(g, x)
	grow := func(n int64) int64 { return 2 * n }
	if extra := oneOf[int64](g, 1, 3, 8); g.chance(2) && !slices.ContainsFunc(x.shape, isComputed) {
		other, grow = g.input(x.dtype, with(x.shape, at, fixed(extra))), func(n int64) int64 { return n + extra }
	}
	y := g.op("Concat", other, x, attrs{"axis": at})
	y.shape[at], y.exact = x.shape[at].computed(y.name, grow), x.exact && other.exact
	return y, true
}

func isComputed(a Axis) bool { return !a.isFixed() && !slices.Contains(Dims, a) }

func with(shape []Axis, at int, axis Axis) []Axis {
	return slices.Replace(slices.Clone(shape), at, at+1, axis)
}

func expand(g *generator, x value) (value, bool) {
	at, size := g.IntN(x.rank()+1), oneOf[int64](g, 2, 3, 8)
	if x.rank() > 4 {
		return x, false
	}
	target := slices.Repeat([]int64{1}, x.rank()+1)
	target[at] = size
	y := g.op("Expand", g.op("Unsqueeze", x, []int64{int64(at)}), target)
	y.shape = slices.Insert(y.shape, at, fixed(size))
	return y, true
}

// indices returns valid positions on an axis, some of them counted from the end.
func (g *generator) indices(axis Axis, shape []Axis) value {
	raw := g.input(oneOf(g, tensor.Int64, tensor.Int32), shape)
	return g.op("Sub", g.op("Mod", g.op("Mul", raw, number(37)), number(2*axis.Min)), number(axis.Min))
}

func gather(g *generator, x value) (value, bool) {
	at, count := g.IntN(x.rank()), oneOf(g, fixed(1), fixed(6), Dims[0])
	if x.shape[at].Min == 0 {
		return x, false
	}
	var y value
	if shape := with(x.shape, at, count); g.chance(3) && !slices.ContainsFunc(shape, isComputed) {
		y = g.op("GatherElements", x, g.indices(x.shape[at], shape), attrs{"axis": at})
	} else {
		y = g.op("Gather", x, g.indices(x.shape[at], []Axis{count}), attrs{"axis": at})
	}
	y.shape[at] = count
	return y, true
}

func scatter(g *generator, x value) (value, bool) {
	at, reduction := g.IntN(x.rank()), oneOf(g, "none", "add", "mul", "min", "max")
	shape := with(x.shape, at, fixed(3))
	if x.shape[at].Min == 0 || slices.ContainsFunc(shape, isComputed) {
		return x, false
	}
	return g.compute("ScatterElements", x, g.indices(x.shape[at], shape), g.input(x.dtype, shape), attrs{"axis": at, "reduction": reduction}), true
}
