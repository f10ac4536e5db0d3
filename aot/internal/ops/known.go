package ops

// This file reads the inputs that an operator needs at build time.

import (
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// elements returns the elements of input i, in terms of the model's dimensions.
func (c *call) elements(i int) []ratio {
	x := c.in(i)
	values, ok := c.symbolic.list(x, MaxList)
	if !ok {
		c.failUnknown(x, i)
	}
	return values
}

// failUnknown says why x, which is input i or is computed from it, has no formula.
func (c *call) failUnknown(x *graph.Node, i int) {
	var flags []string
	for _, n := range graph.Reachable(x) {
		if input, ok := n.Op.(graph.Input); ok {
			flags = append(flags, "--const "+c.Graph.Inputs[input.Index].Name+"=VALUE")
		}
	}
	switch {
	case flags != nil:
		graph.Failf("%s must be known at build time, but depends on the data; if that never changes, fix it with %s", c.describe(i), strings.Join(flags, " "))
	case x.IsConstant():
		c.constant(i)
		graph.Failf("%s must be a list of at most %d whole numbers", c.describe(i), MaxList)
	}
	graph.Failf("%s must be known at build time, but depends on the dimensions in a way that has no formula; give them one size each with --dim NAME=SIZE", c.describe(i))
}

// bounds returns a list of integers that may be as large as ONNX's "to the end". Those beyond any
// size are cut down.
func (c *call) bounds(i int, attribute string) []sym.Expr {
	list := sym.Consts(c.ints(attribute)...)
	if c.optional(i) != nil {
		list = lists.Each(c.elements(i), ratio.truncate)
	}
	return lists.Each(list, func(e sym.Expr) sym.Expr { return clamp(e, sym.Const(-2*MaxElements), sym.Const(2*MaxElements)) })
}

// sizes returns a list of integers: input i or, in the opsets before that, the attribute.
func (c *call) sizes(i int, attribute string) []sym.Expr {
	list := c.bounds(i, attribute)
	for _, e := range list {
		if magnitude(e) > MaxElements {
			graph.Failf("a size or count is beyond the limit of 2^44")
		}
	}
	return list
}

// list is sizes for integers that must not depend on dimensions.
func (c *call) list(i int, attribute string) []int64 {
	return lists.Each(c.bounds(i, attribute), func(e sym.Expr) int64 {
		v, ok := e.Const()
		if !ok {
			graph.Failf("%s must be constant, not %v", c.describe(i), e)
		}
		return v
	})
}

// given reports whether the node has input i or the attribute that it replaced.
func (c *call) given(i int, attribute string) bool { return c.optional(i) != nil || c.has(attribute) }

// scalar returns the one element of input i.
func (c *call) scalar(i int) sym.Expr {
	c.in(i)
	return needLength(c.describe(i), c.sizes(i, ""), 1)[0]
}

// sizeFrom returns the value of a scalar that is computed from input i, among others.
func (c *call) sizeFrom(n *graph.Node, i int) sym.Expr {
	value, ok := c.symbolic.element(n, nil)
	if !ok {
		c.failUnknown(n, i)
	}
	return value.num
}

// constant returns the value of input i.
func (c *call) constant(i int) *tensor.Tensor {
	if !c.in(i).IsConstant() {
		c.failUnknown(c.in(i), i)
	}
	return must(c.symbolic.evaluate(c.in(i)))
}

// literal bakes a constant of one element into the kernels. Exporters write scales and fill values
// with shape [1], and the compiler must see their values to recognise attention.
func (c *call) literal(n *graph.Node) *graph.Node {
	isTable := func(m *graph.Node) bool { return m.TypicalSize() > MaxRank }
	if !n.IsConstant() || n.Size() != sym.One || n.Rank() == 0 || slices.ContainsFunc(graph.Reachable(n), isTable) {
		return n
	}
	return c.Splat(graph.Element(must(c.symbolic.evaluate(n)), 0), n.Shape)
}

func (c *call) floats(i int) []float64 {
	t := c.constant(i)
	return lists.Each(graph.Axes(0, t.Len()), t.Float)
}

// settle replaces integer arithmetic on shapes by its result. What the dimensions do not affect
// becomes constant, and the rest needs no memory.
func (b *Builder) settle(n *graph.Node) *graph.Node {
	if !n.DType.IsSigned() || n.IsConstant() {
		return n
	}
	if value, ok := b.symbolic.element(n, graph.Coords(n.Shape)); ok {
		return b.Cast(b.Iota(n.Shape, value.num), n.DType)
	}
	if n.Rank() == 1 {
		if values, ok := b.symbolic.list(n, 2*MaxRank); ok {
			return b.Cast(b.vector(lists.Each(values, ratio.truncate)), n.DType)
		}
	}
	return n
}

// vector returns an int64 tensor of rank 1.
func (b *Builder) vector(values []sym.Expr) *graph.Node {
	if len(values) == 0 {
		return b.Iota(sym.Consts(0), sym.Expr{})
	}
	return b.Concat(0, lists.Each(values, func(v sym.Expr) *graph.Node { return b.Iota(ones(1), v) })...)
}
