package ops

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A reducer folds axes of x and leaves them with size 1.
type reducer func(c *call, x *graph.Node, axes ...int) *graph.Node

func reduction(f reducer) definition {
	return func(c *call) *graph.Node {
		x := c.in(0)
		folded := axes(c.list(1, "axes"), x.Rank())
		if len(folded) == 0 && !c.flag("noop_with_empty_axes") {
			folded = graph.Axes(0, x.Rank())
		}
		return c.keepDims(f(c, x, folded...), folded...)
	}
}

func (c *call) keepDims(x *graph.Node, axes ...int) *graph.Node {
	if c.int("keepdims", 1) != 0 {
		return x
	}
	return c.drop(x, axes...)
}

func by(fn graph.Fn) reducer {
	return func(c *call, x *graph.Node, axes ...int) *graph.Node { return c.Reduce(fn, x, axes...) }
}

// inFloats lets a reducer that needs floats take integers too.
func inFloats(f reducer) reducer {
	return func(c *call, x *graph.Node, axes ...int) *graph.Node {
		if x.DType.IsFloat() {
			return f(c, x, axes...)
		}
		return c.Cast(f(c, c.Cast(x, tensor.Float64), axes...), x.DType)
	}
}

func sumSquare(c *call, x *graph.Node, axes ...int) *graph.Node { return c.sum(c.mul(x, x), axes...) }
func normL1(c *call, x *graph.Node, axes ...int) *graph.Node {
	return c.sum(c.Map(graph.Abs, x), axes...)
}

func normL2(c *call, x *graph.Node, axes ...int) *graph.Node {
	return c.Map(graph.Sqrt, sumSquare(c, x, axes...))
}

// normLp takes its order from the attribute "p", which was a float in opset 1.
func normLp(c *call, x *graph.Node, axes ...int) *graph.Node {
	p, isFloat := c.Attributes["p"].(float64)
	if !isFloat {
		p = float64(c.int("p", 2))
	}
	wide := c.Cast(needFloat(x), graph.Arithmetic(x.DType))
	switch {
	case p == 1:
		return normL1(c, x, axes...)
	case p == 2:
		return c.Cast(normL2(c, wide, axes...), x.DType)
	case !(p > 0):
		graph.Failf("p must be positive, not %v", p)
	}
	total := c.sum(c.Map(graph.Pow, c.Map(graph.Abs, wide), c.like(wide, p)), axes...)
	return c.Cast(c.Map(graph.Pow, total, c.like(wide, 1/p)), x.DType)
}

func logSum(c *call, x *graph.Node, axes ...int) *graph.Node {
	return c.Map(graph.Log, c.sum(x, axes...))
}

func logSumExp(c *call, x *graph.Node, axes ...int) *graph.Node {
	largest := c.Reduce(graph.Max, x, axes...)
	shift := c.where(c.less(c.Map(graph.Abs, largest), c.like(x, math.Inf(1))), largest, c.like(x, 0))
	return c.add(logSum(c, c.Map(graph.Exp, c.sub(x, shift)), axes...), shift)
}

// argExtreme uses Sort. Comparing with the reduced maximum would miss it wherever the compiler
// computes x twice and rounds it differently.
func argExtreme(largest bool) definition {
	return func(c *call) *graph.Node {
		x := c.in(0)
		axis := c.axis(x, 0)
		if !c.flag("select_last_index") {
			return c.keepDims(c.Sort(x, axis, sym.One, largest), axis)
		}
		fromLast := c.Sort(c.flip(x, axis), axis, sym.One, largest)
		return c.keepDims(c.sub(c.Iota(nil, x.Shape[axis].Offset(-1)), fromLast), axis)
	}
}

// cumulative defines a running sum or product.
func cumulative(fn graph.Fn) definition {
	return func(c *call) *graph.Node {
		x := c.in(0)
		axis := axis(needLength("axis", c.list(1, ""), 1)[0], x.Rank())
		if c.flag("reverse") {
			x = c.flip(x, axis)
		}
		if c.flag("exclusive") {
			x = c.Padded(x, x.Shape, fn.Identity(x.DType), func(i []sym.Expr) []sym.Expr { return graph.With(i, axis, i[axis].Offset(-1)) })
		}
		if fn == graph.Add {
			x = c.Scan(x, axis)
		} else {
			x = c.prefixes(by(fn), fn.Identity(graph.Arithmetic(x.DType)), x, axis)
		}
		if c.flag("reverse") {
			x = c.flip(x, axis)
		}
		return x
	}
}

func logCumSumExp(c *call) *graph.Node {
	x := needFloat(c.in(0))
	return c.prefixes(logSumExp, graph.Max.Identity(graph.Arithmetic(x.DType)), x, c.axis(x, 0))
}

// prefixes folds each prefix along axis. Each round joins so many spans that end at an element into one.
func (c *call) prefixes(f reducer, identity graph.Scalar, x *graph.Node, axis int) *graph.Node {
	const spans = 16
	y, rank, length := c.Cast(x, identity.DType), x.Rank(), int64(magnitude(x.Shape[axis]))
	for span := int64(1); span < length; span *= spans {
		shape := append(x.Shape[:rank:rank], sym.Const(min(spans, (length+span-1)/span)))
		y = c.drop(f(c, c.Padded(y, shape, identity, func(i []sym.Expr) []sym.Expr {
			return graph.With(i[:rank], axis, i[axis].Sub(i[rank].Scale(span)))
		}), rank), rank)
	}
	return c.Cast(y, x.DType)
}

// rowwise defines Softmax and its kin. Before opset 13, a row was all the axes from "axis" on.
func rowwise(f func(c *call, x *graph.Node, axis int) *graph.Node) definition {
	return func(c *call) *graph.Node {
		x := needFloat(c.in(0))
		if c.Opset >= 13 {
			return f(c, x, c.axis(x, -1))
		}
		first := c.axis(x, 1)
		rows := c.Reshape(x, append(x.Shape[:first:first], sym.Product(x.Shape[first:]...)))
		return c.Reshape(f(c, rows, first), x.Shape)
	}
}

func softmax(c *call, x *graph.Node, axis int) *graph.Node {
	exp := c.Map(graph.Exp, c.sub(x, c.Reduce(graph.Max, x, axis)))
	return c.mul(exp, c.reciprocal(c.sum(exp, axis)))
}

func logSoftmax(c *call, x *graph.Node, axis int) *graph.Node {
	shifted := c.sub(x, c.Reduce(graph.Max, x, axis))
	return c.sub(shifted, logSum(c, c.Map(graph.Exp, shifted), axis))
}

func hardmax(c *call, x *graph.Node, axis int) *graph.Node {
	return c.Cast(c.Map(graph.Equal, c.positions(x.Shape, axis), c.Sort(x, axis, sym.One, true)), x.DType)
}
