package ops

// This file has the shorthand in which operators on quantized tensors are written.

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A quantized tensor stands for (values - zero) × scale, which both broadcast over values. The
// scale is float32. Either may be nil.
type quantized struct{ values, scale, zero *graph.Node }

// omitted is the place of an input that an operator does not have.
const omitted = MaxCount

// quantizedInput gathers three inputs. A list of scales or zero points runs along axis of the values,
// counted from the end.
func (c *call) quantizedInput(values, scale, zero, axis int) quantized {
	q := quantized{values: c.in(values)}
	if !isInteger(q.values.DType) || q.values.DType.Size() != 1 {
		graph.Failf("%s must hold int8 or uint8, not %v", c.describe(values), q.values.DType)
	}
	spread := func(p *graph.Node) *graph.Node {
		switch rank := q.values.Rank(); {
		case p.Size() == sym.One:
			p = c.Reshape(p, nil)
		case p.Rank() == 1 && rank+axis >= 0:
			p = c.along(p, rank+axis, rank)
		}
		c.Expand(p, q.values.Shape) // which must not enlarge them
		return p
	}
	if scale != omitted {
		q.scale = spread(c.Cast(needFloat(c.in(scale)), tensor.Float32))
	}
	if p := c.optional(zero); p != nil {
		if q.zero = spread(p); p.DType != q.values.DType {
			graph.Failf("%s must hold %v, not %v", c.describe(zero), q.values.DType, p.DType)
		} else if c.zeroPoint(zero) == nil {
			q.zero = nil
		}
	}
	return q
}

// centred returns values - zero in dtype.
func (c *call) centred(q quantized, dtype tensor.DType) *graph.Node {
	if q.zero == nil {
		return c.Cast(q.values, dtype)
	}
	return c.sub(c.Cast(q.values, dtype), c.Cast(q.zero, dtype))
}

// dequantized returns what q stands for, in float32.
func (c *call) dequantized(q quantized) *graph.Node {
	return c.mul(c.centred(q, tensor.Float32), q.scale)
}

// dequantizedInput is input i with the scale and zero point that follow it.
func (c *call) dequantizedInput(i int) *graph.Node {
	return c.dequantized(c.quantizedInput(i, i+1, i+2, -1))
}

// fromSteps rounds float32 multiples of a scale to the integers that have the given zero point.
func (c *call) fromSteps(steps, zero *graph.Node) *graph.Node {
	return c.saturate(c.add(c.Map(graph.Round, steps), c.Cast(zero, tensor.Float32)), zero.DType)
}

// requantize quantizes y × scale by input i and the zero point that follows it. Without that, the
// result has the type of like.
func (c *call) requantize(y, scale *graph.Node, i int, like *graph.Node) *graph.Node {
	step, zero := c.Cast(needFloat(c.single(i)), tensor.Float32), c.like(like, 0)
	if c.optional(i+1) != nil {
		zero = c.single(i + 1)
	}
	if !isInteger(zero.DType) {
		graph.Failf("quantizing to %v is not supported", zero.DType)
	}
	if scale == nil {
		return c.fromSteps(c.div(y, step), zero)
	}
	return c.fromSteps(c.mul(c.Cast(y, tensor.Float32), c.div(scale, step)), zero)
}

// withInputs returns the call with other inputs.
func (c *call) withInputs(inputs ...*graph.Node) *call {
	other := *c
	other.Inputs, other.InputNames = inputs, nil
	return &other
}
