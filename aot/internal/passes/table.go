package passes

import (
	"github.com/aotpack/aotpack/aot/internal/buffers"
	"github.com/aotpack/aotpack/aot/internal/fuse"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
)

// A Stage is the part of the compiler in which a pass applies.
type Stage string

// The stages, in order.
const (
	Graph      Stage = "graph"
	Lowering   Stage = "lowering"
	Loops      Stage = "loops"
	Arena      Stage = "arena"
	Scheduling Stage = "scheduling"
	Plan       Stage = "plan"
)

// A Pass is a row of the Table. One without a function is a decision of its stage, which asks the
// policy whether it is enabled.
type Pass struct {
	Name     policy.Pass
	Stage    Stage
	Required bool // it cannot be disabled

	onGraph func(*graph.Graph, policy.Policy)
	onLoops func(*loop.Program, policy.Policy)
}

// Table has every pass, in the order in which they apply.
var Table = []Pass{
	{Name: policy.Simplify, Stage: Graph, onGraph: simplify},
	{Name: policy.OrderScatters, Stage: Graph, Required: true, onGraph: orderScatters},
	{Name: policy.FoldScales, Stage: Graph, onGraph: foldScales},
	{Name: policy.MergeMatMuls, Stage: Graph, onGraph: mergeMatMuls},
	{Name: policy.PairColumns, Stage: Graph, onGraph: pairColumns},
	{Name: policy.Float8MatMuls, Stage: Graph, onGraph: float8MatMuls},
	// From here on, what becomes of an attention's product must be a MatMul.
	{Name: policy.FindAttention, Stage: Graph, Required: true, onGraph: findAttention},
	{Name: policy.IntegerProducts, Stage: Graph, onGraph: integerProducts},
	{Name: policy.PadMatMuls, Stage: Graph, Required: true, onGraph: padMatMuls},
	{Name: policy.ReshapeConvs, Stage: Graph, onGraph: reshapeConvs},
	{Name: policy.SplitPhases, Stage: Graph, onGraph: splitPhases},
	{Name: policy.Pack, Stage: Graph, Required: true, onGraph: pack},
	{Name: policy.Quantize, Stage: Graph, Required: true, onGraph: quantize},
	{Name: policy.ChannelsLast, Stage: Graph, onGraph: channelsLast},
	{Name: policy.CheckUnderflow, Stage: Graph, Required: true, onGraph: checkUnderflow},
	{Name: policy.SplitReductions, Stage: Graph, onGraph: splitReductions},
	// A rewrite keeps each node's Order but not a view's Storage, so the rest work in place.
	{Name: policy.ChoosePrecision, Stage: Graph, Required: true, onGraph: choosePrecision},
	{Name: policy.FoldNorms, Stage: Graph, onGraph: foldNorms},
	{Name: policy.StageOperands, Stage: Graph, Required: true, onGraph: stageOperands},

	{Name: policy.Attention, Stage: Lowering},
	{Name: policy.SurveyMasks, Stage: Lowering},
	{Name: policy.Inline, Stage: Lowering},
	{Name: policy.Lower, Stage: Lowering, Required: true},

	{Name: policy.Fuse, Stage: Loops, onLoops: fuse.Producers},
	{Name: policy.FuseColumns, Stage: Loops, onLoops: fuse.Columns},
	{Name: policy.FuseSiblings, Stage: Loops, onLoops: fuse.Siblings},
	{Name: policy.Prologues, Stage: Loops, onLoops: fuse.Prologues},
	{Name: policy.RowStatistics, Stage: Loops, onLoops: fuse.RowStatistics},
	{Name: policy.Combo, Stage: Loops, onLoops: fuse.Combo},
	{Name: policy.InPlace, Stage: Loops, Required: true, onLoops: buffers.UpdateInPlace},
	{Name: policy.Branches, Stage: Loops, onLoops: fuse.Branches},

	{Name: policy.ReuseMemory, Stage: Arena},

	{Name: policy.ShapeRanges, Stage: Scheduling},
	{Name: policy.Vectorize, Stage: Scheduling},
	{Name: policy.Tiling, Stage: Scheduling},
	{Name: policy.Coarsen, Stage: Scheduling},
	{Name: policy.Persistent, Stage: Scheduling},
	{Name: policy.OnlineSoftmax, Stage: Scheduling},
	{Name: policy.TMA, Stage: Scheduling},
	{Name: policy.Interleave, Stage: Scheduling},
	{Name: policy.SplitFloats, Stage: Scheduling},

	{Name: policy.DependentLaunch, Stage: Plan},
}

// Optional lists the passes that can be disabled.
func Optional() (names []policy.Pass) {
	for _, pass := range Table {
		if !pass.Required {
			names = append(names, pass.Name)
		}
	}
	return names
}
