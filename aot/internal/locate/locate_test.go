package locate_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

func TestNamesTheKernelWithAPlantedFault(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f32, "rows", 32)
	gelu := m.Op("Gelu", m.Op("MatMul", x, m.Weight("up", onnxtest.Random(1, f32, 32, 64))))
	norm := m.Op("LayerNormalization", gelu, m.Weight("scale", onnxtest.Random(2, f32, 64)))
	m.Output("y", m.Op("MatMul", norm, m.Weight("down", onnxtest.Random(3, f32, 64, 32))))
	s := build(t, aot.Options{Model: m.Save(t), Dims: map[string]aot.Dim{"rows": {Min: 0, Typical: 8, Max: 16}}})

	sample := given(onnxtest.Random(4, f32, 5, 32))
	s.wantNothing(sample)
	s.wantNothing(given(tensor.New(f32, 0, 32)))
	s.withFault(s.kernelOf(gelu), "0.70710677f", "0.75f").want(sample, gelu, "launch 0, ", "diverges", "relative error 0.00", "float32[5 64]")
	s.withFault(s.kernelOf(norm), "rsqrtf(", "rsqrtf(-").want(sample, norm, "launch 1, ", "wrongly makes a NaN", "At [0 0] it has NaN")

	sample.Outputs = tensors{"y": filled(f32, 1, 5, 32)}
	s.want(sample, "", "no kernel diverges", `output "y" is wrong`)
}

func TestBlamesTheWriterOfTheWrongPart(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f32, 4, 32)
	left, right := m.Op("Softmax", x), m.Op("Tanh", m.Op("MatMul", x, m.Weight("w", onnxtest.Random(1, f32, 32, 32))))
	m.Output("y", m.Op("MatMul", m.Op("Concat", left, right, attrs{"axis": 1}), m.Weight("v", onnxtest.Random(2, f32, 64, 8))))
	s := build(t, aot.Options{Model: m.Save(t)})

	sample := given(onnxtest.Random(3, f32, 4, 32))
	s.withFault(s.kernelOf(left), "expf(", "exp2f(").want(sample, left, "diverges", "float32[4 64]")
	s.withFault(s.kernelOf(right), "tanhf(", "sinf(").want(sample, right, "diverges", "float32[4 64]")
}

func TestSavesIntermediatesRowMajor(t *testing.T) {
	m := onnxtest.New(20)
	// Each output channel is its number, whatever the layout that the convolutions choose.
	numbers := onnxtest.Tensor(f32, []int64{8}, 0, 1, 2, 3, 4, 5, 6, 7)
	first := m.Op("Conv", m.Input("x", f32, 1, 8, 5, 5), m.Weight("w", filled(f32, 1, 8, 8, 3, 3)), m.Weight("b", numbers))
	m.Output("y", m.Op("Conv", first, m.Weight("v", onnxtest.Random(1, f32, 8, 8, 3, 3))))
	s := build(t, aot.Options{Model: m.Save(t), Precision: "fp16"})

	saved := tensors{}
	s.options.Save = func(_, _ int, _ string, launch tensors) error {
		for name, value := range launch {
			saved[name] = value
		}
		return nil
	}
	s.wantNothing(given(tensor.New(f32, 1, 8, 5, 5)))
	for _, name := range []string{"got:" + first, "expected:" + first} {
		value := saved[name]
		if value == nil || value.String() != "float16[1 8 3 3]" {
			t.Fatalf("%s is %v among %v", name, value, saved)
		}
		for i := range value.Len() {
			if value.Float(i) != float64(i/9) {
				t.Fatalf("element %d of %s is %v", i, name, value.Float(i))
			}
		}
	}
}

func TestNamesTheNodeThatOverflows(t *testing.T) {
	for name, dtype := range map[string]tensor.DType{"narrowed by aotpack": f32, "narrow in the model": f16} {
		t.Run(name, func(t *testing.T) {
			m := onnxtest.New(20)
			large := m.Op("MatMul", m.Input("x", dtype, 4, 32), m.Weight("w", filled(dtype, 100, 32, 32)))
			m.Output("y", m.Op("MatMul", large, m.Weight("v", filled(dtype, 1e-3, 32, 32))))
			s := build(t, aot.Options{Model: m.Save(t), Precision: "fp16"})
			s.wantNothing(given(filled(dtype, 1, 4, 32)))
			s.want(given(filled(dtype, 100, 4, 32)), large, "overflows float16", `"`+large+`"`)
		})
	}
}

func TestNamesTheNodeWhereTheModelMakesANaN(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f32, 4, 8)
	// The mask is stored first, and is not what goes wrong.
	mask := m.Op("Where", m.Op("Less", x, m.Scalar(f32, -5)), m.Scalar(f32, math.Inf(-1)), x)
	weights := m.Op("Softmax", m.Op("CumSum", mask, m.Weight("axis", onnxtest.Tensor(tensor.Int64, nil, 1))))
	root := m.Op("Sqrt", m.Op("MatMul", weights, m.Op("Transpose", x)))
	m.Output("y", m.Op("Tanh", root))
	s := build(t, aot.Options{Model: m.Save(t)})

	input := filled(f32, -1, 4, 8)
	input.SetFloat(7, -10)
	sample := given(input)
	s.want(sample, root, "makes a NaN", `starting at Sqrt "`+root+`"`)

	sample.Outputs = tensors{"y": filled(f32, math.NaN(), 4, 4)}
	s.wantNothing(sample)

	input.SetFloat(0, math.NaN())
	s.want(given(input), mask, `starting at the input "x"`)
}

func TestNamesWhereRoundingBuildsUp(t *testing.T) {
	m := onnxtest.New(20)
	identity := tensor.New(f32, 16, 16)
	for i := range 16 {
		identity.SetFloat(17*i, 1)
	}
	// Near 1000, float16 has steps of a half, and the second product takes the 1000 away again.
	// Only a run shows how large the offset is.
	offset := m.Input("offset", f32)
	shifted := m.Op("Add", m.Op("MatMul", m.Input("x", f32, 4, 16), m.Weight("w", identity)), offset)
	back := m.Op("Sub", m.Op("MatMul", shifted, m.Weight("v", identity)), offset)
	m.Output("y", back)
	s := build(t, aot.Options{Model: m.Save(t), Precision: "fp16"})
	s.want(runtime.Sample{Inputs: tensors{"x": onnxtest.Random(1, f32, 4, 16), "offset": filled(f32, 1000)}}, back, "built up", "--keep-fp32")
}

func TestDoesNotBlameTheModelForAnUnderflow(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f16, 4, 16)
	power := m.Op("Mul", x, x)
	logarithm := m.Op("Log", m.Op("MatMul", power, m.Weight("w", filled(f16, 0.5, 16, 16))))
	m.Output("y", logarithm)
	s := build(t, aot.Options{Model: m.Save(t)})
	s.want(given(filled(f16, 1e-4, 4, 16)), logarithm, "out of rounded values", `Mul "`+power+`", which is stored as float16`)
}

func TestSuspectsUsersKernelsLast(t *testing.T) {
	s := build(t, aot.Options{Model: "../../testdata/kernels/program.toml", Dims: map[string]aot.Dim{"n": {Min: 0, Typical: 8, Max: 100}}})
	for _, n := range []int64{0, 3} {
		s.wantNothing(runtime.Sample{Inputs: tensors{"x": filled(f32, 1, n), "y": filled(f32, 2, n)}, Outputs: tensors{"once": filled(f32, 3, n), "total": filled(f32, float64(7*n))}})
	}
	finding := s.locate(runtime.Sample{Inputs: tensors{"x": filled(f32, 1, 3), "y": filled(f32, 2, 3)}, Outputs: tensors{"total": filled(f32, 20)}})
	if finding == nil || !strings.Contains(finding.Summary, "a kernel of your own") || !strings.Contains(strings.Join(finding.Details, ""), `"total" is not as expected`) {
		t.Errorf("found %v", finding)
	}
}

func TestBlamesTheKernelThatOverwritesAnothersTensor(t *testing.T) {
	m := onnxtest.New(20)
	hidden := m.Op("MatMul", m.Input("x", f32, 4, 32), m.Weight("w", onnxtest.Random(1, f32, 32, 32)))
	weights := m.Op("Softmax", hidden)
	m.Output("y", m.Op("MatMul", weights, m.Op("Transpose", hidden)))
	s := build(t, aot.Options{Model: m.Save(t)})
	s.withFault(s.kernelOf(weights), "store(&out0[", "store(&const_cast<float*>(in0)[").
		want(given(onnxtest.Random(2, f32, 4, 32)), weights, "overwrites", `"`+hidden+`"`)
}

func TestBlamesASmallErrorThatIsMagnifiedLater(t *testing.T) {
	m := onnxtest.New(20)
	ones := m.Op("Tanh", m.Op("MatMul", m.Input("x", f32, 4, 32), m.Weight("w", filled(f32, 1, 32, 32))))
	m.Output("y", m.Op("Sub", m.Op("MatMul", ones, m.Weight("v", filled(f32, 1, 32, 32))), m.Scalar(f32, 31)))
	s := build(t, aot.Options{Model: m.Save(t), Precision: "bf16"})
	s.withFault(s.kernelOf(ones), "tanhf(", "1.03f * tanhf(").want(given(filled(f32, 1, 4, 32)), ones, "less exact than rounding", `"y" is not as expected`)
}

func TestForgivesWhatDoesNotReachTheOutputs(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f32, 4, 64)
	zero := m.Scalar(f32, 0)
	cancelling := m.Op("ReduceSum", m.Op("LayerNormalization", x, m.Weight("scale", filled(f32, 1, 64))), m.Ints(1))
	m.Output("sum", m.Op("Add", m.Op("MatMul", cancelling, m.Weight("w", filled(f32, 1, 1, 8))), m.Scalar(f32, 1)))
	m.Output("masked", m.Op("Where", m.Op("Less", x, zero), m.Scalar(f32, math.Inf(-1)), x))
	// The first NaN is thrown away, and only a value below -2 makes the second.
	root := m.Op("Sqrt", m.Op("Add", m.Op("Where", m.Op("Less", x, zero), x, m.Op("Log", m.Op("Add", x, m.Scalar(f32, 0.5)))), m.Scalar(f32, 2)))
	m.Output("root", root)
	s := build(t, aot.Options{Model: m.Save(t)})

	input := onnxtest.Random(1, f32, 4, 64)
	input.SetFloat(0, -0.75)
	if finding := s.locate(given(input)); finding == nil || !finding.Harmless || !slices.Contains(finding.Nodes, cancelling) {
		t.Errorf("found %v, want the sum as harmless", finding)
	}
	input.SetFloat(1, -3)
	s.want(given(input), root, `starting at Sqrt "`+root+`"`)
}

func TestFollowsAttentionFusedOrNot(t *testing.T) {
	for name, disabled := range map[string][]string{"fused": nil, "unfused": {"attention"}} {
		t.Run(name, func(t *testing.T) {
			m := onnxtest.New(23)
			x := m.Input("x", f16, 1, 2, 24, 16)
			attended := m.Op("Attention", x, x, x, attrs{"is_causal": 1})
			m.Output("y", m.Op("Sin", attended))
			s := build(t, aot.Options{Model: m.Save(t), Disable: disabled})

			sample := given(onnxtest.Random(1, f16, 1, 2, 24, 16))
			s.wantNothing(sample)
			s.withFault(s.kernelOf(attended), "sinf(", "cosf(").want(sample, attended, "diverges")
		})
	}
}

// The output of a first run is right whatever that does to the state.
func TestBlamesTheRunThatSpoilsAState(t *testing.T) {
	m := onnxtest.New(20)
	x, memory := m.Input("x", f32, 4, 4), m.Input("memory", f32, 4, 4)
	next := m.Op("Tanh", m.Op("Add", m.Op("Transpose", memory), x))
	m.Output("y", m.Op("Softmax", memory))
	m.Output("next", next)
	s := build(t, aot.Options{Model: m.Save(t), State: map[string]string{"memory": "next"}})

	sample := given(onnxtest.Random(1, f32, 4, 4))
	s.wantNothing(sample, sample)
	finding := s.withFault(s.kernelWith("tanhf("), "tanhf(", "sinf(").locate(sample, sample)
	if finding == nil || finding.Harmless || !slices.Contains(finding.Nodes, next) || !strings.Contains(strings.Join(finding.Details, " "), `The state "memory"`) {
		t.Errorf("found %v", finding)
	}
}
