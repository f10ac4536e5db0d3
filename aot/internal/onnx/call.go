package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A call is one ONNX node being imported. Its methods fail on what the node lacks or has wrong,
// so that an operator's function need only state its formula.
type call struct {
	*importer
	scope      *scope
	node       *onnxpb.Node
	name       string
	opset      int64
	inputs     []*graph.Node // nil where omitted
	attributes map[string]*onnxpb.Attribute
	outputs    []*graph.Node
}

func (c *call) apply(op operator) {
	if canonicalDomain(c.node.GetDomain()) == "" {
		switch c.opset = c.scope.opsets[""]; {
		case c.opset < 1:
			graph.Failf("the model does not say which opset it uses")
		case c.opset > newestOpset:
			graph.Failf("opset %d is newer than %d, the newest known; export for an older one or upgrade aotpack", c.opset, newestOpset)
		}
	}
	// What an operator does not know might change its meaning, so it is refused, never ignored.
	if op.inputs != variadic && len(c.inputs) > op.inputs {
		graph.Failf("it has %d inputs but takes at most %d", len(c.inputs), op.inputs)
	}
	for _, name := range slices.Sorted(maps.Keys(c.attributes)) {
		const legacyHint = "consumed_inputs"
		if name != legacyHint && !slices.Contains(strings.Fields(op.attributes), name) {
			graph.Failf("the attribute %q is not supported", name)
		}
	}
	c.inputs = each(c.inputs, c.use)
	c.outputs[0] = op.define(c)
	for i, output := range c.outputs {
		if output != nil {
			checkShape(output.Shape)
			c.outputs[i] = c.settle(output)
		}
	}
}

// give sets output i. The first is what the operator's function returns.
func (c *call) give(i int, n *graph.Node) {
	if i < len(c.outputs) {
		c.outputs[i] = n
	}
}

// wants reports whether the node has output i.
func (c *call) wants(i int) bool { return i < len(c.node.Output) && c.node.Output[i] != "" }

// optional returns input i, or nil if it is omitted.
func (c *call) optional(i int) *graph.Node {
	if i >= len(c.inputs) {
		return nil
	}
	return c.inputs[i]
}

func (c *call) in(i int) *graph.Node {
	if c.optional(i) == nil {
		graph.Failf("input %d is missing", i)
	}
	return c.inputs[i]
}

// all returns the inputs of a variadic operator, of which there is at least one.
func (c *call) all() []*graph.Node { return each(graph.Axes(0, max(len(c.inputs), 1)), c.in) }

// ranked returns input i, whose rank must be from least to most.
func (c *call) ranked(i, least, most int) *graph.Node {
	switch x := c.in(i); {
	case x.Rank() < least:
		graph.Failf("%s has shape %v, but its rank must be at least %d", c.describe(i), x.Shape, least)
	case x.Rank() > most:
		graph.Failf("%s has shape %v, but its rank must be at most %d", c.describe(i), x.Shape, most)
	}
	return c.in(i)
}

// single returns input i, which must have one element, with rank 0.
func (c *call) single(i int) *graph.Node { return c.Reshape(c.in(i), nil) }

func (c *call) describe(i int) string { return fmt.Sprintf("input %d (%q)", i, c.node.Input[i]) }

// axis checks an axis of a tensor of the given rank, and counts a negative one from the end.
func axis(value int64, rank int) int {
	if value < -int64(rank) || value >= int64(rank) {
		graph.Failf("axis %d is out of range for rank %d", value, rank)
	}
	return (int(value) + rank) % rank
}

// axes is axis for a list, which must not repeat any.
func axes(values []int64, rank int) []int {
	var result []int
	for _, value := range values {
		a := axis(value, rank)
		if slices.Contains(result, a) {
			graph.Failf("axes %v name axis %d twice", values, a)
		}
		result = append(result, a)
	}
	return result
}

func needLength[T any](what string, list []T, length int) []T {
	if len(list) != length {
		graph.Failf("%s must have %d values, not %d", what, length, len(list))
	}
	return list
}

func needFloat(x *graph.Node) *graph.Node {
	if !x.DType.IsFloat() {
		graph.Failf("it takes floats, not %v", x.DType)
	}
	return x
}

func isInteger(t tensor.DType) bool { return t.IsSigned() || t.IsUnsigned() }

func ones(rank int) graph.Shape { return slices.Repeat(graph.Shape{sym.One}, rank) }
