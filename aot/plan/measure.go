package plan

import "slices"

// Step returns the step that takes the measure.
func (m *Measure) Step() *Step { return &Step{Kind: &Step_Measure{m}} }

// AllDims returns the dimensions that expressions count: the inputs', and then the measured.
func (e *Entry) AllDims() []*Dim { return slices.Concat(e.Dims, e.Measured) }

func (e *Entry) dim(index int64) *Dim {
	if int(index) < len(e.Dims) {
		return e.Dims[index]
	}
	return e.Measured[int(index)-len(e.Dims)]
}

// Needs has, for each expression, how many of the measured dimensions must be bound before it has a
// value. It is nil if the entry has none.
type Needs []int

// Needs returns those of e's expressions.
func (e *Entry) Needs() Needs {
	if len(e.Measured) == 0 {
		return nil
	}
	needs := make(Needs, len(e.Exprs))
	for i, x := range e.Exprs {
		if x.Op == Expr_DIM {
			needs[i] = max(int(x.Value)+1-len(e.Dims), 0)
		} else if x.isBinary() {
			needs[i] = max(needs[x.A], needs[x.B])
		}
	}
	return needs
}

// Of returns the most that any of the expressions needs.
func (n Needs) Of(exprs ...uint32) (most int) {
	for i := 0; n != nil && i < len(exprs); i++ {
		most = max(most, n[exprs[i]])
	}
	return most
}

// Blank overwrites the values of the expressions that wait for a measure, and returns them all.
func (n Needs) Blank(values []int64, with int64) []int64 {
	for expr, need := range n {
		if need > 0 {
			values[expr] = with
		}
	}
	return values
}

// A Stage is the steps from one measure to the next. Most variants are one stage.
type Stage struct {
	Known          int    // how many measured dimensions are bound when it starts
	WorkspaceBytes uint32 // expr
	Steps          []*Step
	Measure        *Measure // which follows the steps; nil in the last stage
}

// Stages cuts v at its measures.
func (v *Variant) Stages() (stages []Stage) {
	stage, first := Stage{WorkspaceBytes: v.WorkspaceBytes}, 0
	for i, step := range v.Steps {
		if m := step.GetMeasure(); m != nil {
			stage.Steps, stage.Measure = v.Steps[first:i], m
			stages = append(stages, stage)
			stage, first = Stage{Known: stage.Known + len(m.Buffers), WorkspaceBytes: m.WorkspaceBytes}, i+1
		}
	}
	stage.Steps = v.Steps[first:]
	return append(stages, stage)
}

// Buffers lists those that the stage touches, some of them more than once.
func (s Stage) Buffers() (buffers []uint32) {
	for step := range Walk(s.Steps) {
		for _, l := range step.launches() {
			buffers = append(buffers, l.Buffers()...)
		}
		if loop := step.GetLoop(); loop != nil && loop.Predicate != nil {
			buffers = append(buffers, *loop.Predicate)
		} else if branch := step.GetBranch(); branch != nil {
			buffers = append(buffers, branch.Predicate)
		}
	}
	return append(buffers, s.Measure.GetBuffers()...)
}

// CheckMeasured checks the last of dims, which has been measured: its range, and each guard that
// waited for it.
func (e *Entry) CheckMeasured(dims []int64) error {
	last := len(dims) - 1
	if err := e.dim(int64(last)).checkRange(dims[last]); err != nil {
		return err
	}
	return e.checkGuards(dims, e.Evaluate(dims, 1))
}
