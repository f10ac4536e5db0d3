package ops

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

func matMul(c *call) *graph.Node { return c.product(c.ranked(0, 1, MaxRank), c.ranked(1, 1, MaxRank)) }

// product is NumPy's matmul, in which a vector is a row on the left and a column on the right.
func (c *call) product(x, y *graph.Node) *graph.Node {
	switch {
	case y.Rank() == 1:
		columns := c.product(x, c.insert(y, 1))
		return c.drop(columns, columns.Rank()-1)
	case x.Rank() == 1:
		rows := c.MatMul(c.insert(x, 0), y)
		return c.drop(rows, rows.Rank()-2)
	}
	return c.MatMul(x, y)
}

// factor returns x, transposed if the attribute says so.
func (c *call) factor(x *graph.Node, transposed string) *graph.Node {
	if c.flag(transposed) && x.Rank() > 1 {
		return c.swapLast(x)
	}
	return x
}

func gemm(c *call) *graph.Node {
	alpha, beta := c.float("alpha", 1), c.float("beta", 1)
	y := c.product(c.factor(c.ranked(0, 1, MaxRank), "transA"), c.factor(c.ranked(1, 2, 2), "transB"))
	dtype, wide := y.DType, y.DType
	if !dtype.IsFloat() && (alpha != math.Trunc(alpha) || beta != math.Trunc(beta)) {
		wide = tensor.Float64
	}
	y = c.times(c.Cast(y, wide), alpha)
	if bias := c.optional(2); bias != nil && beta != 0 {
		y = c.add(y, c.Expand(c.times(c.Cast(bias, wide), beta), y.Shape))
	}
	return c.Cast(y, dtype)
}

func fusedMatMul(c *call) *graph.Node {
	operand := func(i int, side string) *graph.Node {
		x := c.ranked(i, 1, MaxRank)
		if last := x.Rank() - 1; c.flag("transBatch"+side) && last > 1 {
			x = c.Transpose(x, append(graph.Axes(1, last), 0, last))
		}
		return c.factor(x, "trans"+side)
	}
	return c.times(needFloat(c.product(operand(0, "A"), operand(1, "B"))), c.float("alpha", 1))
}
