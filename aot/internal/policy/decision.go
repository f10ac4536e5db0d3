package policy

// A Decision is a choice among configs that tuning can settle. Kernels with equal Decisions must
// have equal candidates. Tuning files hold these texts, so they should not change without need.
type Decision struct{ Kernel, Shape, Architecture string }

// A Chooser picks among candidates, which come best guess first. Only so many are worth timing, but
// an earlier release may have timed the others. If it has no opinion it returns 0 and false.
type Chooser func(d Decision, candidates []string, worthTiming int) (index int, tuned bool)

// Choose returns the index of the candidate to use, and d if that was the Tuner's choice.
func (p Policy) Choose(d Decision, candidates []string, worthTiming int) (index int, tuned *Decision) {
	if p.Tuner != nil && len(candidates) > 1 {
		if index, ok := p.Tuner(d, candidates, worthTiming); ok {
			return index, &d
		}
	}
	return 0, nil
}
