package eval

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

type builder struct{ *graph.Builder }

func newBuilder() builder { return builder{graph.NewBuilder(&graph.Graph{})} }

func (b builder) list(dtype tensor.DType, values ...float64) *graph.Node {
	t := tensor.New(dtype, int64(len(values)))
	for i, v := range values {
		t.SetFloat(i, v)
	}
	return b.Constant("", t)
}

func (b builder) random(dtype tensor.DType, shape ...int64) *graph.Node {
	t := tensor.New(dtype, shape...)
	random := rand.New(rand.NewPCG(uint64(t.Len()), 0))
	for i := range t.Len() {
		t.SetInt(i, random.Int64N(7)-3) // whole, so that sums are exact in any order
	}
	return b.Constant("", t)
}

func values(t *testing.T, n *graph.Node) []float64 {
	t.Helper()
	result, err := Constant(n)
	if err != nil {
		t.Fatal(err)
	}
	floats := make([]float64, result.Len())
	for i := range floats {
		floats[i] = result.Float(i)
	}
	return floats
}

func expect(t *testing.T, n *graph.Node, want ...float64) {
	t.Helper()
	got := values(t, n)
	if !slices.EqualFunc(got, want, func(x, y float64) bool { return x == y || (math.IsNaN(x) && math.IsNaN(y)) }) {
		t.Errorf("got %v, want %v", got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

const (
	f16 = tensor.Float16
	f32 = tensor.Float32
	i8  = tensor.Int8
	i64 = tensor.Int64
)

var nan, inf = math.NaN(), math.Inf(1)

func TestScalarRules(t *testing.T) {
	b := newBuilder()
	expect(t, b.Map(graph.Add, b.list(i8, 127, -128), b.list(i8, 1, -1)), -128, 127)
	expect(t, b.Map(graph.Div, b.list(i8, -7, 7), b.list(i8, 2, -1)), -3, -7)
	expect(t, b.Map(graph.Rem, b.list(i8, -7, 7), b.list(i8, 2, -4)), -1, 3)
	expect(t, b.Map(graph.Pow, b.list(i64, 2, -1, 3), b.list(i64, -1, -3, 4)), 0, -1, 81)
	expect(t, b.Map(graph.Shl, b.list(tensor.Uint8, 3, 1), b.list(tensor.Uint8, 7, 8)), 128, 0)
	expect(t, b.Map(graph.Max, b.list(f32, nan, 1), b.list(f32, inf, nan)), nan, nan)
	expect(t, b.Map(graph.Min, b.list(f32, nan, 1), b.list(f32, -inf, nan)), nan, nan)
	expect(t, b.Map(graph.Round, b.list(f32, .5, 1.5, -2.5)), 0, 2, -2)
	expect(t, b.Map(graph.Not, b.list(tensor.Bool, 0, 1)), 1, 0)
	expect(t, b.Cast(b.list(f32, nan, -1.9, 300, inf), i8), 0, -1, 44, -1)
	expect(t, b.Cast(b.list(f32, nan, 0, .1), tensor.Bool), 1, 0, 1)
	expect(t, b.Cast(b.list(tensor.Float64, 1+0x1p-11+0x1p-40, 1e6), f16), 1+0x1p-10, inf) // rounded once
}

func TestDividingAnIntegerByZeroFails(t *testing.T) {
	b := newBuilder()
	for _, fn := range []graph.Fn{graph.Div, graph.Rem} {
		if _, err := Constant(b.Map(fn, b.list(i8, 1, 1), b.list(i8, 2, 0))); err == nil || err.Error() != graph.DivisionByZero {
			t.Errorf("%s: got %v", fn, err)
		}
	}
}

func TestPaddingIsNoTermOfAConvolution(t *testing.T) {
	b := newBuilder()
	signal := func(values ...float64) *graph.Node {
		return b.Reshape(b.list(f32, values...), sym.Consts(1, 1, int64(len(values))))
	}
	op := graph.Conv{Strides: []int64{1}, Dilations: []int64{1}, Pads: sym.Consts(0), Groups: 1}
	x, weights := signal(1, inf, 3), signal(2, 0)
	expect(t, b.Conv(x, weights, op, sym.Consts(2)), nan, inf)
	op.Real = []sym.Expr{graph.Coords(weights.Shape)[2].Scale(-1)}
	expect(t, b.Conv(x, weights, op, sym.Consts(2)), 2, inf)
	op.Real, op.Transposed, op.Strides = nil, true, []int64{2}
	expect(t, b.Conv(signal(1, -1), signal(inf, 2), op, sym.Consts(4)), inf, 2, -inf, -2)
}

func TestOnlyACastRoundsHalves(t *testing.T) {
	b := newBuilder()
	x := b.list(f16, 300, 400)
	expect(t, b.Map(graph.Div, b.Map(graph.Mul, x, x), x), 300, 400)
	expect(t, b.Cast(b.Cast(b.list(f32, 2049, 1), f16), f32), 2048, 1)
}

func TestMovingData(t *testing.T) {
	b := newBuilder()
	x := b.list(f32, 1, 2, 3, 4, 5, 6)
	transposed := b.Transpose(b.Reshape(x, sym.Consts(2, 3)), []int{1, 0})
	expect(t, b.Reshape(transposed, sym.Consts(6)), 1, 4, 2, 5, 3, 6)
	expect(t, b.Slice(x, 0, sym.Const(5), sym.Const(3), -2), 6, 4, 2)
	expect(t, b.Padded(x, sym.Consts(4), graph.Float(f32, 9), func(i []sym.Expr) []sym.Expr { return []sym.Expr{i[0].Scale(3).Offset(-1)} }), 9, 3, 6, 9)
	expect(t, b.Concat(1, transposed, b.Splat(graph.Float(f32, 0), sym.Consts(3, 1))), 1, 4, 0, 2, 5, 0, 3, 6, 0)
	expect(t, b.Gather(transposed, b.list(i64, -1, 0), b.list(i8, 0, 1)), 3, 4)
	expect(t, b.Scatter(graph.Add, x, b.list(f32, 10, 20), b.list(i64, 1, -5)), 1, 32, 3, 4, 5, 6)
	expect(t, x, 1, 2, 3, 4, 5, 6)
}

func TestRows(t *testing.T) {
	b := newBuilder()
	x := b.Reshape(b.list(f32, 2, nan, 2, 5, 1, 5), sym.Consts(2, 3))
	expect(t, b.Reduce(graph.Add, x, 0), 7, nan, 7)
	expect(t, b.Scan(x, 1), 2, nan, nan, 5, 6, 11)
	expect(t, b.Sort(x, 1, sym.Const(2), true), 1, 0, 0, 2)
	expect(t, b.Sort(x, 1, sym.Const(3), false), 0, 2, 1, 1, 0, 2)
	expect(t, b.Reduce(graph.Max, b.list(f32), 0), -inf)
}

// The sizes cross the edges of tiles, and are large enough to be shared among cores.
func TestMatMulIsASumOfProducts(t *testing.T) {
	for _, dtype := range []tensor.DType{f32, tensor.Float64, tensor.Int32} {
		b := newBuilder()
		x, y := b.random(dtype, 2, 70, 9), b.random(dtype, 2, 9, 131)
		products := b.Map(graph.Mul, b.Reshape(x, sym.Consts(2, 70, 9, 1)), b.Reshape(y, sym.Consts(2, 1, 9, 131)))
		expect(t, b.MatMul(x, y), values(t, b.Reduce(graph.Add, products, 2))...)
	}
	b := newBuilder()
	expect(t, b.MatMul(b.Reshape(b.list(f32, 0, 1), sym.Consts(1, 2)), b.Reshape(b.list(f32, inf, 1), sym.Consts(2, 1))), nan)
}

// Results must not depend on the processor's instructions, nor on a column's place.
func TestQuickDotsGiveGonumsBits(t *testing.T) {
	const m, n = 3, 9
	random := rand.New(rand.NewPCG(1, 2))
	for _, k := range []int{16, 48, 400} {
		operands := make([]float32, (m+n)*k)
		for i := range operands {
			operands[i] = float32(random.NormFloat64())
		}
		a, b, got, want := operands[:m*k], operands[m*k:], make([]float32, m*n), make([]float32, m*n)
		dots(m, n, k, a, b, got, n)
		for j := range n {
			dots(m, 1, k, a, b[j*k:], want[j:], n)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %d terms: got %v, want %v", k, got, want)
		}
	}
}

func TestIntegerDotsAreExact(t *testing.T) {
	const m, n, k = 9, 11, 1001
	random := rand.New(rand.NewPCG(1, 2))
	for _, largest := range []int64{3, 255, -255, 1023, 1 << 12, math.MaxInt64, math.MinInt64 + 3} {
		operands := make([]int64, (m+n)*k)
		for i := range operands {
			operands[i] = largest - random.Int64N(4) // of one sign, so that sums grow fastest
		}
		got, want := slices.Repeat([]int64{7}, m*(n+1)), slices.Repeat([]int64{7}, m*(n+1))
		integerDots(m, n, k, operands, operands[m*k:], got, n+1)
		plainDots(m, n, k, operands, operands[m*k:], want, n+1)
		if !slices.Equal(got, want) {
			t.Errorf("near %d: got %v, want %v", largest, got[:n], want[:n])
		}
	}
}

func TestAMapOverwritesOnlyWhatNothingElseSees(t *testing.T) {
	b := newBuilder()
	x := b.list(f32, 1, 2)
	square := b.Map(graph.Mul, x, x)
	negated := b.Map(graph.Neg, square)
	expect(t, b.Map(graph.Sub, negated, square), -2, -8)
	expect(t, b.Map(graph.Neg, b.Cast(b.Cast(x, f16), f32)), -1, -2)
	expect(t, b.Map(graph.Neg, b.Reshape(x, sym.Consts(2, 1))), -1, -2)
	expect(t, x, 1, 2)

	row, column := b.Reshape(x, sym.Consts(1, 2)), b.Reshape(x, sym.Consts(2, 1))
	expect(t, b.Map(graph.Add, b.Map(graph.Neg, b.Expand(row, sym.Consts(2, 2))), column), 0, -1, 1, 0)

	if both, err := Constants(square, negated); err != nil || both[0].Float(1) != 4 || both[1].Float(1) != -4 {
		t.Errorf("got %v and %v", both, err)
	}
}

func TestConvFollowsItsDefinition(t *testing.T) {
	const groups, channels, outputs, length, taps, stride, dilation, pad, positions = 2, 3, 4, 150, 3, 2, 3, 2, 75
	for _, transposed := range []bool{false, true} {
		b := newBuilder()
		x, w := b.random(f32, 1, groups*channels, length), b.random(f32, outputs, channels, taps)
		input, weights, want := values(t, x), values(t, w), make([]float64, outputs*positions)
		for at := range want {
			out, o := at/positions, at%positions
			for tap := range channels * taps {
				channel, k := out/(outputs/groups)*channels+tap/taps, tap%taps
				for i := range length {
					if (!transposed && i == o*stride+k*dilation-pad) || (transposed && o == i*stride+k*dilation-pad) {
						want[at] += input[channel*length+i] * weights[out*channels*taps+tap]
					}
				}
			}
		}
		op := graph.Conv{Strides: []int64{stride}, Dilations: []int64{dilation}, Pads: sym.Consts(pad), Groups: groups, Transposed: transposed}
		expect(t, b.Conv(x, w, op, sym.Consts(positions)), want...)
	}
}

func TestUnalignedData(t *testing.T) {
	b := newBuilder()
	aligned := b.random(f32, 33, 33)
	data := *aligned.Op.(graph.Constant).Data
	data.Data = append([]byte{0}, data.Data...)[1:]
	shifted := b.Constant("", &data)
	expect(t, b.MatMul(shifted, shifted), values(t, b.MatMul(aligned, aligned))...)
}

func TestASliceOfAConstantSharesItsMemory(t *testing.T) {
	b := newBuilder()
	x := b.random(f16, 8, 4)
	rows, err := Constant(b.Slice(x, 0, sym.Const(2), sym.Const(3), 1))
	if err != nil || &rows.Data[0] != &x.Op.(graph.Constant).Data.Data[2*4*2] {
		t.Errorf("the rows were copied, or: %v", err)
	}
}

func TestRunReportsFaults(t *testing.T) {
	b := newBuilder()
	g, n := b.Graph, sym.Dim("n", sym.Range{Min: 0, Typical: 1, Max: 9})
	ids := b.Node(graph.Input{}, i64, graph.Shape{n})
	g.Sources, b.Origins = []graph.Source{{Name: "rows", OpType: "Gather"}}, []int{0}
	b.Require(sym.Const(2).Sub(n), "n must be small")
	b.Assert(b.Map(graph.Less, ids, b.Number(i64, 100)), "ids must be small")
	g.Inputs, g.Outputs = []graph.Port{{Name: "ids", Node: ids}}, []graph.Port{{Name: "y", Node: b.Gather(b.list(f32, 1, 2), ids)}}

	run := func(ctx context.Context, size int64, values ...int64) error {
		input, _ := tensor.Of(values, int64(len(values)))
		_, err := Run(ctx, g, sym.Env{n: size}, map[string]*tensor.Tensor{"ids": input})
		return err
	}
	if err := errors.Join(run(t.Context(), 2, 1, -2), run(t.Context(), 0)); err != nil {
		t.Error(err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, tooLarge := Constant(b.Reduce(graph.Add, b.Splat(graph.Float(f32, 1), sym.Consts(MaxFolded+1)), 0))
	for want, err := range map[string]error{
		`Gather node "rows": index 2 is out of range`: run(t.Context(), 1, 2),
		"ids must be small":                           run(t.Context(), 1, 100),
		"n must be small":                             run(t.Context(), 3, 0, 0, 0),
		"is int64[1] but must be int64[2]":            run(t.Context(), 2, 0),
		"context canceled":                            run(cancelled, 1, 0),
		"too large to fold":                           tooLarge,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func BenchmarkLinearLayer(bench *testing.B) {
	b := newBuilder()
	y := b.Map(graph.Erf, b.MatMul(b.random(f32, 128, 768), b.random(f32, 768, 3072)))
	for bench.Loop() {
		if _, err := Constant(y); err != nil {
			bench.Fatal(err)
		}
	}
}
