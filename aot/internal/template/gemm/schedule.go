package gemm

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
)

// maxFetchedAhead bounds the registers that wait through a main loop.
const maxFetchedAhead = 3

// Schedule is the template.Family of contractions.
func Schedule(c *template.Context, n *loop.Nest) (kernel.Part, kernel.Block) {
	o := operandsOf(c, n)
	p := o.problem()
	config, fromRegisters := choose(c, p)
	config, boxes := stageOutputs(c, n, config)
	if boxes == nil {
		config = fromRegisters
	}
	c.Explainf("gemm", "%v on %v, for %v × [%v, %v] by [%v, %v]", config, c.Target, p.Batch, p.M, p.K, p.K, p.N)

	t := config.common()
	if t.B.Interleaved {
		c.Hungry = policy.Interleave
	}
	epilogue := c.Epilogue(n, t.Lanes, Accumulator(p.DType), "batch", "m", "n")
	addRowWork(c, n, config, epilogue)
	epilogue.Early, epilogue.Boxes = plainLoads(epilogue, p.Group), boxes
	call := template.Call(config, p.Batch, p.M, p.N, p.K)
	call.Hooks = []kernel.Hook{config.hookOfA(o), config.hookOfB(o), epilogue}
	if p.Padded {
		call.Hooks = append(call.Hooks, o.termHook())
	}
	return kernel.Part{Blocks: config.Grid(p, target.Multiprocessors), Body: call}, t.Block
}

// plainLoads returns those that a main loop can make before it has the results. Where each
// result is made of a group of columns, they are so much narrower.
func plainLoads(e *kernel.Epilogue, group int) []*loop.Value {
	most := maxFetchedAhead
	if e.OfRow != nil { // A residual that is normed here brings a gain and a shift.
		most++
	}
	return template.First(most*group, slices.DeleteFunc(loop.Reachable(loop.Stored(e.Stores), e.IsOfRow), func(v *loop.Value) bool {
		return v.Op != loop.Load || len(v.Args) > 0 || (v.Uses(e.Lane) && !e.IsVectorLoad(v))
	}))
}
