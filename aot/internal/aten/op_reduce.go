package aten

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A reducer folds axes of x and leaves them with size 1.
type reducer func(c *call, x *graph.Node, axes []int) *graph.Node

func by(onnx string) reducer {
	return func(c *call, x *graph.Node, axes []int) *graph.Node { return c.fold(onnx, x, axes...) }
}

// reduced folds the axes in "dim", or all if there are none.
func (c *call) reduced(f reducer, x *graph.Node) *graph.Node {
	axes := c.axes("dim", x)
	if len(axes) == 0 {
		axes = graph.Axes(0, x.Rank())
	}
	if x = f(c, x, axes); c.flag("keepdim") {
		return x
	}
	return c.drop(x, axes...)
}

func reduction(f reducer, more string) operator {
	return operator{func(c *call) *graph.Node { return c.reduced(f, c.operand("self")) }, "self dim keepdim " + more}
}

// quantifier defines any and all, for which an empty list of axes means none.
func quantifier(onnx string) operator {
	return operator{func(c *call) *graph.Node {
		if x := c.as("self", tensor.Bool); c.has("dim") && len(c.list("dim")) == 0 {
			return x
		}
		return c.reduced(by(onnx), c.as("self", tensor.Bool))
	}, "self dim keepdim"}
}

// extreme defines max and min: of two tensors, of all of one, or along an axis and with its place.
func extreme(which string) operator {
	return operator{func(c *call) *graph.Node {
		if c.has("other") {
			return binary(which).define(c)
		}
		c.give(1, func() *graph.Node { return argExtreme(which).define(c) })
		return c.reduced(by("Reduce"+which), c.self())
	}, "self other dim keepdim"}
}

func argExtreme(which string) operator {
	return operator{func(c *call) *graph.Node {
		x, axis := c.alongDim(c.self())
		place := c.onnx("Arg"+which, with{"axis": axis}, x)
		if !c.flag("keepdim") {
			return c.drop(place, axis)
		} else if x.Rank() != c.self().Rank() {
			return c.reshape(place, ones(c.self().Rank())...)
		}
		return place
	}, "self dim keepdim"}
}

func cumulative(onnx string) operator {
	return operator{func(c *call) *graph.Node { return c.op(onnx, c.operand("self"), c.vector("dim")) }, "self dim"}
}

// runningExtreme defines cummax and cummin. Of equal elements, the last gives the place.
func runningExtreme(fn graph.Fn) operator {
	return operator{func(c *call) *graph.Node {
		x, axis := c.self(), c.axis("dim", c.self())
		best := c.RunningExtreme(fn, x, axis)
		c.give(1, func() *graph.Node {
			leads, places := c.op("Equal", x, best), c.positions(x.Shape, axis)
			if x.DType.IsFloat() {
				leads = c.op("Or", leads, c.isNaN(x))
			}
			return c.RunningExtreme(graph.Max, c.where(leads, places, c.like(places, 0)), axis)
		})
		return best
	}, "self dim"}
}

func logCumSumExp(c *call) *graph.Node {
	return c.onnx("LogCumSumExp", with{"axis": c.int("dim")}, c.self())
}

func minAndMax(c *call) *graph.Node {
	c.give(1, func() *graph.Node { return c.reduced(by("ReduceMax"), c.self()) })
	return c.reduced(by("ReduceMin"), c.self())
}

func variance(c *call, x *graph.Node, axes []int) *graph.Node {
	x, count := c.Cast(x, graph.Arithmetic(x.DType)), sym.One
	deviation := c.sub(x, c.fold("ReduceMean", x, axes...))
	for _, axis := range axes {
		count = count.Mul(x.Shape[axis])
	}
	freedom := c.sub(c.Cast(c.integer(count), x.DType), c.as(c.firstOf("unbiased", "correction"), x.DType))
	return c.div(c.fold("ReduceSumSquare", deviation, axes...), c.op("Max", freedom, c.like(x, 0)))
}

func deviation(c *call, x *graph.Node, axes []int) *graph.Node {
	return c.op("Sqrt", variance(c, x, axes))
}

// spread defines var and std, and those of their kin that also give the mean.
func spread(f reducer) operator {
	return operator{func(c *call) *graph.Node {
		c.give(1, func() *graph.Node { return c.reduced(by("ReduceMean"), c.self()) })
		return c.reduced(f, c.self())
	}, "self dim keepdim unbiased correction=1"}
}

func vectorNorm(c *call, x *graph.Node, axes []int) *graph.Node {
	x = c.Cast(x, graph.Arithmetic(x.DType))
	switch order := c.float(c.firstOf("p", "ord")); order {
	case 0:
		return countNonzero(c, x, axes)
	case 1:
		return c.fold("ReduceL1", x, axes...)
	case 2:
		return c.fold("ReduceL2", x, axes...)
	case math.Inf(1):
		return c.fold("ReduceMax", c.op("Abs", x), axes...)
	case math.Inf(-1):
		return c.fold("ReduceMin", c.op("Abs", x), axes...)
	default:
		return c.op("Pow", c.fold("ReduceSum", c.op("Pow", c.op("Abs", x), c.like(x, order)), axes...), c.like(x, 1/order))
	}
}

// normOfEither is the norm of a vector, or Frobenius's of a matrix.
func normOfEither(c *call, x *graph.Node, axes []int) *graph.Node {
	if !c.has("ord") || c.arguments["ord"] == "fro" {
		return c.fold("ReduceL2", c.Cast(x, graph.Arithmetic(x.DType)), axes...)
	} else if len(axes) > 1 {
		graph.Failf(`of a matrix's norms only "fro" is supported, not %s`, Format(c.arguments["ord"]))
	}
	return vectorNorm(c, x, axes)
}

func pairwiseDistance(c *call) *graph.Node {
	return c.reduced(vectorNorm, c.add(c.sub(c.operand("x1"), c.operand("x2")), c.operand("eps")))
}

// distances is the norm of the difference between each row of one tensor and each of another.
func distances(c *call) *graph.Node {
	x, y := c.ranked("x1", 2, ops.MaxRank), c.ranked("x2", 2, ops.MaxRank)
	gaps := c.sub(c.insert(x, -2), c.insert(y, -3))
	return c.drop(vectorNorm(c, gaps, []int{gaps.Rank() - 1}), -1)
}

// pairDistances lists those between the rows, each pair once.
func pairDistances(c *call) *graph.Node {
	x := c.ranked("self", 2, 2)
	if rows := fixed("the number of rows", x.Shape[0]); rows < 2 || rows > 1<<10 {
		graph.Failf("it takes from 2 to 1024 rows, not %d", rows)
	}
	gaps := c.Concat(0, lists.Each(graph.Axes(1, int(x.Shape[0].Typical())), func(next int) *graph.Node {
		return c.sub(c.between(x, 0, sym.Const(int64(next)), x.Shape[0]), c.at(x, 0, next-1))
	})...)
	return c.drop(vectorNorm(c, gaps, []int{1}), 1)
}

func countNonzero(c *call, x *graph.Node, axes []int) *graph.Node {
	return c.fold("ReduceSum", c.Cast(c.Cast(x, tensor.Bool), c.dtype), axes...)
}

func cosineSimilarity(c *call) *graph.Node {
	shape := c.BroadcastShape(c.tensor("x1").Shape, c.tensor("x2").Shape)
	axis := axisOf(c.int("dim"), len(shape))
	unit := func(name string) *graph.Node {
		x := c.Expand(c.operand(name), shape)
		return c.div(x, c.op("Max", c.fold("ReduceL2", x, axis), c.operand("eps")))
	}
	return c.drop(c.fold("ReduceSum", c.mul(unit("x1"), unit("x2")), axis), axis)
}
