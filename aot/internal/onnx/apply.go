package onnx

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
)

// Apply is the builder's, with what takes a view of the whole model to decide.
func (im *importer) Apply(use ops.Call) []*graph.Node {
	if squeezesAll(use) && im.isAtTop(use) {
		return im.squeezeFixed(use)
	}
	results := im.Builder.Apply(use)
	if use.Operator == "Gather" && im.isAtTop(use) {
		im.noteTable(results[0])
	}
	return results
}

// isAtTop reports whether the call is a node of the model's own graph, which every run executes.
func (im *importer) isAtTop(use ops.Call) bool {
	if len(use.Outputs) == 0 {
		return false
	}
	node := im.top.producers[use.Outputs[0]]
	return node != nil && onnxpb.NodeName(node) == use.Name
}
