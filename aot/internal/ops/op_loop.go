package ops

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	// MaxUnrolled is the most trips of a loop whose body is built for each, since its shapes change.
	MaxUnrolled = 256
	// MaxStacked is the most trips of a loop that stacks results and has no count to size them by.
	MaxStacked = 4096
	// maxCounted is the most trips that a CUDA graph is to hold one by one.
	maxCounted = 1 << 20
)

// A repetition is a Loop node.
type repetition struct {
	*call
	body    Subgraph
	limit   *graph.Node // the most trips; nil for any number
	first   *graph.Node // whether there is a first
	initial []*graph.Node

	// What attempts to build it have shown.
	isTested, stacks bool
	grows            []bool
}

var errLearnt = errors.New("the body has shown that the loop must be built in another way")

func loop(c *call) *graph.Node {
	r := &repetition{call: c, body: required[Subgraph](c, "body"), first: c.condition(cmp.Or(c.optional(1), c.truth(true)))}
	for i := 2; i < len(c.Inputs); i++ {
		r.initial, r.grows = append(r.initial, c.in(i)), append(r.grows, opened[sequence](c.in(i)) != nil)
	}
	if NeedTensor(c.optional(0)) != nil {
		r.limit = c.Cast(c.single(0), tensor.Int64)
	}
	r.stacks = slices.ContainsFunc(c.Outputs[min(len(r.initial), len(c.Outputs)):], func(name string) bool { return name != "" })
	var outputs []*graph.Node
	failure := errLearnt
	for errors.Is(failure, errLearnt) {
		learnt := fmt.Sprint(r.isTested, r.stacks, r.grows)
		if failure = c.Try(func() { outputs = r.rolled() }); failure != nil && learnt != fmt.Sprint(r.isTested, r.stacks, r.grows) {
			failure = errLearnt
		}
	}
	if failure != nil {
		if outputs = r.unrolled(); outputs == nil {
			graph.Failf("%v", failure)
		}
	}
	return c.giveAll(outputs)
}

// learn sets a flag, and then abandons the attempt that did not know of it.
func learn(flag *bool) {
	if !*flag {
		*flag = true
		graph.Failf("%v", errLearnt)
	}
}

// count returns the most trips that the dimensions allow, and whether they are all that limits them.
func (r *repetition) count() (most sym.Expr, isExact bool) {
	most = sym.Const(math.MaxInt32)
	if r.limit != nil {
		if limit, ok := r.decided(r.limit); ok {
			_, highest := limit.Bounds()
			if _, isFixed := limit.Const(); !isFixed || highest <= maxCounted {
				most, isExact = positivePart(limit), true
			}
		}
	}
	starts, ok := r.decided(r.first)
	if !ok {
		return most, false
	}
	return most.Mul(starts), isExact || starts.IsZero()
}

// trip builds the body once, in which the condition is of course true.
func (r *repetition) trip(number *graph.Node, carried []*graph.Node) (goesOn *graph.Node, next, rows []*graph.Node) {
	outputs := r.body(append([]*graph.Node{number, r.truth(true)}, carried...)...)
	if len(outputs) <= len(carried) {
		graph.Failf("the body has %d outputs, but needs a condition and %d carried values", len(outputs), len(carried))
	}
	return r.condition(outputs[0]), outputs[1:][:len(carried)], r.tensors(outputs[1+len(carried):])
}

// rolled builds the body once for all trips. A tensor of one shape is carried, and whatever is
// appended to another value is stacked.
func (r *repetition) rolled() []*graph.Node {
	var fixed, wanted []int // among the carried values and the scan outputs
	for i, value := range r.initial {
		if !r.grows[i] && !graph.Is[container](value) {
			fixed = append(fixed, i)
		}
	}
	grown := make([]*growing, len(r.initial))
	final, stacks := r.repeat(pick(r.initial, fixed), func(number *graph.Node, carried []*graph.Node) (goesOn *graph.Node, next, rows []*graph.Node) {
		values := slices.Clone(r.initial)
		for i := range values {
			if k := slices.Index(fixed, i); k >= 0 {
				values[i] = carried[k]
			} else if r.grows[i] {
				values[i] = contain(&growing{carried: i})
			}
		}
		goesOn, next, rows = r.trip(number, values)
		wanted = slices.DeleteFunc(graph.Axes(0, len(rows)), func(k int) bool { return !r.wants(len(values) + k) })
		rows = pick(rows, wanted)
		for i, value := range next {
			if grown[i] = r.growth(i, values[i], value); grown[i] != nil {
				learn(&r.stacks)
				rows = append(rows, r.Concat(max(grown[i].axis, 0), grown[i].pieces...))
			}
		}
		return goesOn, pick(next, fixed), rows
	})
	outputs := append(slices.Clone(r.initial), make([]*graph.Node, len(r.results))...)
	for k, i := range fixed {
		outputs[i] = final[k]
	}
	for _, k := range wanted {
		outputs[len(r.initial)+k], stacks = stacks[0], stacks[1:]
	}
	for i, g := range grown {
		if g != nil {
			outputs[i], stacks = r.appended(r.initial[i], r.joinStack(stacks[0], max(g.axis, 0)), g.axis), stacks[1:]
		}
	}
	return outputs
}

// growth returns what a trip appends to the i-th carried value, if anything.
func (r *repetition) growth(i int, before, after *graph.Node) *growing {
	g := opened[growing](after)
	switch {
	case before == after:
		return nil
	case r.grows[i] && g != nil && g.carried == i:
		return g
	case !graph.Is[container](before) && !slices.Equal(before.Shape, NeedTensor(after).Shape):
		learn(&r.grows[i])
	case graph.Is[container](before):
		graph.Failf("carried value %d must keep its shape or be appended to, unless the loop has a fixed count of at most %d", i, MaxUnrolled)
	}
	return nil
}

func (r *repetition) appended(initial, added *graph.Node, axis int) *graph.Node {
	if axis >= 0 {
		if NeedTensor(initial).Size().IsZero() && initial.Rank() != added.Rank() { // as torch.cat allows
			return added
		}
		return r.Concat(axis, initial, added)
	}
	if s := needSequence(initial); !s.count.IsZero() {
		added = r.Concat(0, r.stacked(s), added)
	}
	return rowsOf(added)
}

// repeat makes a loop that tests a condition only if it must. Its stacks have a row for each trip made.
func (r *repetition) repeat(initial []*graph.Node, body func(number *graph.Node, carried []*graph.Node) (goesOn *graph.Node, next, rows []*graph.Node)) (final, stacks []*graph.Node) {
	most, isExact := r.count()
	if isExact && !r.isTested {
		return r.Loop(most, initial, func(number *graph.Node, carried []*graph.Node) (next, rows []*graph.Node) {
			goesOn, next, rows := body(number, carried)
			if value, _ := r.decided(goesOn); value != sym.One {
				learn(&r.isTested)
			}
			return next, rows
		})
	}
	_, highest := most.Bounds()
	isCapped := r.stacks && highest >= math.MaxInt32
	if isCapped {
		most = sym.Min(most, sym.Const(MaxStacked))
	}
	starts := func(number, condition *graph.Node) *graph.Node {
		if r.limit == nil {
			return condition
		}
		return r.Map(graph.And, condition, r.less(number, r.limit))
	}
	initial = append([]*graph.Node{starts(r.Number(tensor.Int64, 0), r.first)}, initial...)
	trips, final, stacks := r.While(most, initial, func(number *graph.Node, carried []*graph.Node) (next, rows []*graph.Node) {
		goesOn, next, rows := body(number, carried[1:])
		return append([]*graph.Node{starts(r.plus(number, 1), goesOn)}, next...), rows
	})
	if _, highest = most.Bounds(); isCapped || highest >= math.MaxInt32 {
		r.Assert(r.Map(graph.Not, final[0]), fmt.Sprintf("the loop makes more than the limit of %d trips; a count that does not depend on data lifts it", highest))
	}
	if len(stacks) > 0 {
		made := r.measure(trips, upTo(most))
		stacks = lists.Each(stacks, func(stack *graph.Node) *graph.Node { return r.Slice(stack, 0, sym.Expr{}, made, 1) })
	}
	return final[1:], stacks
}

// unrolled builds the body for each trip, if there are few and no data decides how many. Otherwise it returns nil.
func (r *repetition) unrolled() []*graph.Node {
	values, goesOn := r.initial, r.first
	var stacks [][]*graph.Node
	for trip := int64(0); ; trip++ {
		if r.limit != nil {
			goesOn = r.Map(graph.And, goesOn, r.less(r.Iota(nil, sym.Const(trip)), r.limit))
		}
		starts, ok := r.decided(goesOn)
		if most, isExact := r.count(); (ok && starts.IsZero()) || (isExact && most == sym.Const(trip)) {
			break
		} else if starts != sym.One || trip == MaxUnrolled || (isExact && !r.isTested && !sym.LessEqual(most, sym.Const(MaxUnrolled))) {
			return nil
		}
		var rows []*graph.Node
		if goesOn, values, rows = r.trip(r.Iota(nil, sym.Const(trip)), values); stacks == nil {
			stacks = make([][]*graph.Node, len(rows))
		}
		for k, row := range rows {
			stacks[k] = append(stacks[k], row)
		}
	}
	outputs := append([]*graph.Node{}, values...)
	for _, rows := range stacks {
		var stack *graph.Node
		if r.wants(len(outputs)) {
			stack = r.stacked(&sequence{items: rows})
		}
		outputs = append(outputs, stack)
	}
	return outputs
}

// appendTo is Concat for a first part that grows from trip to trip.
func (c *call) appendTo(g *growing) *graph.Node {
	pieces := c.tensors(c.all()[1:])
	if len(pieces) == 0 {
		return c.in(0)
	}
	along := c.axis(pieces[0], 0)
	if len(g.pieces) > 0 && along != g.axis {
		graph.Failf("a carried value may grow along only one axis")
	}
	return contain(&growing{g.carried, along, slices.Concat(g.pieces, pieces)})
}
