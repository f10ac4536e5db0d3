package memplan

import (
	"iter"

	"github.com/aotpack/aotpack/aot/internal/loop"
)

// A moment is when a kernel runs. Moments in different branches of one step have no order.
type moment struct{ step, branch, kernel int }

// everyBranch makes a moment last as long as its step.
const everyBranch = -1

// moments yields the program's kernels in order, each with its moment.
func moments(program *loop.Program) iter.Seq2[moment, loop.Kernel] {
	return func(yield func(moment, loop.Kernel) bool) {
		for i, step := range program.Steps {
			branches, ok := step.(loop.Parallel)
			if !ok {
				branches = loop.Parallel{step.Kernels()}
			}
			for j, branch := range branches {
				for k, kernel := range branch {
					if !yield(moment{i, j, k}, kernel) {
						return
					}
				}
			}
		}
	}
}

// precedes reports whether m is sure to be over before later starts.
func (m moment) precedes(later moment) bool {
	if m.step != later.step {
		return m.step < later.step
	}
	return m.branch == later.branch && m.branch != everyBranch && m.kernel < later.kernel
}

// widen returns m, or all of its step if other is in another branch of it.
func (m moment) widen(other moment) moment {
	if m.step == other.step && m.branch != other.branch {
		m.branch = everyBranch
	}
	return m
}
