package plan

import (
	"maps"

	"github.com/aotpack/aotpack/aot/tensor"
)

// SeedInput names the input on which alone a model's random numbers depend. It is an int64 of rank 0
// and the last of its entry's. A run may leave it out, and it is then 0.
const SeedInput = "aotpack_seed"

// IsSeeded reports whether the entry takes a seed.
func (e *Entry) IsSeeded() bool { return len(e.RequiredInputs()) < len(e.Inputs) }

// RequiredInputs returns the inputs without the seed.
func (e *Entry) RequiredInputs() []*Port {
	if last := len(e.Inputs) - 1; last >= 0 {
		if p := e.Inputs[last]; p.Name == SeedInput && p.Type() == tensor.Int64 && len(p.Shape) == 0 {
			return e.Inputs[:last]
		}
	}
	return e.Inputs
}

// WithSeed returns a run's inputs, with the given seed if the entry takes one and they have none.
func WithSeed[T any](e *Entry, inputs map[string]T, seed T) map[string]T {
	if !e.IsSeeded() {
		return inputs
	}
	all := map[string]T{SeedInput: seed}
	maps.Copy(all, inputs)
	return all
}

// WithDefaultSeed is WithSeed for host tensors and the seed 0.
func (e *Entry) WithDefaultSeed(inputs map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	return WithSeed(e, inputs, tensor.New(tensor.Int64))
}
