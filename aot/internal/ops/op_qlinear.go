package ops

// ONNX Runtime's QLinear operators dequantize their inputs, compute in float32, and quantize the result.

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
)

// channelsFirst applies an operator on images to a first input that may be "channels_last".
func (c *call) channelsFirst(define definition) *graph.Node {
	if !c.flag("channels_last") {
		return define(c)
	}
	rank := c.ranked(0, 3, MaxRank).Rank()
	c.Inputs[0] = c.Transpose(c.in(0), append([]int{0, rank - 1}, graph.Axes(1, rank-1)...))
	return c.Transpose(define(c), append(append([]int{0}, graph.Axes(2, rank)...), 1))
}

func qLinear(define definition) definition {
	return func(c *call) *graph.Node {
		return c.requantize(c.withInputs(c.dequantizedInput(0)).channelsFirst(define), nil, 3, c.in(0))
	}
}

func qLinearBinary(fn graph.Fn) definition {
	return func(c *call) *graph.Node {
		return c.requantize(c.Map(fn, c.dequantizedInput(0), c.dequantizedInput(3)), nil, 6, c.in(0))
	}
}

func softmaxOfOpset(c *call) *graph.Node {
	c.Opset = c.requiredInt("opset")
	c.Attributes = map[string]any{"axis": c.int("axis", -1)}
	return rowwise(softmax)(c)
}

func qLinearWhere(c *call) *graph.Node {
	return c.requantize(c.where(c.in(0), c.dequantizedInput(1), c.dequantizedInput(4)), nil, 7, c.in(1))
}

func qLinearConcat(c *call) *graph.Node {
	var parts []*graph.Node
	for i := 2; i < len(c.Inputs); i += 3 {
		parts = append(parts, c.requantize(c.dequantizedInput(i), nil, 0, c.in(i)))
	}
	return concat(c.withInputs(parts...))
}

// quantizedEmbedNorm has the inputs of embedNorm, and then the scales and the zero points of its five weights.
func quantizedEmbedNorm(c *call) *graph.Node {
	const firstWeight, weights, firstScale = 2, 5, 8
	inputs := lists.Each(graph.Axes(0, firstScale), c.optional)
	for i := range weights {
		if inputs[firstWeight+i] != nil {
			inputs[firstWeight+i] = c.dequantized(c.quantizedInput(firstWeight+i, firstScale+i, firstScale+weights+i, -1))
		}
	}
	return embedNorm(c.withInputs(inputs...))
}
