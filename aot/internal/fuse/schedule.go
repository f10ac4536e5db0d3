package fuse

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
)

// A task is a kernel in the making.
type task struct {
	nests         loop.Kernel
	reads, writes []*loop.Buffer
	place         int // in the schedule; -1 once it has been merged away
}

// A schedule is a list of tasks, each after those that it depends on.
type schedule struct {
	tasks            []*task // nil where one has been merged away
	readers, writers map[*loop.Buffer][]*task
}

func newSchedule(kernels []loop.Kernel) *schedule {
	s := &schedule{readers: map[*loop.Buffer][]*task{}, writers: map[*loop.Buffer][]*task{}}
	for place, kernel := range kernels {
		t := s.register(kernel)
		t.place, s.tasks = place, append(s.tasks, t)
	}
	return s
}

func (s *schedule) register(nests loop.Kernel) *task {
	t := &task{nests: nests}
	for _, n := range nests {
		t.reads, t.writes = append(t.reads, n.Reads()...), append(t.writes, n.Writes()...)
		if n.IsScatter() {
			t.reads = append(t.reads, n.Writes()...)
		}
	}
	for _, buffer := range t.reads {
		s.readers[buffer] = append(s.readers[buffer], t)
	}
	for _, buffer := range t.writes {
		s.writers[buffer] = append(s.writers[buffer], t)
	}
	return t
}

func (s *schedule) remove(t *task) {
	for _, buffer := range slices.Concat(t.reads, t.writes) {
		for _, index := range []map[*loop.Buffer][]*task{s.readers, s.writers} {
			index[buffer] = slices.DeleteFunc(index[buffer], func(other *task) bool { return other == t })
		}
	}
	t.place = -1
}

func (s *schedule) steps() (steps []loop.Step) {
	for _, t := range s.tasks {
		if t != nil {
			steps = append(steps, t.nests)
		}
	}
	return steps
}

// before returns the tasks of index that touch one of buffers and come before t, the latest first.
func before(t *task, index map[*loop.Buffer][]*task, buffers []*loop.Buffer) []*task {
	var found []*task
	for _, buffer := range buffers {
		for _, other := range index[buffer] {
			if other.place < t.place {
				found = append(found, other)
			}
		}
	}
	slices.SortFunc(found, func(a, b *task) int { return b.place - a.place })
	return slices.Compact(found)
}

func (s *schedule) producers(t *task) []*task { return before(t, s.writers, t.reads) }

// between returns the tasks between first and last that depend on first, and whether last depends
// on one of them, so that the two cannot become one.
func (s *schedule) between(first, last *task) (dependents map[*task]bool, blocked bool) {
	dependents = map[*task]bool{}
	for pending := []*task{first}; len(pending) > 0; pending = pending[1:] {
		t := pending[0]
		for _, buffer := range t.writes {
			for _, reader := range s.readers[buffer] {
				if reader == last && t != first {
					return nil, true
				}
				if reader.place > t.place && reader.place < last.place && !dependents[reader] {
					dependents[reader], pending = true, append(pending, reader)
				}
			}
		}
	}
	return dependents, false
}

// merge replaces first and last, which are not blocked, by one task. The tasks between them that
// depend on first move behind it.
func (s *schedule) merge(first, last *task, nests loop.Kernel) *task {
	dependents, _ := s.between(first, last)
	from, to := first.place, last.place
	s.remove(first)
	s.remove(last)
	merged := s.register(nests)
	ahead, behind := []*task{nil}, []*task{merged}
	for _, t := range s.tasks[from+1 : to] {
		if dependents[t] {
			behind = append(behind, t)
		} else {
			ahead = append(ahead, t)
		}
	}
	for i, t := range append(ahead, behind...) {
		if s.tasks[from+i] = t; t != nil {
			t.place = from + i
		}
	}
	return merged
}
