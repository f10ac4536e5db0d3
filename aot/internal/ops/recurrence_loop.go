package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// run takes so many states along the sequence, gives them as outputs, and returns every hidden one.
// projected is the inputs' share of the gates, as [time, batch, direction·gate·unit].
//
// A trip takes two steps. A step's product reads all of the hidden state, and so cannot overwrite it;
// but the second step can overwrite what the first has read, which spares a copy.
func (r *recurrence) run(projected *graph.Node, count int, next cell) *graph.Node {
	projected = r.withBiases(projected)
	steps, stride := r.x.Shape[0], int64(2)
	if steps == sym.One {
		stride = 1
	}
	trips := steps.Offset(stride - 1).Div(sym.Const(stride))
	states, rows := r.repeat(trips, r.initialStates(count), func(at func(*graph.Node) *graph.Node, states []*graph.Node) (_, rows []*graph.Node) {
		for k := range stride {
			shape := append(graph.Shape{trips}, r.state...)
			i := graph.Coords(shape) // trip, direction, batch, unit
			step := i[0].Scale(stride).Offset(k)
			time := r.timeOf(sym.Min(step, steps.Offset(-1)), i[1])
			made := next(func(gate int64) *graph.Node {
				column := i[1].Scale(r.gates).Offset(gate).Mul(r.state[2]).Add(i[3])
				return r.wide(at(r.View(projected, shape, graph.View{Index: []sym.Expr{time, i[2], column}})))
			}, states)
			made[0] = r.Cast(made[0], r.x.DType)
			rows = append(rows, made[0])
			if isLive := r.isLive(shape, step, time); isLive != nil {
				rows[k] = r.where(at(isLive), made[0], r.like(made[0], 0))
				for s, old := range states {
					made[s] = r.where(at(isLive), made[s], old)
				}
			}
			states = made
		}
		return states, rows
	})
	for s, state := range states {
		if r.optional(sequenceLengths) != nil { // ONNX Runtime gives zeros for an empty sequence.
			state = r.where(r.less(r.Number(tensor.Int32, 0), r.lengths()), state, r.like(state, 0))
		}
		r.give(1+s, r.timeFirst(r.Cast(state, r.x.DType)))
	}
	y := r.Reindex(r.Concat(0, rows...), append(graph.Shape{steps}, r.state...), func(i []sym.Expr) []sym.Expr {
		step := r.timeOf(i[0], i[1])
		return graph.With(i, 0, step.Mod(sym.Const(stride)).Mul(trips).Add(step.Div(sym.Const(stride))))
	})
	if r.flag("layout") {
		return r.Transpose(y, []int{2, 0, 1, 3})
	}
	return y
}

// initialStates returns the hidden state, and the cell's if there are two, which is kept wide.
func (r *recurrence) initialStates(count int) []*graph.Node {
	states := make([]*graph.Node, count)
	for s := range states {
		if states[s] = r.Splat(graph.Int(r.x.DType, 0), r.state); r.optional(initialHidden+s) != nil {
			states[s] = r.Cast(r.Conform(r.timeFirst(r.ranked(initialHidden+s, 3, 3)), r.state), r.x.DType)
		}
		if initialHidden+s == initialCell {
			states[s] = r.wide(states[s])
		}
	}
	return states
}

// timeOf returns the position that a direction is at in a step, and is its own inverse.
func (r *recurrence) timeOf(step, direction sym.Expr) sym.Expr {
	if r.text("direction", "") == "reverse" {
		direction = sym.One
	}
	last := r.x.Shape[0].Offset(-1)
	return sym.Max(sym.Min(step.Add(direction.Mul(last.Sub(step.Scale(2)))), last), sym.Expr{})
}

func (r *recurrence) lengths() *graph.Node {
	return r.along(r.Cast(r.Conform(needIndices(r.in(sequenceLengths)), r.state[1:2]), tensor.Int32), 1, 3)
}

// isLive returns where a step lies within its sequence, or nil if it always does. A shorter sequence's
// backward direction waits until its end comes.
func (r *recurrence) isLive(shape graph.Shape, step, time sym.Expr) (isLive *graph.Node) {
	if steps := r.x.Shape[0]; !sym.Within(step, steps) {
		isLive = r.less(r.Iota(shape, step), r.Iota(nil, steps))
	}
	if r.optional(sequenceLengths) == nil {
		return isLive
	}
	isWithin := r.less(r.Cast(r.Iota(shape, time), tensor.Int32), r.lengths())
	if isLive == nil {
		return isWithin
	}
	return r.Map(graph.And, isLive, isWithin)
}

// repeat is Loop, but needs none for a single trip. The body's at picks the trip's row of a tensor.
func (c *call) repeat(trips sym.Expr, initial []*graph.Node,
	body func(at func(*graph.Node) *graph.Node, carried []*graph.Node) (next, rows []*graph.Node),
) (final, stacks []*graph.Node) {
	if trips != sym.One {
		return c.Loop(trips, initial, func(trip *graph.Node, carried []*graph.Node) (next, rows []*graph.Node) {
			return body(func(x *graph.Node) *graph.Node { return c.Row(x, 0, trip) }, carried)
		})
	}
	final, stacks = body(func(x *graph.Node) *graph.Node { return c.drop(x, 0) }, initial)
	for i, row := range stacks {
		stacks[i] = c.insert(row, 0)
	}
	return final, stacks
}
