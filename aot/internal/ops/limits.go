package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// Limits lie well above real models. They turn a damaged file into a quick refusal.
const (
	NewestOpset = 29
	MaxRank     = 16
	// MaxElements bounds a tensor at its largest shape, and any size, stride or pad. Sums of such
	// numbers, and their products with small ones, fit an int64.
	MaxElements = 1 << 44
	// MaxCount bounds a stride, a block size or the like, which sizes are multiplied by.
	MaxCount = 1 << 18
	// MaxEvaluated bounds each tensor that is computed to learn a shape or an attribute.
	MaxEvaluated = 1 << 24
	// MaxEvaluationSteps bounds the work on all such tensors.
	MaxEvaluationSteps = 1 << 30
	// MaxList bounds a list of sizes, axes or pads that is given as a tensor.
	MaxList = 1 << 16
	// MaxFormula bounds the text of a symbolic value.
	MaxFormula = 2000
)

// CheckShape refuses a shape that is beyond the limits.
func CheckShape(shape graph.Shape) {
	if len(shape) > MaxRank {
		graph.Failf("rank %d is above the limit of %d", len(shape), MaxRank)
	}
	if LargestSize(shape) > MaxElements {
		graph.Failf("shape %v can have more than the limit of 2^44 elements", shape)
	}
}

// LargestSize bounds the number of elements, counting an empty axis as 1. It cannot overflow.
func LargestSize(shape graph.Shape) float64 {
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
