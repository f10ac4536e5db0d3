package passes

import (
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestSimplifyCheapensArithmetic(t *testing.T) {
	m := newModel(t)
	two := m.Map(graph.Add, m.Number(f32, 1), m.Number(f32, 1))
	m.output(m.Map(graph.Div, m.Map(graph.Pow, m.input(f32, 5), two), two))
	y := m.rewrite(policy.Policy{}, simplify)
	m.expect(graph.IsMap(y, graph.Mul) && graph.IsMap(y.Args[0], graph.Mul) && isSplatOf(y.Args[1], 0.5), "x·x·0.5")
}

func TestSimplifyMakesAFormulaOfACausalMask(t *testing.T) {
	m, mask := newModel(t), tensor.New(f32, 8, 8)
	for i := range mask.Len() {
		if i%8 > i/8 {
			mask.SetFloat(i, -1e4)
		}
	}
	m.output(m.Map(graph.Add, m.input(f32, 8, 8), m.Constant("mask", mask)))
	m.rewrite(policy.Policy{}, simplify)
	m.expect(len(nodesOf[graph.Constant](m)) == 0, "no stored mask")
}

func TestOrderScattersLeavesNoRace(t *testing.T) {
	m := newModel(t)
	m.output(m.Scatter(graph.Replace, m.input(f32, 4), m.input(f32, 9), m.input(tensor.Int64, 9)))
	m.rewrite(policy.Policy{}, orderScatters)
	scatters := nodesOf[graph.Scatter](m)
	m.expect(len(scatters) == 1 && scatters[0].Op == graph.Scatter{Fn: graph.Max}, "only a scatter of maxima")
}

func TestFoldScalesMovesAFactorBehindAProduct(t *testing.T) {
	for factor, moves := range map[float64]bool{0.125: true, 1e-3: false} {
		m := newModel(t)
		m.output(m.MatMul(m.Map(graph.Mul, m.input(f32, 3, 4), m.Number(f32, factor)), m.input(f32, 4, 5)))
		m.expect(graph.IsMap(m.rewrite(policy.Policy{}, foldScales), graph.Mul) == moves, "only a factor near 1 to move")
	}
}

func TestFoldScalesPutsABatchNormIntoWeights(t *testing.T) {
	m := newModel(t)
	m.output(m.Map(graph.Mul, m.Map(graph.Sub, m.conv(m.input(f32, 1, 2, 6), m.weight(4, 2, 3)), m.weight(4, 1)), m.weight(4, 1)))
	y := m.rewrite(policy.Policy{}, foldScales)
	m.expect(graph.IsMap(y, graph.Add) && graph.Is[graph.Conv](y.Args[0]) && y.Args[1].IsConstant(), "a convolution and a bias")
}

func TestMergeMatMuls(t *testing.T) {
	for name, join := range map[string]func(m *model, a, b *graph.Node) *graph.Node{
		"side by side": func(m *model, a, b *graph.Node) *graph.Node { return m.Concat(0, a, b) },
		"gated":        func(m *model, a, b *graph.Node) *graph.Node { return m.Map(graph.Mul, m.Map(graph.Sigmoid, a), b) },
	} {
		m := newModel(t)
		x := m.input(f32, 3, 4)
		m.output(join(m, m.MatMul(x, m.weight(4, 8)), m.MatMul(x, m.weight(4, 8))))
		m.rewrite(policy.Policy{}, mergeMatMuls)
		m.expect(len(nodesOf[graph.MatMul](m)) == 1, "one product, "+name)
	}
}

func TestFloat8MatMulsNeedScalesThatAreUniformInDepth(t *testing.T) {
	for want, scale := range map[tensor.DType][]int64{tensor.Float8E4M3: {3, 1}, f32: {1, 16}} {
		m := newModel(t)
		x, y := m.Cast(m.input(tensor.Float8E4M3, 3, 16), f32), m.Cast(m.input(tensor.Float8E4M3, 16, 5), f32)
		m.output(m.MatMul(m.Map(graph.Mul, x, m.weight(scale...)), y))
		m.rewrite(policy.Policy{}, float8MatMuls)
		m.expect(nodesOf[graph.MatMul](m)[0].Args[0].DType == want, "operands of "+want.String())
	}
}

func TestPadMatMulsOnlyWhereItPays(t *testing.T) {
	for rows, depth := range map[int64]int64{1024: 24, 8: 17} {
		m := newModel(t)
		m.output(m.MatMul(m.input(f32, rows, 17), m.input(f32, 17, 1024)))
		m.expect(m.rewrite(inHalves, padMatMuls).Args[0].Shape[1] == sym.Const(depth), "only the large product padded")
	}
}

func TestReshapeConvsFillsAVectorOfChannels(t *testing.T) {
	m := newModel(t)
	m.output(m.conv(m.input(f32, 1, 3, 9), m.weight(4, 3, 2)))
	m.expect(m.rewrite(inHalves, reshapeConvs).Args[0].Shape[1] == sym.Const(8), "8 channels")
}

func TestPackStoresAWeightOnceWithItsDepthInnermost(t *testing.T) {
	m := newModel(t)
	w := m.Map(graph.Exp, m.weight(4, 6))
	m.output(m.MatMul(m.input(f32, 3, 4), w), m.MatMul(m.input(f32, 5, 4), w))
	m.apply(policy.Policy{}, pack)
	slots := m.Graph.Slots
	m.expect(len(slots) == 1 && slices.Equal(slots[0].Recipe.Shape, sym.Consts(6, 4)) && len(nodesOf[graph.Map](m)) == 0, "one folded, transposed weight")
}

func TestChannelsLastFollowsAConvolution(t *testing.T) {
	m := newModel(t)
	x := m.input(f32, 2, 3, 9)
	m.output(m.Map(graph.Tanh, m.conv(x, m.weight(4, 3, 2))), m.Map(graph.Tanh, x))
	m.expect(slices.Equal(m.apply(policy.Policy{}, channelsLast).Order, []int{0, 2, 1}), "channels last after the convolution")
	m.expect(m.Graph.Outputs[1].Node.Order == nil, "row-major order elsewhere")
}

func TestCheckUnderflowGuardsAnInputThatNoBiasJoins(t *testing.T) {
	for bias, guards := range map[float64]int{0: 1, 1: 0} {
		m := newModel(t)
		m.output(m.MatMul(m.Map(graph.Add, m.input(f32, 3, 8), m.Number(f32, bias)), m.weight(8, 8)))
		m.apply(inHalves, pack, checkUnderflow)
		m.expect(len(m.Graph.Effects) == guards, "an assertion only without a bias")
	}
}

func TestSplitReductionsOfFewLongRows(t *testing.T) {
	for length, steps := range map[int64]int{40_000: 2, 1000: 1} {
		m := newModel(t)
		m.output(m.Reduce(graph.Max, m.input(f32, 2, length), 1))
		m.rewrite(policy.Policy{}, splitReductions)
		m.expect(len(nodesOf[graph.Reduce](m)) == steps, "only the long rows split")
	}
}

func TestPrecisionKeepsSumsAndAnglesWide(t *testing.T) {
	m := newModel(t)
	plain, angle := m.MatMul(m.input(f32, 3, 8), m.input(f32, 8, 8)), m.MatMul(m.input(f32, 3, 8), m.input(f32, 8, 8))
	sum := m.Reduce(graph.Add, plain, 1)
	m.output(m.Map(graph.Add, m.Map(graph.Cos, angle), sum))
	m.apply(inHalves, choosePrecision)
	m.expect(plain.Storage == f16 && plain.Operands == f16, "a narrow product")
	m.expect(sum.Storage == f32 && angle.Storage == f32 && angle.Operands == f32, "a wide sum and angle")
}

func TestStageOperandsCopiesOnlyWhatHasAnotherType(t *testing.T) {
	m := newModel(t)
	x := m.input(f32, 8, 8)
	ready := m.Map(graph.Tanh, x)
	m.output(m.MatMul(x, ready))
	y := m.rewrite(inHalves, choosePrecision, stageOperands)
	m.expect(y.Args[0].Storage == f16 && y.Args[0].Args[0] == x && y.Args[1] == ready, "a narrow copy of the input alone")
}
