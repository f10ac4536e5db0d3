package aot

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/generate"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/plan"
)

// importDecoder returns the entries of a package that generates, and what executors need to know of them.
func importDecoder(o Options, options onnx.Options) (*graph.Graph, *plan.Generation, error) {
	settings, err := generate.ReadSettings(o.Model)
	if err != nil {
		return nil, nil, err
	}
	decoder := generate.Options{Settings: settings, Context: o.Context}
	for _, name := range slices.Sorted(maps.Keys(o.Dims)) {
		if err := decoder.SetDim(name, o.Dims[name].Min, o.Dims[name].Typical, o.Dims[name].Max); err != nil {
			return nil, nil, err
		}
	}
	if decoder.Inputs, _, err = onnx.Signature(o.Model); err != nil {
		return nil, nil, err
	}
	decoder.Inputs = slices.DeleteFunc(decoder.Inputs, func(p onnx.Port) bool { return options.Consts[p.Name] != nil })
	decoder.Import = func(shapes map[string]graph.Shape) (*graph.Graph, error) {
		options.Dims, options.Shapes = nil, shapes
		return onnx.Import(o.Model, options)
	}
	m, err := generate.Build(decoder)
	if err != nil {
		return nil, nil, fmt.Errorf("--generate: %w", err)
	}
	return m.Graph, newGeneration(o, settings, m.Vocabulary, m.Context), nil
}

func newGeneration(o Options, settings generate.Settings, vocabulary, context int64) *plan.Generation {
	if len(settings.Ignored) > 0 {
		o.noticef("The configuration sets %s, which packages do not apply.", strings.Join(settings.Ignored, ", "))
	}
	return &plan.Generation{
		Prefill: generate.Prefill, Decode: generate.Decode, Vocabulary: vocabulary, Context: context,
		Temperature: float32(settings.Temperature), TopK: settings.TopK, TopP: float32(settings.TopP),
		RepetitionPenalty: float32(settings.RepetitionPenalty), MaxTokens: settings.MaxTokens,
		// A configuration may name a token that the model cannot give.
		StopTokens: slices.DeleteFunc(settings.StopTokens, func(id int64) bool { return id < 0 || id >= vocabulary }),
	}
}

// addGeneration completes the manifest of a package that generates. Every reader of decode's ids
// comes before the draw, so its token may take their place.
func addGeneration(m *plan.Manifest, g *plan.Generation) {
	if m.Generation = g; g != nil {
		m.Entries[g.Decode].Outputs[1].AliasesInput = new(uint32(0))
	}
}
