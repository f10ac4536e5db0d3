package memplan

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
)

// A moment is when a kernel runs. Moments in different branches of one step have no order.
type moment struct{ step, branch, kernel int }

// everyBranch makes a moment last as long as its step.
const everyBranch = -1

// A clock goes through a program's steps, and tells of each buffer that they touch.
type clock struct {
	step    int
	touches map[*loop.Buffer]int // in the whole program
	touch   func(*loop.Buffer, moment)
}

func touched(steps ...loop.Step) []*loop.Buffer {
	return slices.Concat(loop.Reads(steps...), loop.Writes(steps...))
}

func count(buffers []*loop.Buffer) map[*loop.Buffer]int {
	counts := map[*loop.Buffer]int{}
	for _, buffer := range buffers {
		counts[buffer]++
	}
	return counts
}

func (c *clock) run(steps []loop.Step) {
	for _, step := range steps {
		lists, read := loop.Inside(step)
		if read == nil {
			c.launch(step)
			continue
		}
		// What outlasts a trip is in use during all of it.
		var lasting []*loop.Buffer
		if _, repeats := step.(*loop.Repeat); repeats {
			lasting = touched(step)
			inside := count(lasting)
			lasting = slices.DeleteFunc(lasting, func(b *loop.Buffer) bool { return inside[b] == c.touches[b] })
		} else if *read != nil {
			c.hold(*read)
		}
		c.hold(lasting...)
		for _, list := range lists {
			c.run(*list)
		}
		c.hold(lasting...)
	}
}

// hold touches buffers in a step of their own.
func (c *clock) hold(buffers ...*loop.Buffer) {
	for _, buffer := range buffers {
		c.touch(buffer, moment{step: c.step})
	}
	c.step++
}

func (c *clock) launch(step loop.Step) {
	branches, ok := step.(loop.Parallel)
	if !ok {
		branches = loop.Parallel{step.Kernels()}
	}
	for j, branch := range branches {
		for k, kernel := range branch {
			for _, n := range kernel {
				for _, buffer := range touched(loop.Kernel{n}) {
					c.touch(buffer, moment{c.step, j, k})
				}
			}
		}
	}
	c.step++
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
