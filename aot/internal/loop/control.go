package loop

import (
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A Repeat runs its Body Count times, or until the byte in Predicate, if it has one, is 0. With a
// Count of 0 or 1 it is a choice that dimensions make.
type Repeat struct {
	Count     sym.Expr
	Predicate *Buffer
	Trip      sym.Expr // numbers the trips, unless there is a Predicate
	Body      []Step
	// Next has the buffers that replace carried values at the end of a trip, until package buffers has placed them.
	Next []*Buffer
}

// A Choice runs its first side if the byte in Predicate is not 0, and otherwise its second.
type Choice struct {
	Predicate *Buffer
	Sides     [2][]Step
}

// Kernels returns those of one trip.
func (r *Repeat) Kernels() []Kernel { return KernelsOf(r.Body) }

// Kernels returns one side after the other.
func (c *Choice) Kernels() []Kernel { return KernelsOf(slices.Concat(c.Sides[:]...)) }

// KernelsOf returns all that steps may launch, in order.
func KernelsOf(steps []Step) (kernels []Kernel) {
	for _, step := range steps {
		kernels = append(kernels, step.Kernels()...)
	}
	return kernels
}

// Inside returns the lists of steps that step holds, and where it keeps the buffer that the host
// reads for it. That is nil for a step that only launches.
func Inside(step Step) (lists []*[]Step, read **Buffer) {
	switch step := step.(type) {
	case *Repeat:
		return []*[]Step{&step.Body}, &step.Predicate
	case *Choice:
		return []*[]Step{&step.Sides[0], &step.Sides[1]}, &step.Predicate
	case *Measure:
		return nil, &step.Buffer
	}
	return nil, nil
}

// Walk visits steps and all that they hold, each after those inside it.
func Walk(steps []Step, visit func(Step)) {
	for _, step := range steps {
		lists, _ := Inside(step)
		for _, list := range lists {
			Walk(*list, visit)
		}
		visit(step)
	}
}

// Reads returns the buffers that steps load from, or that the host reads for them, once for each that does.
func Reads(steps ...Step) (buffers []*Buffer) {
	Walk(steps, func(step Step) {
		if _, read := Inside(step); read == nil {
			for _, n := range slices.Concat(step.Kernels()...) {
				buffers = append(buffers, n.Reads()...)
			}
		} else if *read != nil {
			buffers = append(buffers, *read)
		}
	})
	return buffers
}

// Writes returns the buffers that steps store to, once for each nest that does.
func Writes(steps ...Step) (buffers []*Buffer) {
	for _, n := range slices.Concat(KernelsOf(steps)...) {
		buffers = append(buffers, n.Writes()...)
	}
	return buffers
}

// RewriteRuns replaces each longest run of steps that are kernels.
func RewriteRuns(steps []Step, rewrite func([]Kernel) []Step) (rewritten []Step) {
	var run []Kernel
	end := func() {
		if run != nil {
			rewritten, run = append(rewritten, rewrite(run)...), nil
		}
	}
	for _, step := range steps {
		if kernel, ok := step.(Kernel); ok {
			run = append(run, kernel)
			continue
		}
		end()
		lists, _ := Inside(step)
		for _, list := range lists {
			*list = RewriteRuns(*list, rewrite)
		}
		rewritten = append(rewritten, step)
	}
	end()
	return rewritten
}

const tripPrefix = "@trip"

// Trip returns the variable that numbers the trips of a Repeat within depth others. A kernel gets
// it as it gets a dimension, but nothing that the host works out may mention it.
func Trip(depth int, count sym.Expr) sym.Expr {
	if _, most := count.Bounds(); most > 1 {
		return sym.Dim(tripPrefix+strconv.Itoa(depth), sym.Range{Max: most - 1})
	}
	return sym.Expr{}
}

// TripDepth is the inverse of Trip, for any variable.
func TripDepth(variable sym.Expr) (depth int, ok bool) {
	digits, ok := strings.CutPrefix(variable.Name(), tripPrefix)
	depth, err := strconv.Atoi(digits)
	return depth, ok && err == nil
}

// MentionsTrip reports whether e changes from trip to trip.
func MentionsTrip(e sym.Expr) bool {
	return slices.ContainsFunc(e.Vars(), func(v sym.Expr) bool {
		_, ok := TripDepth(v)
		return ok
	})
}
