package plan

import (
	"iter"
	"slices"
)

// Main returns the entry that a caller means when it names none.
func (m *Manifest) Main() *Entry { return m.Entries[0] }

// Step returns the step that makes the launch.
func (l *Launch) Step() *Step { return &Step{Kind: &Step_Launch{l}} }

// Step returns the step that runs the branches.
func (p *Parallel) Step() *Step { return &Step{Kind: &Step_Parallel{p}} }

// Step returns the step that runs the loop.
func (l *Loop) Step() *Step { return &Step{Kind: &Step_Loop{l}} }

// Step returns the step that takes the branch.
func (b *Branch) Step() *Step { return &Step{Kind: &Step_Branch{b}} }

// Walk yields each of the steps, followed by those inside it.
func Walk(steps []*Step) iter.Seq[*Step] {
	return func(yield func(*Step) bool) { walk(steps, yield) }
}

func walk(steps []*Step, yield func(*Step) bool) bool {
	for _, s := range steps {
		if !yield(s) || !walk(s.GetLoop().GetBody(), yield) || !walk(s.GetBranch().GetThen(), yield) || !walk(s.GetBranch().GetElse(), yield) {
			return false
		}
	}
	return true
}

// launches returns those of a launch or a parallel group, and none for a step that holds steps.
func (s *Step) launches() (launches []*Launch) {
	if l := s.GetLaunch(); l != nil {
		return []*Launch{l}
	}
	for _, branch := range s.GetParallel().GetBranches() {
		launches = append(launches, branch.Launches...)
	}
	return launches
}

// Launches lists every launch once, in the plan's order, however often a run makes it.
func (v *Variant) Launches() (launches []*Launch) {
	for s := range Walk(v.Steps) {
		launches = append(launches, s.launches()...)
	}
	return launches
}

// LaunchesFor lists the launches of every entry's variants for an architecture.
func (m *Manifest) LaunchesFor(arch string) (launches []*Launch) {
	for _, e := range m.Entries {
		launches = append(launches, e.launchesFor(arch)...)
	}
	return launches
}

func (e *Entry) launchesFor(arch string) (launches []*Launch) {
	for _, v := range e.Variants {
		if slices.Contains(v.Architectures, arch) {
			launches = append(launches, v.Launches()...)
		}
	}
	return launches
}

// Waits reports whether a run of v makes the host wait for the device between steps.
func (v *Variant) Waits() bool {
	for s := range Walk(v.Steps) {
		if s.GetMeasure() != nil || s.GetBranch() != nil || s.GetLoop() != nil && s.GetLoop().Predicate != nil {
			return true
		}
	}
	return false
}
