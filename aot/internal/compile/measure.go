package compile

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/plan"
)

func (e *entry) addMeasured(g *graph.Graph) {
	for _, n := range g.Measures() {
		size := n.Op.(graph.Measure).Size
		sizes := size.Range()
		e.dims = append(e.dims, size)
		e.Measured = append(e.Measured, &plan.Dim{
			Name: size.Name(), Min: sizes.Min, Typical: sizes.Typical, Max: sizes.Max, Node: uint32(n.Origins[len(n.Origins)-1]),
		})
	}
}

// stages is steps for a whole program, whose runs of measures each become one step.
func (v *variant) stages(launches []*plan.Launch) (steps []*plan.Step) {
	for i, stage := range loop.Stages(v.program.Steps) {
		steps = append(steps, v.steps(stage, &launches)...)
		var buffers []uint32
		for _, step := range stage {
			if measure, ok := step.(*loop.Measure); ok {
				buffers = append(buffers, v.buffer(measure.Buffer))
			}
		}
		if buffers != nil {
			steps = append(steps, (&plan.Measure{Buffers: buffers, WorkspaceBytes: v.expr(v.arena.Stages[i+1])}).Step())
		}
	}
	return steps
}

func (v *variant) stageOf(n *loop.Nest) int {
	return slices.IndexFunc(loop.Stages(v.program.Steps), func(steps []loop.Step) bool {
		return slices.Contains(slices.Concat(loop.KernelsOf(steps)...), n)
	})
}
