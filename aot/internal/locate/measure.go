package locate

import (
	"context"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/runtime"
)

// measure binds the sizes that depend on data, as the device finds them in a run of its own, and
// returns them. One that no launch follows is 0.
func (s *search) measure(ctx context.Context, sample runtime.Sample) ([]int64, error) {
	if len(s.entry.Measured) == 0 {
		return nil, nil
	}
	session, err := s.Model.NewSession()
	if err != nil {
		return nil, err
	}
	defer session.Close()
	state := s.State
	if state != nil {
		if state, err = state.Clone(); err != nil {
			return nil, err
		}
		defer state.Close()
	}
	sizes := make([]int64, len(s.entry.Measured))
	err = session.Call(sample.Entry, state).Trace(ctx, sample.Inputs, func(step runtime.Step) bool {
		copy(sizes, step.Measured)
		return true
	})
	for _, n := range s.Graph.Measures() {
		size := n.Op.(graph.Measure).Size
		if i := slices.IndexFunc(s.entry.Measured, func(d *plan.Dim) bool { return d.Name == size.Name() }); i >= 0 {
			s.dims[size] = sizes[i]
		}
	}
	return sizes, err
}
