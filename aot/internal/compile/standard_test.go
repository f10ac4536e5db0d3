package compile_test

import (
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestBitsAndDrawsEqualTheEvaluators(t *testing.T) {
	slow(t)
	m := newModel(t)
	x, half := m.Input("x", f32, 9), m.Input("half", f16, 9)
	reread := func(x string, to tensor.DType) string { return m.Op("BitCast", x, attrs{"to": int(to)}) }
	m.Output("words", reread(x, tensor.Int32))
	m.Output("back", reread(m.Op("BitwiseAnd", reread(x, tensor.Uint32), m.Scalar(tensor.Uint32, 0x7fff0000)), f32))
	m.Output("shorts", reread(half, tensor.Int16))
	m.Output("brains", reread(half, tensor.BFloat16))
	m.Output("draws", m.Op("RandomUniformLike", x))
	seed := tensor.New(tensor.Int64)
	seed.SetInt(0, -5)
	m.compare(m.load("sm_90a"), 0, tensors{plan.SeedInput: seed})
}
