// Package memplan places a program's intermediate buffers in one arena.
//
// Sizes are symbolic, so offsets cannot be packed as numbers. The arena is instead a row of slots,
// each as large as the largest of the buffers that take turns in it.
package memplan

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

const alignment = 256

// An Arena gives each intermediate buffer its offset in bytes.
type Arena struct {
	Offsets map[*loop.Buffer]sym.Expr
	Bytes   sym.Expr // by the end of a run
	// Stages has the size that each stage needs, which mentions no size that is measured later.
	Stages []sym.Expr
}

type slot struct {
	buffers   []*loop.Buffer
	bytes     sym.Expr
	stage     int    // the first that uses it, and the last that may make it larger
	busyUntil moment // when its latest buffer is last touched
}

// Plan lays out the arena. Two buffers share memory only if every kernel that touches one must have
// ended before any that touches the other starts.
func Plan(program *loop.Program, p policy.Policy) Arena {
	var slots []*slot
	stages, stageOf := loop.Stages(program.Steps), map[*loop.Buffer]int{}
	for i, steps := range slices.Backward(stages) {
		for _, buffer := range touched(steps...) {
			stageOf[buffer] = i
		}
	}
	for _, life := range lifetimes(program) {
		bytes, stage := life.buffer.Bytes().RoundUp(alignment), stageOf[life.buffer]
		open := slices.DeleteFunc(slices.Clone(slots), func(s *slot) bool { return s.stage < stage && !s.holds(life.buffer) })
		s := bestFit(open, bytes.Typical(), life.first)
		if s == nil || !p.Enabled(policy.ReuseMemory) {
			s = &slot{stage: stage}
			slots = append(slots, s)
		}
		if !s.holds(life.buffer) {
			s.bytes = sym.Max(s.bytes, bytes)
		}
		s.buffers, s.busyUntil = append(s.buffers, life.buffer), life.last
	}
	arena := Arena{Offsets: map[*loop.Buffer]sym.Expr{}}
	for stage := range stages {
		for ; len(slots) > 0 && slots[0].stage == stage; slots = slots[1:] {
			for _, buffer := range slots[0].buffers {
				arena.Offsets[buffer] = arena.Bytes
			}
			arena.Bytes = arena.Bytes.Add(slots[0].bytes)
		}
		arena.Stages = append(arena.Stages, arena.Bytes)
	}
	return arena
}

// holds reports whether s is sure to be large enough for buffer already.
func (s *slot) holds(buffer *loop.Buffer) bool {
	return slices.ContainsFunc(s.buffers, func(b *loop.Buffer) bool { return sym.LessEqual(buffer.Bytes(), b.Bytes()) })
}

// bestFit returns the smallest slot that is free by now and large enough, or else the largest free one.
func bestFit(slots []*slot, bytes int64, now moment) *slot {
	var best *slot
	var bestSpare int64
	for _, s := range slots {
		if !s.busyUntil.precedes(now) {
			continue
		}
		spare := s.bytes.Typical() - bytes
		if best == nil || (bestSpare < 0 && spare > bestSpare) || (spare >= 0 && spare < bestSpare) {
			best, bestSpare = s, spare
		}
	}
	return best
}

// A lifetime is when a buffer is first and last touched.
type lifetime struct {
	buffer      *loop.Buffer
	first, last moment
}

// lifetimes lists the intermediate buffers in the order of their first use.
func lifetimes(program *loop.Program) []*lifetime {
	var lives []*lifetime
	byBuffer := map[*loop.Buffer]*lifetime{}
	c := clock{touches: count(touched(program.Steps...)), touch: func(buffer *loop.Buffer, now moment) {
		if buffer.Space != plan.Buffer_ARENA {
			return
		}
		if byBuffer[buffer] == nil {
			byBuffer[buffer] = &lifetime{buffer, now, now}
			lives = append(lives, byBuffer[buffer])
		}
		life := byBuffer[buffer]
		life.first, life.last = life.first.widen(now), now.widen(life.last)
	}}
	c.run(program.Steps)
	return lives
}
