package onnx

// This file chooses the ranges of the sizes that depend on data.

import (
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// measuredRange gives a size the user's range or, if nothing in the model bounds it, the limit of an open dimension.
func (im *importer) measuredRange(name string, guess sym.Range) sym.Range {
	im.measured = append(im.measured, name)
	if r, ok := im.sizing.options.Dims[name]; ok {
		if r.Min < 0 || r.Min > r.Max || r.Max > ops.MaxElements {
			graph.Failf("--dim %s: %d:%d is not a range within 0:2^44", name, r.Min, r.Max)
		}
		return sym.Range{Min: r.Min, Typical: min(max(r.Typical, r.Min), r.Max), Max: r.Max}
	}
	if guess.Max == ops.MaxMeasured {
		guess.Typical, guess.Max, im.usesLimit = min(guess.Typical, im.sizing.limit), im.sizing.limit, true
	}
	return guess
}

// checkMeasuredNames refuses a range for a size that the model turns out not to have.
func (im *importer) checkMeasuredNames() {
	for _, name := range slices.Sorted(maps.Keys(im.sizing.options.Dims)) {
		if ops.IsMeasuredName(name) && !slices.Contains(im.measured, name) && !slices.Contains(im.named, name) {
			graph.Failf("--dim %s: the model has no such dimension; it has %s", name, strings.Join(slices.Concat(im.named, im.measured), ", "))
		}
	}
}
