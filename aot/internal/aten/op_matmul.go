package aten

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// product defines a matrix product whose second factor has the given name.
func product(second string) operator {
	return operator{func(c *call) *graph.Node { return c.op("MatMul", c.operand("self"), c.operand(second)) }, "self " + second}
}

// productPlus defines addmm and its kin. A beta of 0 hides even a NaN in what it scales.
func productPlus(first, second string) operator {
	return operator{func(c *call) *graph.Node {
		y := c.scaled(c.op("MatMul", c.operand(first), c.operand(second)), "alpha")
		if c.float("beta") == 0 {
			return y
		}
		return c.add(y, c.scaled(c.operand("self"), "beta"))
	}, "self " + first + " " + second + " beta=1 alpha=1"}
}

func linear(c *call) *graph.Node {
	return c.plus(c.op("MatMul", c.operand("self"), c.op("Transpose", c.operand("weight"))), c.optional("bias"))
}

func outer(c *call) *graph.Node { return c.mul(c.insert(c.operand("self"), 1), c.operand("vec2")) }

// bilinear is x1·W·x2 for each of the weight's matrices.
func bilinear(c *call) *graph.Node {
	y := c.onnx("Einsum", with{"equation": "...i,oij,...j->...o"}, c.operand("input1"), c.operand("weight"), c.operand("input2"))
	return c.plus(y, c.optional("bias"))
}

func tensorDot(c *call) *graph.Node {
	// matrix puts the summed axes last, and returns the sizes of the others too.
	matrix := func(name, dims string) (*graph.Node, graph.Shape) {
		x := c.operand(name)
		summed := c.axes(dims, x)
		kept := slices.DeleteFunc(graph.Axes(0, x.Rank()), func(axis int) bool { return slices.Contains(summed, axis) })
		x = c.Transpose(x, slices.Concat(kept, summed))
		return c.onnx("Flatten", with{"axis": len(kept)}, x), x.Shape[:len(kept)]
	}
	x, rows := matrix("self", "dims_self")
	y, columns := matrix("other", "dims_other")
	return c.reshape(c.op("MatMul", x, c.op("Transpose", y)), slices.Concat(rows, columns)...)
}

// groupedProduct multiplies each run of rows, which ends at its offset, by a matrix of its own.
// PyTorch leaves open what becomes of the rows after the last run.
func groupedProduct(c *call) *graph.Node {
	x, ends := c.ranked("self", 2, 2), c.Cast(c.ranked("offs", 1, 1), tensor.Int64)
	isPast := c.op("LessOrEqual", c.between(ends, 0, sym.Expr{}, sym.Const(-1)), c.positions(x.Shape, 0))
	groups := c.fold("ReduceSum", c.Cast(isPast, tensor.Int64), 1)
	return c.drop(c.op("GroupedMatMul", c.Cast(x, c.dtype), c.operand("mat2"), groups), 1)
}

func einsum(c *call) *graph.Node {
	return c.onnx("Einsum", with{"equation": c.text("equation")}, c.parts()...)
}

func attention(c *call) *graph.Node {
	if c.float("dropout_p") > 0 {
		failTraining()
	}
	heads := func(name string) *graph.Node { return c.Cast(c.ranked(name, 2, ops.MaxRank), c.dtype) }
	q, k, v := heads("query"), heads("key"), heads("value")
	if c.flag("enable_gqa") {
		k, v = c.shareHeads(k, q), c.shareHeads(v, q)
	}
	scores := c.op("MatMul", q, c.swap(k, -2, -1))
	scores = c.mul(scores, c.attentionScale(q.Shape[q.Rank()-1]))
	hide := func(seen *graph.Node) *graph.Node {
		return c.where(seen, c.like(scores, 0), c.like(scores, math.Inf(-1)))
	}
	if c.flag("is_causal") {
		pairs := scores.Shape[scores.Rank()-2:]
		ahead := c.Iota(pairs, graph.Coords(pairs)[1].Sub(graph.Coords(pairs)[0]))
		scores = c.add(scores, hide(c.op("LessOrEqual", ahead, c.like(ahead, 0))))
	}
	if !c.has("attn_mask") {
		return c.op("MatMul", c.op("Softmax", scores), v)
	}
	bias := c.operand("attn_mask")
	if mask := c.tensor("attn_mask"); mask.DType == tensor.Bool {
		bias = hide(mask)
	}
	return c.op("MatMul", c.safeSoftmax(c.add(scores, bias), -1), v)
}

func (c *call) attentionScale(features sym.Expr) *graph.Node {
	if c.has("scale") {
		return c.operand("scale")
	} else if n, ok := features.Const(); ok {
		return c.Number(c.dtype, 1/math.Sqrt(float64(n)))
	}
	return c.Cast(c.Map(graph.Rsqrt, c.Cast(c.integer(features), graph.Arithmetic(c.dtype))), c.dtype)
}

// shareHeads repeats each head of keys or values for its group of the queries' heads.
func (c *call) shareHeads(x, q *graph.Node) *graph.Node {
	axis, heads := axisOf(-3, x.Rank()), q.Shape[axisOf(-3, q.Rank())]
	group := heads.Div(sym.Max(x.Shape[axis], sym.One))
	return c.reshape(c.Expand(c.insert(x, axis+1), slices.Insert(slices.Clone(x.Shape), axis+1, group)), graph.With(x.Shape, axis, heads)...)
}
