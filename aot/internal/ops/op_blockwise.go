package ops

// ONNX Runtime's operators on weights of a few bits, with a scale for each block.

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func (c *call) bits() int64 {
	bits := c.int("bits", 4)
	if bits != 2 && bits != 4 && bits != 8 {
		graph.Failf("bits must be 2, 4 or 8, not %d", bits)
	}
	return bits
}

// middle is the zero point of packed values that are given none.
func (c *call) middle(dtype tensor.DType) *graph.Node {
	return c.Number(dtype, float64(int64(1)<<(c.bits()-1)))
}

// unpacked returns count values from each row of bytes.
func (c *call) unpacked(bytes *graph.Node, count sym.Expr) *graph.Node {
	if bytes.DType != tensor.Uint8 {
		graph.Failf("packed values must be uint8, not %v", bytes.DType)
	}
	return c.Unpack(bytes, c.bits(), count)
}

func matMulNBits(c *call) *graph.Node {
	if c.flag("weight_prepacked") {
		graph.Failf("its weights are prepacked for one of ONNX Runtime's kernels; export the model without weight_prepacked")
	}
	x, block := needFloat(c.ranked(0, 1, MaxRank)), c.count("block_size")
	n, k := sym.Const(c.requiredInt("N")), sym.Const(c.requiredInt("K"))
	shape, blocks := c.checked(graph.Shape{n, k}), k.CeilDiv(block)
	rows := func(i int, length sym.Expr) *graph.Node { return c.Reshape(c.in(i), graph.Shape{n, length}) }
	spread := func(p *graph.Node) *graph.Node {
		if groups := c.optional(4); groups != nil {
			return c.take(p, c.Slice(c.Reshape(groups, graph.Shape{sym.Max(groups.Size(), k)}), 0, sym.Expr{}, k, 1), 1)
		}
		return c.perBlock(p, shape, 1, block)
	}
	zero := c.middle(x.DType)
	if given := c.optional(3); given != nil && given.DType.IsFloat() {
		zero = spread(rows(3, blocks))
	} else if given != nil {
		zero = spread(c.unpacked(rows(3, blocks.Scale(c.bits()).CeilDiv(8)), blocks))
	}
	values := c.unpacked(rows(1, blocks.Mul(sym.Const(block*c.bits()).CeilDiv(8))), k)
	weights := c.mul(c.centred(quantized{values: values, zero: zero}, x.DType), spread(rows(2, blocks)))
	return c.addOptional(c.product(x, c.swapLast(weights)), c.optional(5))
}

func gatherBlockQuantized(c *call) *graph.Node {
	values, indices, scales, zero := c.ranked(0, 1, MaxRank-1), needIndices(c.in(1)), needFloat(c.in(2)), c.optional(3)
	last, block := values.Rank()-1, checkCount("block_size", c.int("block_size", 128))
	gathered, blocked := axis(c.int("gather_axis", 0), last+1), axis(c.int("quantize_axis", 1), last+1)
	if !values.HoldsNibbles() {
		values = c.unpacked(values, values.Shape[last].Scale(8/c.bits()))
		if zero == nil {
			zero = c.Expand(c.middle(tensor.Uint8), scales.Shape)
		} else {
			zero = c.unpacked(c.ranked(3, last+1, last+1), c.ranked(2, last+1, last+1).Shape[last])
		}
	}
	if zero != nil {
		zero = c.perBlock(zero, values.Shape, blocked, block)
	}
	table := c.mul(c.centred(quantized{values: values, zero: zero}, scales.DType), c.perBlock(scales, values.Shape, blocked, block))

	// An index out of range gives zeros.
	indices = c.Cast(indices, tensor.Int64)
	size := c.Iota(nil, table.Shape[gathered])
	inside := c.Map(graph.And, c.Map(graph.LessEqual, c.Map(graph.Neg, size), indices), c.less(indices, size))
	rows := c.take(table, c.where(inside, indices, c.like(indices, 0)), gathered)
	return c.where(c.trailing(inside, rows.Rank()-gathered), rows, c.like(rows, 0))
}
