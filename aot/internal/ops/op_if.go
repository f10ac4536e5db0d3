package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// ifThenElse builds a branch only if some run may take it, so another may hold anything.
func ifThenElse(c *call) *graph.Node {
	condition := c.condition(c.in(0))
	branches := [2]Subgraph{required[Subgraph](c, "then_branch"), required[Subgraph](c, "else_branch")}
	taken, onDims := c.decided(condition)
	if value, isFixed := taken.Const(); onDims && isFixed {
		return c.giveAll(branches[1-min(value, 1)]())
	}
	j := &junction{call: c, taken: taken, onDims: onDims}
	var outputs [2][]*graph.Node
	for i, branch := range branches {
		j.sides[i] = c.Side(func() []*graph.Node {
			outputs[i] = branch()
			return nil
		})
	}
	switch {
	case j.sides[0].Unfit != nil && j.sides[1].Unfit != nil:
		graph.Failf("%v", j.sides[0].Unfit)
	case j.sides[0].Unfit != nil:
		outputs[0] = make([]*graph.Node, len(outputs[1]))
	case j.sides[1].Unfit != nil:
		outputs[1] = make([]*graph.Node, len(outputs[0]))
	case onDims && !slices.EqualFunc(outputs[0], outputs[1], func(x, y *graph.Node) bool { return x.Rank() == y.Rank() }):
		// A tensor has one rank, so a package serves the side of the typical sizes.
		usual := taken.Typical()
		c.RequireEqual(taken, sym.Const(usual), "its sides give different ranks, so the condition must be as it is at the typical sizes; choose others with --dim")
		return c.giveAll(branches[1-usual]())
	}
	var results []func() *graph.Node
	for i, then := range needLength("the outputs of then_branch", outputs[0], len(outputs[1])) {
		results = append(results, j.join([2]*graph.Node{then, outputs[1][i]}))
	}
	if onDims {
		j.joined = c.IfPositive(taken, j.sides[0], j.sides[1])
	} else {
		j.joined = c.If(condition, j.sides[0], j.sides[1])
	}
	return c.giveAll(lists.Each(results, func(result func() *graph.Node) *graph.Node { return result() }))
}

// A junction makes tensors of one shape of whatever the sides of an If give.
type junction struct {
	*call
	taken  sym.Expr
	onDims bool
	sides  [2]*graph.Side
	joined []*graph.Node
}

// join takes a value from each side, or nil from one whose value is never used. The function that it
// returns gives the result, once the sides are joined.
func (j *junction) join(values [2]*graph.Node) func() *graph.Node {
	is := func(holds func(*graph.Node) bool) bool {
		return slices.ContainsFunc(values[:], func(n *graph.Node) bool { return n != nil && holds(n) })
	}
	switch {
	case values[0] == values[1]:
		return func() *graph.Node { return values[0] }
	case is(func(n *graph.Node) bool { return opened[maybe](n) != nil }):
		present := j.join(both(values, func(n *graph.Node) *graph.Node { return j.asMaybe(n).present }))
		element := j.join(both(values, func(n *graph.Node) *graph.Node { return j.asMaybe(n).element }))
		return func() *graph.Node { return contain(&maybe{present(), element()}) }
	case is(func(n *graph.Node) bool { return opened[sequence](n) != nil }):
		return j.joinSequences(values)
	}
	return j.joinTensors(both(values, NeedTensor))
}

func both[T any](values [2]*graph.Node, f func(*graph.Node) T) (results [2]T) {
	for i, n := range values {
		if n != nil {
			results[i] = f(n)
		}
	}
	return results
}

func (j *junction) joinSequences(values [2]*graph.Node) func() *graph.Node {
	s := both(values, needSequence)
	if s[0] == nil || s[1] == nil || s[0].stack != nil || s[1].stack != nil || s[0].count != s[1].count {
		var stacks [2]*graph.Node
		for i, side := range j.sides {
			if s[i] != nil && s[i].count.IsZero() && s[1-i] != nil {
				continue
			} else if s[i] != nil {
				j.Extend(side, func() { stacks[i] = j.stacked(s[i]) })
			}
		}
		for i, other := range []*graph.Node{stacks[1], stacks[0]} {
			if stacks[i] == nil && s[i] != nil && other != nil {
				stacks[i] = j.Splat(graph.Int(other.DType, 0), graph.With(other.Shape, 0, sym.Expr{}))
			}
		}
		if stacks[0] == nil && stacks[1] == nil {
			return func() *graph.Node { return listOf() }
		}
		stack := j.joinTensors(stacks)
		return func() *graph.Node { return rowsOf(stack()) }
	}
	var items []func() *graph.Node
	for i, item := range s[0].items {
		items = append(items, j.join([2]*graph.Node{item, s[1].items[i]}))
	}
	return func() *graph.Node {
		return listOf(lists.Each(items, func(item func() *graph.Node) *graph.Node { return item() })...)
	}
}

func (j *junction) joinTensors(values [2]*graph.Node) func() *graph.Node {
	for i, other := range []*graph.Node{values[1], values[0]} {
		if values[i] == nil {
			values[i] = j.Splat(graph.Int(other.DType, 0), other.Shape)
		}
	}
	x, y := values[0], values[1]
	if x.DType != y.DType || x.Rank() != y.Rank() {
		graph.Failf("one side gives %v%v and the other %v%v, but a tensor has one type and one rank", x.DType, x.Shape, y.DType, y.Shape)
	}
	// Where data decides, both fill a tensor that has room for either, and say how much of it counts.
	shape, sizes := slices.Clone(x.Shape), make([]func() *graph.Node, x.Rank())
	for axis, size := range y.Shape {
		if j.onDims {
			shape[axis] = size.Add(j.taken.Mul(x.Shape[axis].Sub(size)))
		} else if size != x.Shape[axis] {
			shape[axis] = sym.Max(positivePart(size), x.Shape[axis])
			sizes[axis] = j.joinTensors([2]*graph.Node{j.Iota(nil, x.Shape[axis]), j.Iota(nil, size)})
		}
	}
	same, index := func(i []sym.Expr) []sym.Expr { return i }, len(j.sides[0].Values)
	for i, side := range j.sides {
		j.Extend(side, func() {
			side.Values = append(side.Values, j.Padded(j.Use(values[i]), shape, graph.Int(x.DType, 0), same))
		})
	}
	return func() *graph.Node {
		result := j.joined[index]
		for axis, size := range sizes {
			if size != nil {
				result = j.Slice(result, axis, sym.Expr{}, j.measure(size(), upTo(shape[axis])), 1)
			}
		}
		return result
	}
}
