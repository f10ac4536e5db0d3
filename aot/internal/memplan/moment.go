package memplan

import "github.com/aotpack/aotpack/aot/internal/loop"

// A moment is when a kernel runs. Moments in different branches of one fork have no order.
type moment struct {
	kernel int
	fork   int // its first kernel; a kernel that is in none is a fork of its own
	branch int
}

// everyBranch makes a moment last as long as its fork.
const everyBranch = -1

func moments(program *loop.Program) []moment {
	all := make([]moment, len(program.Kernels))
	for i := range all {
		all[i] = moment{kernel: i, fork: i}
	}
	for _, fork := range program.Forks {
		for branch, start := range fork.Starts() {
			for i := start; i < fork[branch+1]; i++ {
				all[i] = moment{i, fork[0], branch}
			}
		}
	}
	return all
}

// precedes reports whether m is sure to be over before later starts.
func (m moment) precedes(later moment) bool {
	if m.fork != later.fork {
		return m.fork < later.fork
	}
	return m.branch == later.branch && m.branch != everyBranch && m.kernel < later.kernel
}

// widen returns m, or all of its fork if other is in another branch of it.
func (m moment) widen(other moment) moment {
	if m.fork == other.fork && m.branch != other.branch {
		m.branch = everyBranch
	}
	return m
}
