package aot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// ErrNoReference means that a package runs a user's kernel, whose results only the user can supply.
var ErrNoReference = errors.New("aotpack cannot compute what a user's own kernel should give")

// Reference returns valid inputs for the package at path, the same on every call, and the outputs
// that aotpack's evaluator computes for them on the host. Dimensions that dims leaves out take
// their typical size.
//
// The evaluator runs the graph that the package stores. Kernels that match it are consistent with
// that graph, which says nothing of how faithfully the source model was imported.
func Reference(ctx context.Context, path string, dims map[string]int64) (inputs, outputs map[string]*tensor.Tensor, err error) {
	samples, err := ReferenceRuns(ctx, path, "", dims)
	if err != nil {
		return nil, nil, err
	}
	return samples[0].Inputs, samples[0].Outputs, nil
}

// ReferenceRuns is like [Reference] for the entry of that name, or the first if it is empty. Its samples
// go in order on one fresh state. The first has the given sizes. If the package has state, and room in it,
// more follow that show whether it was kept. They leave out a sampled token, which rounding may change.
func ReferenceRuns(ctx context.Context, path, entry string, dims map[string]int64) (samples []runtime.Sample, err error) {
	stored, err := openStored(path)
	if err != nil {
		return nil, err
	}
	defer stored.close()
	m := stored.manifest
	index, err := stored.entryIndex(entry)
	if err != nil {
		return nil, err
	}
	sizes, err := m.Entries[index].BindNames(dims)
	if err != nil {
		return nil, err
	}
	g, err := stored.graph.Graph(stored.slots)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	runs := []sample{{name: "generated", entry: index, inputs: m.Entries[index].RandomInputs(sizes, dataset.Seed)}}
	if index == 0 {
		runs = sampleRuns(m, sizes)[0]
	}
	if err := completeSamples(ctx, m, g, runs); runs[0].outputs == nil || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), errors.Unwrap(err))
	}
	for _, run := range runs {
		if run.outputs != nil {
			samples = append(samples, runtime.Sample{
				Name: run.name, Entry: m.Entries[run.entry].Name, Inputs: run.inputs, Outputs: copied(run.outputs), SelfGenerated: true,
			})
		}
	}
	return samples, nil
}

func (p *storedPackage) entryIndex(name string) (int, error) {
	entry, err := p.Entry(name)
	if err != nil {
		return 0, err
	}
	return slices.IndexFunc(p.manifest.Entries, func(e *plan.Entry) bool { return e.Name == entry.Name() }), nil
}

// copied returns tensors with memory of their own. An output may be a weight, whose file is mapped.
func copied(tensors map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	copies := maps.Clone(tensors)
	for name, t := range tensors {
		copies[name] = &tensor.Tensor{DType: t.DType, Shape: t.Shape, Data: append([]byte{}, t.Data...)}
	}
	return copies
}
