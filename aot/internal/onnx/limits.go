package onnx

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// Limits lie well above real models. They turn a damaged file into a quick refusal.
const (
	newestOpset   = 29
	maxFileSize   = 1<<31 - 1 // protobuf's own
	maxNodes      = 200_000   // with functions inlined
	maxPrimitives = 500_000   // that the nodes become
	maxNesting    = 32        // of functions and branches
	maxFields     = 1 << 22   // in the file; each takes far more memory than its bytes
	maxRank       = 16
	// Functions repeat what their nodes hold. maxNameBytes counts the prefixes that calls add to
	// names, and maxRepeatedBytes the bodies of all calls but the first, and attributes passed on.
	maxOperands      = 1 << 20
	maxNameBytes     = 1 << 27
	maxRepeatedBytes = 1 << 28
	// maxVariadic bounds the inputs, and the outputs, of one node and of the model.
	maxVariadic = 1 << 13
	// maxElements bounds a tensor at its largest shape, and any size, stride or pad. Sums of such
	// numbers, and their products with small ones, fit an int64.
	maxElements = 1 << 44
	// maxCount bounds a stride, a block size or the like, which sizes are multiplied by.
	maxCount = 1 << 18
	// maxEvaluated bounds each tensor that is computed to learn a shape or an attribute.
	maxEvaluated = 1 << 24
	// maxEvaluationSteps bounds the work on all such tensors.
	maxEvaluationSteps = 1 << 30
	// maxList bounds a list of sizes, axes or pads that is given as a tensor.
	maxList = 1 << 16
	// maxFormula bounds the text of a symbolic value.
	maxFormula = 2000
)

func checkShape(shape graph.Shape) {
	if len(shape) > maxRank {
		graph.Failf("rank %d is above the limit of %d", len(shape), maxRank)
	}
	if largestSize(shape) > maxElements {
		graph.Failf("shape %v can have more than the limit of 2^44 elements", shape)
	}
}

// largestSize bounds the number of elements, counting an empty axis as 1. It cannot overflow.
func largestSize(shape graph.Shape) float64 {
	elements := 1.0
	for _, size := range shape {
		elements *= max(magnitude(size), 1)
	}
	return elements
}

// magnitude bounds the absolute value of e.
func magnitude(e sym.Expr) float64 {
	lo, hi := e.Bounds()
	return max(-float64(lo), float64(hi))
}
