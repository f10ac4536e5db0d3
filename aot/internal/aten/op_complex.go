package aten

// A complex tensor has its real and imaginary parts along a last axis, as package pt2 arranges.

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// These arguments say which tensors are complex, to the operators that take either kind.
const (
	SelfIsComplex  = "self_is_complex"
	OtherIsComplex = "other_is_complex"
)

func (c *call) re(z *graph.Node) *graph.Node { return c.at(z, -1, 0) }
func (c *call) im(z *graph.Node) *graph.Node { return c.at(z, -1, 1) }

func (c *call) complexOf(re, im *graph.Node) *graph.Node {
	shape := c.BroadcastShape(re.Shape, im.Shape)
	return c.Concat(len(shape), c.insert(c.Expand(re, shape), -1), c.insert(c.Expand(im, shape), -1))
}

func fromParts(c *call) *graph.Node { return c.complexOf(c.operand("real"), c.operand("imag")) }

func polar(c *call) *graph.Node {
	length, angle := c.operand("abs"), c.operand("angle")
	return c.complexOf(c.mul(length, c.op("Cos", angle)), c.mul(length, c.op("Sin", angle)))
}

func abs(c *call) *graph.Node {
	x := c.operand("self")
	if c.flag(SelfIsComplex) {
		return c.hypot(c.re(x), c.im(x))
	}
	return c.op("Abs", x)
}

func angle(c *call) *graph.Node {
	x := c.operand("self")
	if c.flag(SelfIsComplex) {
		return c.atan2(c.im(x), c.re(x))
	}
	return c.atan2(c.like(x, 0), c.where(c.isZero(x), c.like(x, 0), x)) // also of -0
}

func mul(c *call) *graph.Node {
	x, y := c.operand("self"), c.operand("other")
	switch {
	case c.flag(SelfIsComplex) && c.flag(OtherIsComplex):
		return c.complexOf(c.sub(c.mul(c.re(x), c.re(y)), c.mul(c.im(x), c.im(y))), c.add(c.mul(c.re(x), c.im(y)), c.mul(c.im(x), c.re(y))))
	case c.flag(SelfIsComplex):
		y = c.insert(y, -1)
	case c.flag(OtherIsComplex):
		x = c.insert(x, -1)
	case c.dtype == tensor.Bool:
		return c.op("And", x, y)
	}
	return c.mul(x, y)
}
