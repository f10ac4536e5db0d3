package runtime

import (
	"cmp"
	"slices"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// SeedInput names the extra input of a model that has random operators: an int64 of rank 0. Runs
// with the same inputs and seed give the same result. One that leaves it out has the seed 0.
const SeedInput = plan.SeedInput

// placeDefaultSeed makes the tensor that stands in for the seed in a run on device tensors.
func (s *Session) placeDefaultSeed(t driver.Thread) error {
	if !slices.ContainsFunc(s.model.manifest.Entries, (*plan.Entry).IsSeeded) {
		return nil
	}
	memory := s.held.region()
	if err := memory.reserve(t, plan.Alignment); err != nil {
		return err
	}
	s.defaultSeed = DeviceTensor{DType: tensor.Int64, Address: memory.address}
	return cmp.Or(t.Zero(memory.address, memory.size, s.stream), t.Synchronize(s.stream))
}
