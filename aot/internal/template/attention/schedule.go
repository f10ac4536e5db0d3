package attention

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Schedule is the template.Family of attention.
func Schedule(c *template.Context, n *loop.Nest) (kernel.Part, kernel.Block) {
	kind, batch, head, query, d, key := n.Kind.(loop.Attention), n.Axes[0], n.Axes[1], n.Axes[2], n.Axes[3], n.Inner
	q := template.NewOperand(n.Operands[0], query, kind.Feature, batch, head)
	k := template.NewOperand(n.Operands[1], key, kind.Feature, batch, head)
	v := template.NewOperand(n.Operands[2], key, d, batch, head)
	scores := analyzeScores(c.Pool, n)
	if q.Value.Buffer.DType.Size() == elementBytes && query.Extent() != sym.One && !c.Policy.FastMath {
		scores.quickenCaps(c.Pool)
	}
	p := Problem{
		Batch: batch.Extent(), Heads: head.Extent(), Queries: query.Extent(), Keys: key.Extent(),
		HeadSize: int(kind.Feature.Extent().Typical()), ValueSize: int(d.Extent().Typical()), DType: q.Value.Buffer.DType,
		Affine: q.Affine && k.Affine && v.Affine && key.Extent().Offset(-1).NonNegative(), Causal: scores.causal, ZeroMaskedRows: kind.ZeroMasked,
		MaxLanes: int(c.EpilogueLanes(n)), HasLength: kind.HasLength, Uneven: kind.Uneven, SplitFloats: c.Policy.Enabled(policy.SplitFloats),
		Group:          GroupOf(c.Pool, head, k.Value, v.Value, c.Pool.Index(scores.begin), c.Pool.Index(scores.end)),
		GuessableRange: scores.isGuessable(c.Pool),
		FixedSteps:     hasFixedStep(k.Value, key) && hasFixedStep(v.Value, key),
	}
	if scores.value.Op != loop.Result {
		p.ScoreLanes, p.ScoreCost = 1, template.Instructions(scores.value)
		if key.Extent().MultipleOf(2) {
			p.ScoreLanes = 2
		}
	}
	survey, bare := n.Operands[4:], splitMask(c.Pool, scores.value).bare
	if len(survey) > 0 { // A mask that differs between queries is most likely causal.
		p.Surveyed, p.ScoreCost, p.Causal = true, template.Instructions(bare), p.Causal || survey[0].Uses(query)
	}
	p.PureScores = p.Surveyed || dependsOnResultAlone(scores.value)
	config := choose(c, p)
	t, call := config.common(), template.Call(config, p.Batch, p.Heads, p.Queries, p.Keys)

	scoreHook, rangeHook := hookOfScores(c.Pool, scores.value, key, t.scoreLanes), kernel.Hook(kernel.NamedHook("all_keys"))
	if p.Surveyed {
		findings := &kernel.StructHook{Params: strings.Fields("batch head query"), Type: "MaskSurvey", Values: survey}
		scoreHook = &kernel.WrappedHook{Function: "surveyed", Hooks: []kernel.Hook{findings, hookOfScores(c.Pool, bare, key, t.scoreLanes), scoreHook}}
	}
	if scores.causal {
		hook := &kernel.IndexHook{
			Params: strings.Fields("batch head query"), Format: "KeyRange{0, int(%s)}", Indices: []sym.Expr{scores.end}, Loaded: scores.loaded(c.Pool),
		}
		if rangeHook = hook; !scores.begin.IsZero() {
			hook.Format, hook.Indices = "KeyRange{int(%s), int(%s)}", []sym.Expr{scores.begin, scores.end}
		}
	}
	call.Scalars = []graph.Scalar{graph.Float(tensor.Float32, scores.scale)}
	call.Hooks = []kernel.Hook{
		q.Hook(t.Q, "batch", "head", "query", "d"), k.Hook(t.K, "batch", "head", "key", "d"), v.Hook(t.V, "batch", "head", "key", "d"),
		scoreHook, rangeHook, c.Epilogue(n, t.Lanes, tensor.Float32, "batch", "head", "query", "d"),
	}
	return kernel.Part{Blocks: config.Grid(p, target.Multiprocessors), Body: call}, t.Block
}

// hookOfScores returns the hook that computes value for so many keys at a time.
func hookOfScores(pool *loop.Pool, value *loop.Value, key sym.Expr, lanes int) kernel.Hook {
	if value.Op == loop.Result {
		return kernel.NamedHook("keep_scores")
	}
	keys := kernel.SplitLoop(key, int64(lanes))
	return &kernel.TransformHook{
		Params: strings.Fields("batch head query key"), Split: keys, Name: "scores", Value: pool.Rewriter(keys.Subst()).Value(value),
	}
}

func hasFixedStep(load *loop.Value, key sym.Expr) bool {
	if key.IsZero() {
		return true
	}
	step, linear := load.Index.Stride(key)
	_, fixed := step.Const()
	return linear && fixed
}

// GroupOf returns the most neighbouring heads for which each of values is the same.
func GroupOf(pool *loop.Pool, head sym.Expr, values ...*loop.Value) int {
	const largest = 1 << 10
	heads, _ := head.Extent().Const()
	for size := min(heads, largest); size > 1; size-- {
		if heads%size != 0 {
			continue
		}
		groups := kernel.SplitLoop(head, size)
		if !slices.ContainsFunc(values, func(v *loop.Value) bool { return pool.Rewriter(groups.Subst()).Value(v).Uses(groups.Lane) }) {
			return int(size)
		}
	}
	return 1
}

func choose(c *template.Context, p Problem) Config {
	c.Focus(&p.Batch, &p.Heads, &p.Queries, &p.Keys)
	shape := fmt.Sprintf("%v batch=%d heads=%d queries=%d keys=%d sizes=%d,%d affine=%t causal=%t scores=%d,%d lanes=%d", p.DType,
		p.Batch.Typical(), p.Heads.Typical(), p.Queries.Typical(), p.Keys.Typical(), p.HeadSize, p.ValueSize,
		p.Affine, p.Causal, p.ScoreLanes, p.ScoreCost, p.MaxLanes)
	if p.Surveyed {
		shape += " surveyed"
	}
	if p.Queries == sym.One && !p.Uneven {
		shape += fmt.Sprint(" group=", p.Group)
	}
	all := Candidates(p, c.Target)
	config := template.Choose(c, "aotpack::attention", shape, template.First(template.MaxCandidates, all), all)
	c.Explainf("attention", "%v on %v, for %s", config, c.Target, shape)
	return config
}
