package plan

import (
	"math/rand/v2"

	"github.com/aotpack/aotpack/aot/tensor"
)

// RandomInputs returns valid inputs for sizes that pass CheckDims: standard normal floats,
// integers from 0 up to the port's value limit, and even odds for booleans.
func (e *Entry) RandomInputs(dims []int64, seed uint64) map[string]*tensor.Tensor {
	values := e.Evaluate(dims, 1)
	inputs := make(map[string]*tensor.Tensor, len(e.Inputs))
	for index, port := range e.Inputs {
		random := rand.New(rand.NewPCG(seed, uint64(index)))
		t := tensor.New(port.Type(), Select(values, port.Shape)...)
		limit := port.integerLimit(values)
		for i := range t.Len() {
			if t.DType.IsFloat() {
				t.SetFloat(i, random.NormFloat64())
			} else {
				t.SetInt(i, random.Int64N(limit))
			}
		}
		inputs[port.Name] = t
	}
	return inputs
}

// integerLimit keeps the value limit within the type, where a wrapped value could be negative.
func (p *Port) integerLimit(values []int64) int64 {
	if !p.hasValueLimit() {
		return 2
	}
	bits := 8 * p.Type().Size()
	if p.Type().IsSigned() {
		bits--
	}
	return min(max(values[p.ValueLimit], 1), 1<<min(bits, 62))
}

func (p *Port) hasValueLimit() bool { return p.Type().IsSigned() || p.Type().IsUnsigned() }
