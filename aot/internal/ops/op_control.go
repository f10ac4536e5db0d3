package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

var controlOperators = joined(containerOperators, map[string]operator{
	"Scan":               {scan, variadic, "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
	"SequenceConstruct":  {func(c *call) *graph.Node { return listOf(c.all()...) }, variadic, ""},
	"SplitToSequence":    {splitToSequence, 2, "axis keepdims"},
	"ai.aotpack::Assert": {assert, 2, "message"},
})

// run calls an operator's definition, unless a container or a region gives it another meaning.
func (c *call) run(op operator) *graph.Node {
	switch first := c.optional(0); {
	case first == nil:
	case c.Operator == "Identity" && graph.Is[container](first):
		return first
	case c.Operator == "Concat" && opened[growing](first) != nil:
		return c.appendTo(opened[growing](first))
	}
	if containerOperators[c.Operator].define == nil {
		c.tensors(c.Inputs)
	}
	if c.Operator == "Slice" && c.Scope != 0 {
		if window := movingSlice(c); window != nil {
			return window
		}
	}
	return op.define(c)
}

// assert passes on its last input, which lets an exporter see that the node is used.
func assert(c *call) *graph.Node {
	if c.in(0).DType != tensor.Bool {
		graph.Failf("the condition must be bool, not %v", c.in(0).DType)
	}
	c.Assert(c.in(0), NeedText(c.text("message", "the assertion failed")))
	return c.in(len(c.Inputs) - 1)
}
