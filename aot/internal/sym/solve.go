package sym

import (
	"math"
	"slices"
	"sort"
)

// Narrow returns the part of the dimension's range that is left once the sizes at its two ends
// are taken away at which some slack is proved negative. It never leaves none.
func Narrow(dim Expr, slacks []Expr) Range {
	r := dim.Range()
	for _, slack := range slacks {
		if !slack.Uses(dim) {
			continue
		}
		failsWithin := func(from, to int64) bool {
			part := Const(from)
			if from < to {
				part = Dim(dim.Name(), Range{from, from, to})
			}
			return slack.Subst(Substitution{dim: part}).Scale(-1).Offset(-1).NonNegative()
		}
		r.Min += longestRun(r.Max-r.Min, func(n int64) bool { return failsWithin(r.Min, r.Min+n-1) })
		r.Max -= longestRun(r.Max-r.Min, func(n int64) bool { return failsWithin(r.Max-n+1, r.Max) })
	}
	r.Typical = min(max(r.Typical, r.Min), r.Max)
	return r
}

// longestRun returns 0, or else a length up to most for which holds is true and the next is not.
func longestRun(most int64, holds func(length int64) bool) int64 {
	if most == 0 || !holds(1) {
		return 0
	}
	return 1 + int64(sort.Search(int(most-1), func(i int) bool { return !holds(int64(i) + 2) }))
}

// Solve looks for sizes near the typical ones at which no slack is negative. It mends one slack
// after another by moving one dimension, and a slack that keeps failing counts for more each time.
// The search is short, so it may miss a rare solution.
func Solve(slacks []Expr) (Env, bool) {
	const rounds = 48
	var s search
	for _, slack := range slacks {
		for _, v := range slack.Vars() {
			if !slices.Contains(s.dims, v) {
				s.dims, s.sizes = append(s.dims, v), append(s.sizes, v.Range().Typical)
			}
		}
	}
	for _, slack := range slacks {
		s.conditions = append(s.conditions, &condition{slack, slack.Compile(s.dims, nil), 1})
	}
	for range rounds {
		solved := true
		for _, c := range s.conditions {
			if c.value(s.sizes) < 0 {
				solved = false
				c.weight++
				s.mend(c)
			}
		}
		if solved {
			env := Env{}
			for i, dim := range s.dims {
				env[dim] = s.sizes[i]
			}
			return env, true
		}
	}
	return nil, false
}

type search struct {
	dims       []Expr
	sizes      []int64
	conditions []*condition
}

type condition struct {
	slack  Expr
	value  func(sizes []int64) int64
	weight float64
}

// mend makes the move that costs least, of those that bring c nearer to being met.
func (s *search) mend(c *condition) {
	best, least, before := s.sizes, math.Inf(1), c.value(s.sizes)
	for i, dim := range s.dims {
		if !c.slack.Uses(dim) {
			continue
		}
		moved := slices.Clone(s.sizes)
		valueAt := func(size int64) int64 {
			moved[i] = size
			return c.value(moved)
		}
		for _, size := range candidates(dim.Range(), s.sizes[i], func(size int64) bool { return valueAt(size) >= 0 }) {
			if valueAt(size) <= before {
				continue
			}
			if cost := s.cost(moved); cost < least {
				best, least = slices.Clone(moved), cost
			}
		}
	}
	s.sizes = best
}

// cost weighs what fails, and by how much. The distance from the typical sizes only breaks ties.
func (s *search) cost(sizes []int64) (cost float64) {
	for _, c := range s.conditions {
		if value := c.value(sizes); value < 0 {
			cost += c.weight * (1 + math.Log(-float64(value)))
		}
	}
	for i, dim := range s.dims {
		cost += math.Abs(math.Log(float64(sizes[i]+1)/float64(dim.Range().Typical+1))) / 1024
	}
	return cost
}

// candidates returns the ends of r, and on each side of size the first few sizes that pass. Where
// none is near, they are those from which the sizes pass up to that end.
func candidates(r Range, size int64, passes func(int64) bool) []int64 {
	const reach, wanted = 1024, 32
	found := []int64{r.Min, r.Max}
	for _, side := range []struct{ step, room int64 }{{-1, size - r.Min}, {1, r.Max - size}} {
		at := func(distance int64) int64 { return size + side.step*distance }
		before := len(found)
		scan := func(from int64) {
			for d := from; d <= min(from+reach, side.room) && len(found) < before+wanted; d++ {
				if passes(at(d)) {
					found = append(found, at(d))
				}
			}
		}
		if scan(1); len(found) == before && passes(at(side.room)) {
			scan(int64(sort.Search(int(side.room), func(d int) bool { return passes(at(int64(d))) })))
		}
	}
	return found
}
