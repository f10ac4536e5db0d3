package ops

// This file proves that no two updates of a scatter reach the same element.

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const maxCoordinateDepth = 10

// A coordinate is a formula in an update's position, plus a part that has none.
type coordinate struct {
	formula sym.Expr
	opaque  bool       // there is such a part
	varies  []sym.Expr // the variables that it may depend on
}

func (k coordinate) uses(v sym.Expr) bool { return k.formula.Uses(v) || slices.Contains(k.varies, v) }

// areDistinct reports whether coords, which have the shape of the updates, provably name a
// different element of target at each position.
func (c *call) areDistinct(target, updates graph.Shape, coords []*graph.Node) bool {
	position := graph.Coords(updates)
	parts := lists.Each(coords, func(n *graph.Node) coordinate { return c.symbolic.coordinate(n, position, maxCoordinateDepth) })
	// open has the variables in which two updates of one element may yet differ.
	open := slices.DeleteFunc(slices.Clone(position), func(v sym.Expr) bool { return v.IsZero() || sym.LessEqual(v.Extent(), sym.One) })
	for range len(open) {
		for axis, k := range parts {
			used := slices.DeleteFunc(slices.Clone(open), func(v sym.Expr) bool { return !k.uses(v) })
			if len(used) == 1 && k.separates(used[0], target[axis]) {
				open = slices.DeleteFunc(open, k.uses)
			}
		}
	}
	return len(open) == 0 || c.areDistinctConstants(target, updates, coords, parts, open)
}

// separates reports whether each value of v names another place on an axis of the given size.
func (k coordinate) separates(v, size sym.Expr) bool {
	stride, linear := k.formula.Stride(v)
	if step, fixed := stride.Const(); !linear || !fixed || step == 0 || slices.Contains(k.varies, v) {
		return false
	}
	// A negative coordinate names the same place as the one that is size above it.
	keepsSign := !k.opaque && (k.formula.NonNegative() || sym.LessEqual(k.formula, sym.Const(-1)))
	return keepsSign || sym.LessEqual(absolute(stride).Mul(v.Extent().Offset(-1)).Offset(1), size)
}

// coordinate takes n[index] apart, looking at most depth nodes back.
func (s *symbolic) coordinate(n *graph.Node, index []sym.Expr, depth int) coordinate {
	if value, ok := s.element(n, index); ok {
		return coordinate{formula: value.num}
	}
	isWide := func(n *graph.Node) bool { return n.DType == tensor.Int64 || n.DType == tensor.Int32 }
	switch op := n.Op.(type) {
	case graph.View:
		if depth > 0 && op.Mask == nil {
			return s.coordinate(n.Args[0], sym.SubstAll(op.Index, graph.At(n.Shape, index)), depth-1)
		}
	case graph.Concat:
		if part, at := partAt(n, op, index); depth > 0 && part != nil {
			return s.coordinate(part, at, depth-1)
		}
	case graph.Map:
		switch {
		case depth == 0 || !isWide(n) || !isWide(n.Args[0]):
		case op.Fn == graph.Cast && n.DType == tensor.Int64:
			return s.coordinate(n.Args[0], index, depth-1)
		case op.Fn == graph.Add || op.Fn == graph.Sub:
			x, y := s.coordinate(n.Args[0], index, depth-1), s.coordinate(n.Args[1], index, depth-1)
			if op.Fn == graph.Sub {
				y.formula = y.formula.Scale(-1)
			}
			return coordinate{x.formula.Add(y.formula), true, slices.Concat(x.varies, y.varies)}
		}
	}
	return coordinate{opaque: true, varies: slices.Concat(lists.Each(index, sym.Expr.Vars)...)}
}

// areDistinctConstants lists the places that the stored coordinates name, along the open variables
// and any others that they depend on.
func (c *call) areDistinctConstants(target, updates graph.Shape, coords []*graph.Node, parts []coordinate, open []sym.Expr) bool {
	for axis, k := range parts {
		if coords[axis].Base().IsConstant() {
			open = append(open, k.varies...)
		}
	}
	listed, others := ones(len(updates)), []sym.Expr{}
	for axis, v := range graph.Coords(updates) {
		if slices.Contains(open, v) {
			listed[axis] = updates[axis]
		} else if !v.IsZero() {
			others = append(others, v)
		}
	}
	count, fixed := sym.Product(listed...).Const()
	if !fixed || count > MaxEvaluated {
		return false
	}
	places := make([]int64, count)
	for axis, k := range parts {
		list := c.Reindex(coords[axis], listed, func(i []sym.Expr) []sym.Expr { return i })
		if !list.IsConstant() || slices.ContainsFunc(others, k.uses) {
			continue
		}
		values, err := c.symbolic.evaluate(list)
		if err != nil {
			return false
		}
		least, most := target[axis].Bounds()
		for i := range places {
			at := values.Int(i)
			if least != most && (at < 0) != (values.Int(0) < 0) {
				return false
			} else if at < 0 {
				at += most
			}
			places[i] = places[i]*most + at
		}
	}
	slices.Sort(places)
	return int64(len(slices.Compact(places))) == count
}
