package fuse

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/plan"
)

// A short kernel mostly waits, for its launch and its first loads, and another can run meanwhile.
// Times are nanoseconds, measured on an H200 with towers of small matrix products.
const (
	waitTime = 1500
	// forkTime is what a graph loses by branching and joining again.
	forkTime = 500
	// maxBusyTime is the work above which a kernel fills the device by itself.
	maxBusyTime = 4000

	bytesInNanosecond, flopsInNanosecond = 2000, 400_000

	// Branches complicate a graph, so they must save this share of the whole run.
	leastSavingShare = 1.0 / 50
	// Each branch needs workspace of its own, at the largest shape too.
	maxBranches, maxBufferBytes = 8, 64 << 20

	maxForkKernels = 256
)

// A step is a kernel, as the search for branches sees it.
type step struct {
	*task
	after []*task // those that it must follow, of the ones near enough to share a fork
	busy  int     // the time that its work takes the whole device
	alone bool    // it may be in no branch
}

// Branches finds the runs of kernels whose branches save the most time side by side, and makes a Parallel of each.
func Branches(program *loop.Program, p policy.Policy) { inRuns(program, p, (*fuser).fork) }

func (f *fuser) fork() (forked []loop.Step) {
	steps, serial := make([]step, len(f.tasks)), 0
	for i, t := range f.tasks {
		after := slices.DeleteFunc(append(f.producers(t), before(t, f.readers, t.writes)...), func(earlier *task) bool {
			return earlier.place <= t.place-maxForkKernels
		})
		busy := busyTime(t.nests)
		// A user's kernel may take any time, and may update a buffer in place.
		steps[i] = step{t, after, busy, busy > maxBusyTime || needsMuchWorkspace(t) || loop.Is[loop.Call](t.nests[0])}
		serial += waitTime + busy
	}
	ends, saved := bestForks(steps)
	if float64(saved) < leastSavingShare*float64(serial) {
		f.policy.Explainf(policy.Branches, "all kernels run in order, since branches would save about %d ns of %d", saved, serial)
		return f.steps()
	}
	for first := 0; first < len(steps); first = max(first+1, ends[first]) {
		if ends[first] == 0 {
			forked = append(forked, steps[first].nests)
			continue
		}
		run := branches{first: first}
		for _, s := range steps[first:ends[first]] {
			run.add(s)
		}
		var parallel loop.Parallel
		for _, members := range run.members() {
			var branch []loop.Kernel
			for _, i := range members {
				branch = append(branch, steps[i].nests)
			}
			parallel = append(parallel, branch)
			f.policy.Explainf(policy.Branches, "%s is branch %d of %d, which side by side save about %d ns",
				loop.Describe(f.sources, slices.Concat(branch...).Origins()), len(parallel), run.count, run.saving())
		}
		forked = append(forked, parallel)
	}
	return forked
}

func needsMuchWorkspace(t *task) bool {
	return slices.ContainsFunc(t.writes, func(b *loop.Buffer) bool {
		_, most := b.Bytes().Bounds()
		return b.Space == plan.Buffer_ARENA && most > maxBufferBytes
	})
}

func busyTime(kernel loop.Kernel) (nanoseconds int) {
	for _, n := range kernel {
		nanoseconds += int(max(n.BytesMoved().Typical()/bytesInNanosecond, n.Flops().Typical()/flopsInNanosecond))
	}
	return nanoseconds
}

// bestForks returns, for each step, the end of the fork that should start there if none has started
// earlier, or 0; and the time that those forks save.
func bestForks(steps []step) (ends []int, total int) {
	ends, saved := make([]int, len(steps)), make([]int, len(steps)+1)
	for first := len(steps) - 1; first >= 0; first-- {
		saved[first] = saved[first+1]
		run := branches{first: first}
		for _, s := range steps[first:min(first+maxForkKernels, len(steps))] {
			if s.alone {
				break
			}
			run.add(s)
			if sum := run.saving() + saved[s.place+1]; run.count <= maxBranches && sum > saved[first] {
				saved[first], ends[first] = sum, s.place+1
			}
		}
	}
	return ends, saved[0]
}

// branches are the connected parts of a run of steps, kept as a forest of disjoint sets.
type branches struct {
	first   int   // the place of the run's first step
	parent  []int // of each step, counted from first; a root is its own
	elapsed []int // the time of each root's branch
	count   int

	longest, busy int
}

func (b *branches) root(i int) int {
	for b.parent[i] != i {
		b.parent[i] = b.parent[b.parent[i]]
		i = b.parent[i]
	}
	return i
}

func (b *branches) add(s step) {
	self, elapsed := len(b.parent), waitTime+s.busy
	b.parent = append(b.parent, self)
	b.count, b.busy = b.count+1, b.busy+s.busy
	for _, earlier := range s.after {
		if earlier.place < b.first {
			continue
		}
		if root := b.root(earlier.place - b.first); root != self {
			b.parent[root], elapsed, b.count = self, elapsed+b.elapsed[root], b.count-1
		}
	}
	b.elapsed, b.longest = append(b.elapsed, elapsed), max(b.longest, elapsed)
}

func (b *branches) saving() int {
	serial := len(b.parent)*waitTime + b.busy
	return serial - max(b.longest, waitTime+b.busy) - forkTime
}

// members lists the places of each branch's steps, in order.
func (b *branches) members() (lists [][]int) {
	var roots []int
	for i := range b.parent {
		root := b.root(i)
		k := slices.Index(roots, root)
		if k < 0 {
			k, roots, lists = len(roots), append(roots, root), append(lists, nil)
		}
		lists[k] = append(lists[k], b.first+i)
	}
	return lists
}
