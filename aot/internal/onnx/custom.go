package onnx

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/ops"
)

// A Custom defines an operator outside package ops. It gets nil for an omitted input, and the
// attributes that are an int64, float64, string or []int64. It fails by graph.Failf.
type Custom = func(b *graph.Builder, inputs []*graph.Node, attributes map[string]any) []*graph.Node

func (c *call) applyCustom(define Custom) []*graph.Node {
	attributes := map[string]any{}
	for name, a := range c.attributes {
		if value, ok := plainValue(a); ok {
			attributes[name] = value
		}
	}
	outputs := define(c.Builder.Builder, lists.Each(c.inputs, c.Use), attributes)
	for _, output := range outputs {
		ops.CheckShape(output.Shape)
	}
	return outputs
}
