package compile_test

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// spread returns seeded values within width of centre.
func spread(seed uint64, dtype tensor.DType, centre, width float64, shape ...int64) *tensor.Tensor {
	t, unit := tensor.New(dtype, shape...), onnxtest.Random(seed, f32, shape...)
	for i := range t.Len() {
		t.SetFloat(i, centre+width*unit.Float(i))
	}
	return t
}

func (m *model) weightNear(dtype tensor.DType, centre, width float64, shape ...int64) string {
	m.weights++
	return m.Weight(string(rune('a'+m.weights)), spread(m.weights, dtype, centre, width, shape...))
}

func (m *model) project(x string) string { return m.Op("MatMul", x, m.weight(f32, 16, 16)) }

func (m *model) mix(x string) string { return m.Op("MatMul", x, m.weightNear(f32, 0.5, 0.5, 16, 16)) }

// Each model is an output of one package, and is computed from an input of its own.
func TestNarrowingKeepsWhatMatters(t *testing.T) {
	type formula func(m *model, x string) string
	type subject struct {
		centre, width float64
		formula
	}
	digits := map[string]subject{
		"angle": {5000, 3000, func(m *model, x string) string { return m.Op("Cos", m.project(x)) }},
		"angle through two products and a selection": {500, 300, func(m *model, x string) string {
			first := m.transpose(m.project(x), 1, 0)
			return m.Op("Sin", m.mix(m.Op("Where", m.Op("Less", x, m.Scalar(f32, 500)), first, x)))
		}},
		"fraction": {500, 300, func(m *model, x string) string {
			return m.Op("Cos", m.Op("Mod", m.mix(x), m.Scalar(f32, 2*math.Pi), attrs{"fmod": 1}))
		}},
		"large mean": {1000, 1, func(m *model, x string) string {
			average := m.Op("MatMul", x, m.weightNear(f32, 1.0/16, 0, 16, 16))
			return m.project(m.Op("BatchNormalization", average, m.weight(f32, 16), m.weight(f32, 16), m.weightNear(f32, 1000, 0.1, 16), m.weightNear(f32, 0.03, 0.01, 16)))
		}},
		"large bias": {0, 1, func(m *model, x string) string {
			shifted := m.Op("Add", m.project(x), m.Scalar(f32, 3000))
			return m.Op("LayerNormalization", shifted, m.weight(f32, 16))
		}},
	}
	ranges := map[string]subject{
		"logarithm": {0, 1e-4, func(m *model, x string) string { return m.Op("Log", m.mix(m.Op("Mul", x, x))) }},
		"guarded logarithm": {0, 1e-4, func(m *model, x string) string {
			spectrum := m.project(x)
			return m.Op("Log", m.Op("Add", m.mix(m.Op("Mul", spectrum, spectrum)), m.Scalar(f32, 1e-10)))
		}},
		"logarithm of the best": {0, 200, func(m *model, x string) string {
			return m.Op("Log", m.Ops(2, "TopK", m.Op("Softmax", m.Op("Mul", x, m.Scalar(f32, 0.25))), m.Ints(4))[0])
		}},
		"logarithm of the rest": {11, 1, func(m *model, x string) string {
			likeliest := m.Op("ReduceMax", m.Op("Sigmoid", x), m.Ints(0))
			return m.Op("Log", m.Op("Sub", m.Scalar(f32, 1), m.Op("Expand", likeliest, m.Ints(16, 16))))
		}},
		"reciprocal":  {2e-7, 1e-7, func(m *model, x string) string { return m.Op("Reciprocal", m.mix(x)) }},
		"unit length": {0, 1e-7, func(m *model, x string) string { return m.Op("LpNormalization", m.project(x)) }},
		"sign":        {2e-9, 1e-9, func(m *model, x string) string { return m.Op("Sign", m.mix(x)) }},
		"small between two factors": {0, 1, func(m *model, x string) string {
			return m.Op("Tanh", m.Op("Mul", m.project(m.Op("Mul", x, m.Scalar(f32, 1e-7))), m.Scalar(f32, 3e4)))
		}},
		"small weights in a row": {0, 1, func(m *model, x string) string {
			for range 2 {
				x = m.Op("MatMul", x, m.weightNear(f32, 0, 2e-4, 16, 16))
			}
			return m.Op("Mul", m.project(x), m.Scalar(f32, 6e4))
		}},
		"merged with larger weights": {0, 1, func(m *model, x string) string {
			m.Output("larger", m.linear(x, f32, 16, 16))
			return m.Op("Mul", m.Op("MatMul", x, m.weightNear(f32, 0, 1e-7, 16, 16)), m.Scalar(f32, 6e4))
		}},
	}
	for precision, kinds := range map[string][]map[string]subject{"fp16": {digits, ranges}, "bf16": {digits}, "tf32": {digits}} {
		t.Run(precision, func(t *testing.T) {
			slow(t)
			m, inputs := newModel(t), tensors{}
			m.options.Precision = precision
			for _, subjects := range kinds {
				for _, name := range slices.Sorted(maps.Keys(subjects)) {
					s := subjects[name]
					m.Output(name, s.formula(m, m.Input("x for "+name, f32, 16, 16)))
					inputs["x for "+name] = spread(1, f32, s.centre, s.width, 16, 16)
				}
			}
			m.compare(m.load("sm_80"), 1e-2, inputs)
		})
	}
}

func TestNarrowingStopsWhereNothingIsLost(t *testing.T) {
	block := func(m *model, x string) string {
		normed := m.Op("LayerNormalization", x, m.weight(f32, 64), attrs{"epsilon": 1e-12})
		return m.Op("Add", x, m.Op("MatMul", m.Op("Gelu", m.Op("MatMul", normed, m.weight(f32, 64, 64))), m.weight(f32, 64, 64)))
	}
	for name, head := range map[string]func(m *model, x string) string{
		"logarithm of a softmax": func(m *model, x string) string { return m.Op("Log", m.Op("Softmax", x)) },
		"unit length":            func(m *model, x string) string { return m.Op("LpNormalization", x) },
		"leaky":                  func(m *model, x string) string { return m.Op("LeakyRelu", x) },
		"denormalized":           func(m *model, x string) string { return m.Op("Add", x, m.Scalar(f32, 1000)) },
		"quantized":              func(m *model, x string) string { return m.Op("QuantizeLinear", x, m.Scalar(f32, 0.1)) },
		"rotated": func(m *model, x string) string {
			return m.Op("Mul", x, m.Op("Cos", m.Op("Cast", m.Input("positions", tensor.Int64, 32, 1), attrs{"to": f32})))
		},
	} {
		m := newModel(t)
		m.options.Precision = "fp16"
		m.Output("y", head(m, block(m, block(m, m.linear(m.Input("x", f32, 32, 64), f32, 64, 64)))))
		s := m.schedule()
		for _, kernel := range s.Kernels() {
			if n := kernel[0]; loop.Is[loop.Contraction](n) && n.Operands[0].Buffer.DType != f16 || s.prints("raise(") {
				t.Errorf("%s: a product is wide, or an input is checked:\n%s", name, s.explanation)
				break
			}
		}
	}
}

func TestInputsThatUnderflowFailTheRun(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.options.Precision = "fp16"
	x := m.Input("x", f32, 16, 16)
	product := m.project(m.Op("Mul", m.project(x), x))
	m.Output("y", product)
	session := m.load("sm_80")
	m.wantFault(session, tensors{"x": spread(1, f32, 0, 3e-4, 16, 16)}, product, "underflows float16")
	for _, width := range []float64{0, 0.02, 1} {
		m.compare(session, 1e-2, tensors{"x": spread(1, f32, 0, width, 16, 16)})
	}
}

// The evaluator shares the importer, so the expected values are computed here.
func TestHalfBatchNormWithALargeMean(t *testing.T) {
	for name, before := range map[string]func(m *model, x string) string{
		"alone": func(_ *model, x string) string { return x },
		"after a convolution": func(m *model, x string) string {
			identity := tensor.New(f16, 8, 8, 1)
			for i := range 8 {
				identity.SetFloat(9*i, 1)
			}
			return m.Op("Conv", x, m.Weight("identity", identity))
		},
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			m := newModel(t)
			mean, variance, x := spread(1, f16, 900, 2, 8), spread(2, f16, 9, 3, 8), spread(3, f16, 900, 6, 1, 8, 16)
			m.Output("y", m.Op("BatchNormalization", before(m, m.Input("x", f16, 1, 8, 16)),
				m.weightNear(f16, 1, 0, 8), m.weightNear(f16, 0, 0, 8), m.Weight("mean", mean), m.Weight("variance", variance)))
			want := tensor.New(f16, x.Shape...)
			for i := range want.Len() {
				want.SetFloat(i, (x.Float(i)-mean.Float(i/16))/math.Sqrt(variance.Float(i/16)+1e-5))
			}
			got, err := m.load("sm_80").Run(t.Context(), tensors{"x": x})
			m.must(err)
			if difference, err := tensor.Compare(got["y"], want, 1e-3); err != nil || !difference.OK {
				t.Error(difference, err)
			}
		})
	}
}

func TestBatchNormIsFoldedUnlessThatLoses(t *testing.T) {
	for _, c := range []struct {
		mean, scale float64
		folded      bool
	}{{1, 1, true}, {900, 1, false}, {0, 1e-6, false}} {
		m := newModel(t)
		conv := m.Op("Conv", m.Input("x", f16, 1, 8, 16), m.weight(f16, 8, 8, 1))
		m.Output("y", m.Op("BatchNormalization", conv, m.weightNear(f16, c.scale, 0, 8), m.weight(f16, 8), m.weightNear(f16, c.mean, 0, 8), m.weightNear(f16, 1, 0.5, 8)))
		if s := m.schedule(); strings.Contains(s.explanation, "is folded into") != c.folded {
			t.Errorf("%+v:\n%s", c, s.explanation)
		}
	}
}

func TestRefitRefusesWhatABuildWouldKeepWide(t *testing.T) {
	slow(t)
	tuned := func(first, second, mean float64) *model {
		m := newModel(t)
		conv := m.Op("Conv", m.Input("x", f32, 1, 16, 16), m.weight(f32, 16, 16, 1))
		x := m.Op("BatchNormalization", conv, m.weight(f32, 16), m.weight(f32, 16), m.weightNear(f32, mean, 0.1, 16), m.weightNear(f32, 1, 0.5, 16))
		m.Output("y", m.project(m.Op("MatMul", m.Op("MatMul", x, m.weightNear(f32, 0, first, 16, 16)), m.weightNear(f32, 0, second, 16, 16))))
		return m
	}
	m := tuned(1, 1, 0)
	m.options.Precision = "fp16"
	m.load("sm_80")
	for refusal, other := range map[string]*model{
		"": tuned(0.1, 2, 1), "the weight": tuned(1e-8, 1, 0), "the result of MatMul": tuned(2e-4, 2e-4, 0), "the mean": tuned(1, 1, 900),
	} {
		err := aot.Refit(t.Context(), aot.RefitOptions{Package: m.options.Output, Model: other.Save(t), Output: filepath.Join(t.TempDir(), "new"), NoSamples: true})
		if (err == nil) != (refusal == "") || (err != nil && !strings.Contains(err.Error(), refusal)) {
			t.Errorf("got %v, want a refusal of %q", err, refusal)
		}
	}
}
