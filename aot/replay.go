package aot

import (
	"context"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A replay has the evaluator make a package's runs one after another, on a state that starts as zeros.
type replay struct {
	manifest *plan.Manifest
	graph    *graph.Graph
	state    map[string]*tensor.Tensor
}

func (r *replay) run(ctx context.Context, entry int, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	sizes, err := r.manifest.Entries[entry].Bind(inputs)
	if err != nil {
		return nil, err
	}
	g := r.graph.Entry(entry)
	if slices.ContainsFunc(g.Nodes(), graph.Is[graph.Call]) {
		return nil, ErrNoReference
	}
	dims, all := g.Bind(sizes), maps.Clone(r.manifest.Entries[entry].WithDefaultSeed(inputs))
	_, states := graph.SplitState(g.Inputs)
	for _, port := range states {
		if all[port.Name] = r.state[port.Name]; r.state == nil {
			all[port.Name] = tensor.New(port.Node.DType, sym.EvalAll(port.Node.Shape, dims)...)
		}
	}
	outputs, err := eval.Run(ctx, g, dims, all)
	if err != nil {
		return nil, err
	}
	r.state = map[string]*tensor.Tensor{}
	for _, port := range states {
		r.state[port.Name] = outputs[port.Name]
		delete(outputs, port.Name)
	}
	return outputs, nil
}

// evaluate makes the first run of the first entry.
func evaluate(ctx context.Context, m *plan.Manifest, g *graph.Graph, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	return (&replay{manifest: m, graph: g}).run(ctx, 0, inputs)
}
