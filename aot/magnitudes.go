package aot

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/narrowing"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// OtherMagnitudes returns samples like those of [Reference] at a small shape, but with small inputs,
// large inputs and large angles, which show what a narrow type loses. It leaves out those that the
// model refuses, and those at which it magnifies the mere rounding of its inputs.
// Each is a first run, and so needs a state of its own.
func OtherMagnitudes(ctx context.Context, path string) ([]runtime.Sample, error) {
	stored, err := openStored(path)
	if err != nil {
		return nil, err
	}
	defer stored.close()
	m := stored.manifest
	if m.Generation != nil { // Its only floats are settings, and features of a scale that their extractor fixes.
		return nil, nil
	}
	g, err := stored.graph.Graph(stored.slots)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	dims, found := dataset.SmallDims(m.Main())
	if !found || checkSampleCost(g, dims) != nil {
		return nil, nil
	}
	var samples []runtime.Sample
	for _, scaling := range scalings(m, g) {
		inputs := m.Main().RandomInputs(dims, dataset.Seed)
		if !scaling.apply(inputs) {
			continue
		}
		if outputs, err := evaluate(ctx, m, g, inputs); err == nil && scaling.isStable(ctx, m, g, inputs, outputs) {
			samples = append(samples, runtime.Sample{Name: scaling.name, Inputs: inputs, Outputs: copied(outputs), SelfGenerated: true})
		}
	}
	return samples, ctx.Err()
}

type scaling struct {
	name string
	// factor is 1 for an input that stays as it is.
	factor func(name string, t *tensor.Tensor) float64
	// rounding is the relative error that a package may give those inputs.
	rounding float64
}

func scalings(m *plan.Manifest, g *graph.Graph) []scaling {
	const float32Rounding = 0x1p-22
	rounding := float32Rounding
	for _, port := range m.Main().Outputs {
		rounding = max(rounding, port.Tolerance/20)
	}
	floatsBy := func(wide, narrow float64) func(string, *tensor.Tensor) float64 {
		return func(_ string, t *tensor.Tensor) float64 {
			switch {
			case !t.DType.IsFloat():
				return 1
			case t.DType == tensor.Float16: // The model chose that range for itself.
				return narrow
			}
			return wide
		}
	}
	angles := inputsOnlyToAngles(g)
	return []scaling{
		{"generated, small", floatsBy(0x1p-14, 0x1p-3), rounding},
		{"generated, large", floatsBy(16, 4), rounding},
		{"generated, large angles", func(name string, t *tensor.Tensor) float64 {
			if slices.Contains(angles, name) && t.DType.Size() >= 4 && rounding > 1e-4 {
				return 4097 // odd, so that float16 cannot hold it
			}
			return 1
		}, float32Rounding},
	}
}

func inputsOnlyToAngles(g *graph.Graph) (names []string) {
	roots := slices.Clone(g.Effects)
	for _, port := range g.Outputs {
		roots = append(roots, port.Node)
	}
	others, used := graph.Cone(roots, narrowing.IsPeriodic), graph.Reachable(roots...)
	for _, port := range g.Inputs {
		if slices.Contains(used, port.Node) && !slices.Contains(others, port.Node) {
			names = append(names, port.Name)
		}
	}
	return names
}

// apply scales inputs, and reports whether it found any to scale.
func (s scaling) apply(inputs map[string]*tensor.Tensor) (changed bool) {
	for name, t := range inputs {
		if factor := s.factor(name, t); factor != 1 {
			for i := range t.Len() {
				t.SetFloat(i, t.Float(i)*factor)
			}
			changed = true
		}
	}
	return changed
}

// isStable reports whether the outputs stay well within their tolerance when the inputs are rounded.
func (s scaling) isStable(ctx context.Context, m *plan.Manifest, g *graph.Graph, inputs, outputs map[string]*tensor.Tensor) bool {
	nudged, random := copied(inputs), rand.New(rand.NewPCG(dataset.Seed, 0))
	for _, name := range slices.Sorted(maps.Keys(nudged)) {
		for t, i := nudged[name], 0; t.DType.IsFloat() && s.factor(name, t) != 1 && i < t.Len(); i++ {
			t.SetFloat(i, t.Float(i)*(1+math.Copysign(s.rounding, random.NormFloat64())))
		}
	}
	moved, err := evaluate(ctx, m, g, nudged)
	return err == nil && !slices.ContainsFunc(m.Main().Outputs, func(port *plan.Port) bool {
		difference, err := tensor.Compare(moved[port.Name], outputs[port.Name], port.Tolerance/3)
		return err != nil || !difference.OK
	})
}
