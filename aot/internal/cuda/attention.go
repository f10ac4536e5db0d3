package cuda

import (
	"strings"

	"github.com/aotpack/aotpack/aot/internal/attention"
	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/tensor"
)

func (e *emitter) attention(n *loop.Nest) {
	e.Portable = false
	batch, head, query, d, key := n.Axes[0], n.Axes[1], n.Axes[2], n.Axes[3], n.Inner
	q, k, v := analyzeOperand(n.Operands[0], query, n.Kind.(loop.Attention).Feature, batch, head), analyzeOperand(n.Operands[1], key, n.Kind.(loop.Attention).Feature, batch, head), analyzeOperand(n.Operands[2], key, d, batch, head)
	scores := e.analyzeScores(n)
	problem := attention.Problem{
		Batch: batch.Extent(), Heads: head.Extent(), Queries: query.Extent(), Keys: key.Extent(),
		HeadSize: int(n.Kind.(loop.Attention).Feature.Extent().Typical()), ValueSize: int(d.Extent().Typical()), DType: q.value.Buffer.DType,
		Affine: q.Affine && k.Affine && v.Affine && key.Extent().Offset(-1).NonNegative(), Causal: scores.causal, ZeroMaskedRows: n.Kind.(loop.Attention).ZeroMasked,
		MaxLanes: int(e.epilogueLanes(&loop.Nest{Kind: loop.Pointwise{}, Axes: n.Axes, Stores: n.Stores}, d)),
	}
	if scores.value.Op != loop.Result {
		problem.ScoreLanes, problem.ScoreCost = 1, instructions(loop.Reachable([]*loop.Value{scores.value}, nil))
		if key.Extent().MultipleOf(2) {
			problem.ScoreLanes = 2
		}
	}
	config := e.chooseAttention(problem)
	e.useTemplate(config.Header(), config.Struct())
	e.Threads, e.minBlocks, e.SharedBytes = config.Threads, config.MinBlocks, config.SharedBytes
	e.Blocks = config.Grid(problem, Multiprocessors)

	e.nested(config.Function()+"<Config>(", ");", func() {
		e.linef("%s, %s,", e.templateSizes(problem.Batch, problem.Heads, problem.Queries, problem.Keys), literal(graph.Float(tensor.Float32, scores.scale)))
		for i, feed := range []gemm.Feed{config.Q, config.K, config.V} {
			e.operandHook([]operand{q, k, v}[i], feed, "batch", "head", []string{"query", "key", "key"}[i], "d")
		}
		if problem.ScoreLanes == 0 {
			e.linef("keep_scores,")
		} else {
			e.scoreHook(scores.value, splitLoop(key, int64(problem.ScoreLanes)))
		}
		if scores.causal {
			e.hook(strings.Fields("batch head query"), "", ",", func() { e.linef("return KeyRange{0, int(%s)};", e.index(scores.end)) })
		} else {
			e.linef("all_keys,")
		}
		s, stores := e.epilogueScope(n, splitLoop(d, int64(config.Lanes)), tensor.Float32)
		e.hook(strings.Fields("batch head query d"), s.accParameter(tensor.Float32), "", func() { s.finishEpilogue(stores) })
	})
}
