package compile_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// wantFault runs session, which must fail in node with a message that has text.
func (m *model) wantFault(session *runtime.Session, inputs tensors, node, text string) {
	m.t.Helper()
	_, err := session.Run(m.t.Context(), inputs)
	if fault, ok := errors.AsType[*runtime.FaultError](err); !ok || fault.Node != node || !strings.Contains(fault.Message, text) {
		m.t.Errorf("got %v, want a fault in %s that says %q", err, node, text)
	}
}

func TestIndicesAreChecked(t *testing.T) {
	for name, build := range map[string]func(m *model, at string) string{
		"gather": func(m *model, at string) string { return m.Op("Gather", m.weight(f32, 5, 8), at) },
		"gather from a broadcast": func(m *model, at string) string {
			return m.Op("Gather", m.Op("Expand", m.weight(f32, 1, 8), m.Ints(5, 8)), at)
		},
		"scatter": func(m *model, at string) string {
			return m.Op("ScatterElements", m.weight(f32, 5), at, m.weight(f32, 2), attrs{"reduction": "max"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			m := newModel(t)
			node := build(m, m.Input("at", tensor.Int64, 2))
			m.Output("y", m.Op("ReduceSum", node))
			session := m.load("sm_90a")
			for _, bad := range []float64{5, -6, 1 << 32} {
				m.wantFault(session, tensors{"at": onnxtest.Tensor(tensor.Int64, []int64{2}, 0, bad)}, node, "out of range")
				m.compare(session, 1e-5, tensors{"at": onnxtest.Tensor(tensor.Int64, []int64{2}, 4, -5)})
			}
		})
	}
}

func TestAssertionOutlivesFusion(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", f32, 3)
	node := m.Op("ai.aotpack::Assert", m.Op("Greater", x, m.Scalar(f32, 0)), attrs{"message": "x must be positive"})
	m.Output("y", m.Op("Sqrt", x))
	m.wantLaunches(1)
	session := m.load("sm_90a")
	m.wantFault(session, tensors{"x": onnxtest.Tensor(f32, []int64{3}, 1, -4, 9)}, node, "x must be positive")
	m.compare(session, 1e-6, tensors{"x": onnxtest.Tensor(f32, []int64{3}, 1, 4, 9)})
}

func TestOverflowBetweenProductsIsAnError(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.options.Precision = "fp16"
	large := m.Op("Mul", m.Op("MatMul", m.Input("x", f32, 16, 64), m.weight(f32, 64, 64)), m.Scalar(f32, 6e4))
	// Tanh would make a finite answer of an infinite one.
	m.Output("y", m.Op("Tanh", m.Op("Div", m.Op("MatMul", large, m.weight(f32, 64, 64)), m.Scalar(f32, 6e4))))
	m.wantFault(m.load("sm_90a"), tensors{"x": onnxtest.Random(1, f32, 16, 64)}, large, "--keep-fp32")
	m.options.KeepFP32 = []string{large}
	m.verify(1e-2)
}

func TestHalfPrecisionKeepsWhatItCannotHold(t *testing.T) {
	slow(t)
	m := newModel(t)
	// Unfused, every tensor is stored.
	m.options.Precision, m.options.Disable = "fp16", []string{"inline,fuse,fuse-siblings"}
	x := m.Input("x", f32, 4, 16)
	masked := m.Op("Add", x, m.Op("Mul", m.Op("Cast", m.Input("hidden", tensor.Bool, 16), attrs{"to": f32}), m.Scalar(f32, -1e12)))
	m.Output("weights", m.Op("Neg", m.Op("Softmax", masked)))
	large := m.Op("Mul", x, m.Scalar(f32, 1000))
	m.Output("normed", m.Op("Div", large, m.Op("Sqrt", m.Op("ReduceMean", m.Op("Mul", large, large), m.Ints(1)))))
	m.verify(1e-2)
}

func TestHalfPrecisionTakesAHugeMaskAsInput(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.options.Precision = "fp16"
	scores := m.Op("Mul", m.Op("MatMul", m.Input("q", f32, 2, 16, 256), m.Input("k", f32, 2, 256, 16)), m.Scalar(f32, 0.06))
	weights := m.Op("Softmax", m.Op("Add", scores, m.Input("mask", f32, 16, 16)))
	m.Output("y", m.Op("MatMul", weights, m.Input("v", f32, 2, 16, 256)))
	mask := tensor.New(f32, 16, 16)
	mask.SetFloat(5, -1e12)
	m.compare(m.load("sm_90a"), 1e-2, tensors{"mask": mask})
}

func TestQuickActivationsOnlyForHalfResults(t *testing.T) {
	for _, c := range []struct {
		dtype       tensor.DType
		fast, quick bool
	}{{f32, false, false}, {f32, true, true}, {f16, false, true}} {
		m := newModel(t)
		m.options.FastMath = c.fast
		x := m.Op("Mul", m.Input("x", c.dtype, 4096), m.Scalar(c.dtype, 8))
		m.Output("erf", m.Op("Gelu", x))
		m.Output("tanh", m.Op("Gelu", x, attrs{"approximate": "tanh"}))
		m.Output("sigmoid", m.Op("Sigmoid", x))
		m.Output("exp", m.Op("Exp", x))
		if s := m.schedule(); s.prints("erff") == c.quick || s.prints("__expf") != c.fast {
			t.Errorf("%+v:\n%s", c, s.sources[0])
		}
		if c.fast && !testing.Short() {
			m.verify(2e-6)
		}
	}
}

func TestAGELUIsOneProductInEveryOrder(t *testing.T) {
	m := newModel(t)
	x, half := m.Op("Mul", m.Input("x", f32, 4096), m.Scalar(f32, 8)), m.Scalar(f32, 0.5)
	gate := func(fn string, constant float64) string {
		return m.Op("Add", m.Op("Erf", m.Op(fn, x, m.Scalar(f32, constant))), m.Scalar(f32, 1))
	}
	m.Output("first", m.Op("Mul", m.Op("Mul", half, x), gate("Mul", 0.7)))
	m.Output("between", m.Op("Mul", x, m.Op("Mul", gate("Mul", 3), half)))
	m.Output("last", m.Op("Mul", m.Op("Mul", x, gate("Div", 1.4)), half))
	m.options.FastMath = true
	if s := m.schedule(); !s.prints("erf_step") || s.prints("0.5f") || s.prints("2.0f") {
		t.Errorf("a half or a double is left:\n%s", s.sources[0])
	}
	m.Output("negative", m.Op("Mul", x, gate("Mul", -2)))
	slow(t)
	m.verify(2e-6)
}
