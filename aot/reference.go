package aot

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/tensor"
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
	stored, err := openStored(path)
	if err != nil {
		return nil, nil, err
	}
	defer stored.close()
	sizes, err := stored.manifest.Main().BindNames(dims)
	if err != nil {
		return nil, nil, err
	}
	g, err := stored.graph.Graph(stored.slots)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	inputs = stored.manifest.Main().RandomInputs(sizes, dataset.Seed)
	outputs, err = evaluate(ctx, stored.manifest, g, inputs)
	return inputs, copied(outputs), err
}

// copied returns tensors with memory of their own. An output may be a weight, whose file is mapped.
func copied(tensors map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	copies := maps.Clone(tensors)
	for name, t := range tensors {
		copies[name] = &tensor.Tensor{DType: t.DType, Shape: t.Shape, Data: append([]byte{}, t.Data...)}
	}
	return copies
}
