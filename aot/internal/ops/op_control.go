package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

var controlOperators = map[string]operator{
	"If":                 {ifThenElse, 1, "else_branch then_branch"},
	"ai.aotpack::Assert": {assert, 2, "message"},
}

// ifThenElse builds only the branch that is taken, so the other may hold anything.
func ifThenElse(c *call) *graph.Node {
	condition, known := c.scalar(0).Const()
	if !known {
		graph.Failf("the condition differs within the ranges of the dimensions, but a package has one path; narrow or fix them with --dim")
	}
	name := "then_branch"
	if condition == 0 {
		name = "else_branch"
	}
	for i, output := range required[Subgraph](c, name)() {
		c.give(i, output)
	}
	return c.results[0]
}

// assert passes on its last input, which lets an exporter see that the node is used.
func assert(c *call) *graph.Node {
	if c.in(0).DType != tensor.Bool {
		graph.Failf("the condition must be bool, not %v", c.in(0).DType)
	}
	c.Assert(c.in(0), NeedText(c.text("message", "the assertion failed")))
	return c.in(len(c.Inputs) - 1)
}
