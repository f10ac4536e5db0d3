package plantest

import (
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
)

// Parallel adds a group whose branches are the launches that each function adds.
func (p *Plan) Parallel(branches ...func()) {
	group := new(plan.Parallel)
	for _, branch := range branches {
		chain := new(plan.Chain)
		for _, s := range p.collect(branch) {
			chain.Launches = append(chain.Launches, s.Kind.(*plan.Step_Launch).Launch)
		}
		group.Branches = append(group.Branches, chain)
	}
	*p.steps = append(*p.steps, group.Step())
}

// Loop adds a loop of so many trips over the steps that body adds.
func (p *Plan) Loop(count any, body func()) {
	loop := &plan.Loop{Count: p.Size(count).Index, Body: p.collect(body)}
	*p.steps = append(*p.steps, loop.Step())
}

// While is like Loop, but ends early once the predicate's first byte is 0.
func (p *Plan) While(predicate Buffer, count any, body func()) {
	loop := &plan.Loop{Count: p.Size(count).Index, Predicate: (*uint32)(&predicate), Body: p.collect(body)}
	*p.steps = append(*p.steps, loop.Step())
}

// If adds a branch between the steps that two functions add. Either may be nil.
func (p *Plan) If(predicate Buffer, then, otherwise func()) {
	branch := &plan.Branch{Predicate: uint32(predicate), Then: p.collect(then), Else: p.collect(otherwise)}
	*p.steps = append(*p.steps, branch.Step())
}

// Measure ends a stage of the entry's only variant, and returns the dimension that the buffer sizes.
// The inputs' dimensions must have been added. Scratch that is added later belongs to later stages.
func (p *Plan) Measure(name string, most int64, size Buffer) Expr {
	entry, memory := p.Entry, p.memory[p.Entry.Name]
	p.Manifest.Nodes = append(p.Manifest.Nodes, &plan.Node{Name: name, OpType: "Test"})
	entry.Measured = append(entry.Measured, &plan.Dim{Name: name, Max: most, Node: uint32(len(p.Manifest.Nodes) - 1)})
	memory.stages = append(memory.stages, memory.workspace.Index)
	*p.steps = append(*p.steps, (&plan.Measure{Buffers: []uint32{uint32(size)}}).Step())
	return p.add(&plan.Expr{Op: plan.Expr_DIM, Value: int64(len(entry.AllDims()) - 1)})
}

func (m *memory) sizeWorkspaces(v *plan.Variant) {
	sizes := append(slices.Clone(m.stages), m.workspace.Index)
	v.WorkspaceBytes = sizes[0]
	for i, stage := range v.Stages()[:len(m.stages)] {
		stage.Measure.WorkspaceBytes = sizes[i+1]
	}
}

func (p *Plan) collect(add func()) (steps []*plan.Step) {
	outer := p.steps
	if p.steps = &steps; add != nil {
		add()
	}
	p.steps = outer
	return steps
}

// Branched makes the first launch a parallel group of one branch, so that a test of failures meets
// the driver calls that branches make. It returns p.
func (p *Plan) Branched() *Plan {
	first := &plan.Chain{Launches: []*plan.Launch{p.Variant.Steps[0].GetLaunch()}}
	p.Variant.Steps[0] = (&plan.Parallel{Branches: []*plan.Chain{first}}).Step()
	return p
}
