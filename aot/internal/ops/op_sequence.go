package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// containerOperators are those that may be given sequences and optionals.
var containerOperators = map[string]operator{
	"ConcatFromSequence": {concatFromSequence, 1, "axis new_axis"},
	"If":                 {ifThenElse, 1, "else_branch then_branch"},
	"Loop":               {loop, variadic, "body"},
	"Optional":           {optional, 1, "type"},
	"OptionalGetElement": {optionalGetElement, 1, ""},
	"OptionalHasElement": {optionalHasElement, 1, ""},
	"SequenceAt":         {sequenceAt, 2, ""},
	"SequenceEmpty":      {func(*call) *graph.Node { return listOf() }, 0, "dtype"},
	"SequenceErase":      {sequenceErase, 2, ""},
	"SequenceInsert":     {sequenceInsert, 3, ""},
	"SequenceLength":     {func(c *call) *graph.Node { return c.Iota(nil, needSequence(c.in(0)).count) }, 1, ""},
	"SequenceMap":        {sequenceMap, variadic, "body"},
}

func optional(c *call) *graph.Node {
	if c.optional(0) == nil {
		return contain(&maybe{present: c.truth(false)})
	}
	return c.in(0)
}

func optionalHasElement(c *call) *graph.Node {
	if c.optional(0) == nil {
		return c.truth(false)
	}
	return c.asMaybe(c.in(0)).present
}

func optionalGetElement(c *call) *graph.Node {
	m := opened[maybe](c.in(0))
	if m == nil {
		return c.in(0)
	}
	if m.element == nil {
		c.Require(sym.Const(-1), "the optional is always empty")
	}
	c.Assert(m.present, "the optional is empty")
	return m.element
}

func (c *call) asMaybe(n *graph.Node) *maybe {
	if m := opened[maybe](n); m != nil {
		return m
	}
	return &maybe{c.truth(true), n}
}

func splitToSequence(c *call) *graph.Node {
	x := c.in(0)
	axis, length := c.axis(x, 0), sym.One
	size := x.Shape[axis]
	switch split := c.optional(1); {
	// ONNX has a split override keepdims, but PyTorch writes unbind with both, and ONNX Runtime obliges.
	case c.int("keepdims", 1) == 0 && (split == nil || (split.Rank() == 0 && c.scalar(1) == sym.One)):
		return rowsOf(c.Transpose(x, append([]int{axis}, others([]int{axis}, x.Rank())...)))
	case split == nil:
	case split.Rank() == 0:
		length = c.scalar(1)
		c.Require(length.Offset(-1), "the length %v of the parts must be positive", length)
	default:
		var parts []*graph.Node
		var start sym.Expr
		for _, length := range c.checked(c.sizes(1, "")) {
			parts, start = append(parts, c.Slice(x, axis, start, length, 1)), start.Add(length)
		}
		c.RequireEqual(start, size, "the parts must add up to %v, not %v", size, start)
		return listOf(parts...)
	}
	count, isEven := size.Quotient(length)
	if !isEven {
		count = size.Add(length).Offset(-1).Div(length)
	}
	return contain(&sequence{
		count: count,
		piece: func(i sym.Expr) *graph.Node {
			own := length
			if !isEven {
				own = sym.Min(length, size.Sub(i.Mul(length)))
			}
			return c.Slice(x, axis, i.Mul(length), own, 1)
		},
		stack: func() *graph.Node {
			c.RequireEqual(count.Mul(length), size, "%v must be a multiple of %v, for the parts to have one shape", size, length)
			return c.Reindex(x, append(graph.Shape{count}, graph.With(x.Shape, axis, length)...), func(i []sym.Expr) []sym.Expr {
				return graph.With(i[1:], axis, i[0].Mul(length).Add(i[1+axis]))
			})
		},
	})
}

// within counts a negative position from the end, and requires it to be below limit.
func (c *call) within(position sym.Expr, s *sequence, limit sym.Expr) sym.Expr {
	at := fromEnd(position, s.count)
	c.Require(sym.Min(at, limit.Sub(at).Offset(-1)), "position %v must be within a sequence of %v", position, s.count)
	return at
}

func sequenceAt(c *call) *graph.Node {
	s := needSequence(c.in(0))
	if position, ok := c.decided(c.in(1)); ok {
		return c.item(s, c.within(position, s, s.count))
	}
	return c.Row(c.stacked(s), 0, c.single(1))
}

// place returns the position in input i, or else the last below limit, which must be fixed.
func (c *call) place(i int, s *sequence, limit sym.Expr) int {
	position := limit.Offset(-1)
	if c.optional(i) != nil {
		NeedTensor(c.in(i))
		position = c.scalar(i)
	}
	at, ok := c.within(position, s, limit).Const()
	if !ok {
		graph.Failf("the position must be fixed, not %v", position)
	}
	return int(at)
}

func sequenceInsert(c *call) *graph.Node {
	item, appends := NeedTensor(c.in(1)), c.optional(2) == nil
	if g := opened[growing](c.in(0)); g != nil && appends {
		return contain(&growing{g.carried, -1, append(slices.Clip(g.pieces), c.insert(item, 0))})
	}
	s := needSequence(c.in(0))
	if _, isFixed := s.count.Const(); appends && !isFixed {
		return rowsOf(c.Concat(0, c.stacked(s), c.insert(item, 0)))
	}
	return listOf(slices.Insert(c.listed(s), c.place(2, s, s.count.Offset(1)), item)...)
}

func sequenceErase(c *call) *graph.Node {
	s := needSequence(c.in(0))
	items, at := c.listed(s), c.place(1, s, s.count)
	return listOf(slices.Delete(items, at, at+1)...)
}

func concatFromSequence(c *call) *graph.Node {
	s, along := needSequence(c.in(0)), c.requiredInt("axis")
	if _, isFixed := s.count.Const(); !c.flag("new_axis") && (s.stack == nil || (s.piece != nil && isFixed)) && !s.count.IsZero() {
		items := c.listed(s)
		return c.Concat(axis(along, items[0].Rank()), items...)
	}
	stack := c.stacked(s)
	if c.flag("new_axis") {
		return c.moveFirstTo(stack, axis(along, stack.Rank()))
	}
	return c.joinStack(stack, axis(along, stack.Rank()-1))
}

// sequenceMap is a loop over stacks. The items of a list may differ in shape, so each gets the body for itself.
func sequenceMap(c *call) *graph.Node {
	first, body := needSequence(c.in(0)), required[Subgraph](c, "body")
	apply := func(item func(*sequence) *graph.Node) []*graph.Node {
		return c.tensors(needLength("the body's outputs", body(lists.Each(c.all(), func(n *graph.Node) *graph.Node {
			s := opened[sequence](n)
			if s == nil {
				return n
			}
			c.RequireEqual(s.count, first.count, "sequences of %v and %v items must be equally long", first.count, s.count)
			return item(s)
		})...), len(c.results)))
	}
	if count, isFixed := first.count.Const(); isFixed && (first.stack == nil || (first.piece != nil && count <= MaxUnrolled)) {
		outputs := make([][]*graph.Node, len(c.results))
		for i := range count {
			for k, output := range apply(func(s *sequence) *graph.Node { return c.item(s, sym.Const(i)) }) {
				outputs[k] = append(outputs[k], output)
			}
		}
		return c.giveAll(lists.Each(outputs, func(items []*graph.Node) *graph.Node { return listOf(items...) }))
	}
	_, stacks := c.Loop(first.count, nil, func(trip *graph.Node, _ []*graph.Node) (next, rows []*graph.Node) {
		return nil, apply(func(s *sequence) *graph.Node { return c.Row(c.stacked(s), 0, trip) })
	})
	return c.giveAll(lists.Each(stacks, rowsOf))
}

func (c *call) tensors(values []*graph.Node) []*graph.Node { return lists.Each(values, NeedTensor) }

// giveAll sets the outputs, and returns the first.
func (c *call) giveAll(outputs []*graph.Node) *graph.Node {
	for i, output := range outputs {
		c.give(i, output)
	}
	return c.results[0]
}

// condition returns a bool of one element, with rank 0.
func (c *call) condition(n *graph.Node) *graph.Node {
	if NeedTensor(n).DType != tensor.Bool {
		graph.Failf("the condition must be bool, not %v", n.DType)
	}
	return c.Reshape(n, nil)
}
