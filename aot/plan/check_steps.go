package plan

import (
	"fmt"
	"slices"
)

// A scope is what the steps being checked lie in.
type scope struct {
	variant  *Variant
	archs    archSet
	loops    []*Loop // from the outermost
	launches int     // checked so far
}

// steps checks all that does not depend on the dimensions' values.
func (c *checker) steps(in *scope, steps []*Step, depth int) {
	if c.inEntry("variant %q", in.variant.Name); !c.limit("levels of steps", depth, maxNesting) {
		return
	}
	for _, s := range steps {
		c.inEntry("variant %q, before launch %d", in.variant.Name, in.launches)
		switch kind := s.Kind.(type) {
		case *Step_Launch, *Step_Parallel:
			for _, l := range s.launches() {
				c.inEntry("variant %q, launch %d", in.variant.Name, in.launches)
				c.launch(in, l)
				in.launches++
			}
		case *Step_Loop:
			if c.sizeExprs(kind.Loop.Count); kind.Loop.Predicate != nil {
				c.index("buffer", *kind.Loop.Predicate, len(in.variant.Buffers))
			}
			in.loops = append(in.loops, kind.Loop)
			c.steps(in, kind.Loop.Body, depth+1)
			in.loops = in.loops[:len(in.loops)-1]
		case *Step_Branch:
			c.index("buffer", kind.Branch.Predicate, len(in.variant.Buffers))
			c.steps(in, kind.Branch.Then, depth+1)
			c.steps(in, kind.Branch.Else, depth+1)
		case *Step_Measure:
			c.measure(in, kind.Measure, depth)
		default:
			c.require(false, "a step is empty")
		}
	}
}

// A runChecker checks steps at given values of the expressions.
type runChecker struct {
	m       *Manifest
	variant *Variant
	values  []int64
}

// steps returns how many steps and launches an executor goes through to capture the steps.
func (r *runChecker) steps(steps []*Step) (unrolled int64, err error) {
	for _, s := range steps {
		inside, err := r.step(s)
		if err != nil {
			return 0, err
		}
		if unrolled += max(inside, 1); unrolled > maxUnrolled {
			return 0, fmt.Errorf("variant %q unrolls to more than %d steps", r.variant.Name, maxUnrolled)
		}
	}
	return unrolled, nil
}

func (r *runChecker) step(s *Step) (unrolled int64, err error) {
	switch kind := s.Kind.(type) {
	case *Step_Loop:
		count := r.values[kind.Loop.Count]
		if count <= 0 {
			return 0, nil
		}
		if kind.Loop.Predicate != nil {
			return r.tested(*kind.Loop.Predicate, kind.Loop.Body)
		}
		unrolled, err = r.steps(kind.Loop.Body)
		return max(unrolled, 1) * min(count, maxUnrolled+1), err
	case *Step_Branch:
		return r.tested(kind.Branch.Predicate, slices.Concat(kind.Branch.Then, kind.Branch.Else))
	}
	launches := s.launches()
	for _, l := range launches {
		if l.Skipped(r.values) {
			continue
		}
		if err := r.m.checkLaunch(r.variant, l, r.values); err != nil {
			return 0, fmt.Errorf("variant %q, launch %d (%s): %w", r.variant.Name, slices.Index(r.variant.Launches(), l), r.m.Kernels[l.Kernel].Name, err)
		}
	}
	return int64(len(launches) + len(s.GetParallel().GetBranches())), nil
}

// tested checks steps that a predicate guards, which are captured once.
func (r *runChecker) tested(predicate uint32, steps []*Step) (unrolled int64, err error) {
	if b := r.variant.Buffers[predicate]; r.values[b.Bytes] < 1 {
		return 0, fmt.Errorf("variant %q: the predicate %q is empty", r.variant.Name, b.Name)
	}
	unrolled, err = r.steps(steps)
	return unrolled + 1, err
}
