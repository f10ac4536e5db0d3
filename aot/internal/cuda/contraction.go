package cuda

import (
	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

func (e *emitter) contraction(n *loop.Nest) {
	e.Portable = false
	batch, m, k, group := n.Axes[0], n.Axes[1], n.Inner, n.ResultsPerPoint()
	col := sym.Index("n", n.Axes[2].Extent().Scale(group))
	a, b := analyzeOperand(n.Operands[0], m, k, batch), analyzeOperand(n.Operands[1], col, k, batch)
	epilogue := &loop.Nest{Kind: loop.Pointwise{}, Axes: n.Axes, Stores: n.Stores}
	problem := gemm.Problem{
		Batch: batch.Extent(), M: m.Extent(), N: col.Extent(), K: k.Extent(),
		DType: n.Operands[0].DType, TF32: n.Kind.(loop.Contraction).TF32, A: a.Operand, B: b.Operand,
		MaxLanes: int(min(e.epilogueLanes(epilogue, n.Axes[2])*group, maxLanes)), EpilogueCost: instructions(epilogue.Values()) / int(group),
	}
	if a.value.Op == loop.Load {
		problem.DType = a.value.Buffer.DType
	}
	config, fromRegisters := e.chooseGEMM(problem, int(group))
	config, staged := e.stageOutputs(n, config)
	if staged == nil {
		config = fromRegisters
	}
	e.explainf("gemm", "%v on %v, for %v × [%v, %v] by [%v, %v]", config, e.arch, problem.Batch, problem.M, problem.K, problem.K, problem.N)
	e.useTemplate(config.Header(), config.Struct())
	e.Threads, e.minBlocks, e.SharedBytes, e.Cluster = config.Threads, config.MinBlocks, config.SharedBytes, config.Cluster
	e.Blocks = config.Grid(problem, Multiprocessors)

	for _, o := range staged {
		e.linef("constexpr %s %s{%d};", o.Type(), o.name, o.Offset)
	}
	e.nested(config.Function()+"<Config>(", ");", func() {
		e.linef("%s,", e.templateSizes(problem.Batch, problem.M, problem.N, problem.K))
		e.operandHook(a, config.A, "batch", "m", "k")
		e.operandHook(b, config.B, "batch", "k", "n")
		accumulator := gemm.Accumulator(problem.DType)
		s, stores := e.epilogueScope(n, splitLoop(n.Axes[2], int64(config.Lanes)/group), accumulator)
		end := ","
		if n.Kind.(loop.Contraction).Terms.Always() {
			end = ""
		}
		if staged != nil {
			s.storeByTMA(n, stores, accumulator, staged, end)
		} else {
			s.epilogueHook(n, stores, accumulator, "", end)
		}
		if !n.Kind.(loop.Contraction).Terms.Always() {
			e.hook([]string{"batch", "m", "n", "k"}, "", "", func() { e.returnValue(e.program.Pool.Term(a.value, b.value, n.Kind.(loop.Contraction).Terms)) })
		}
	})
}
