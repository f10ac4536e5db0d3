package compile_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestPersistentOrLooped(t *testing.T) {
	for _, c := range []struct {
		name, op   string
		shape      []any
		axis       int
		persistent bool
	}{
		{"a row that is read twice", "Softmax", []any{1024, 4096}, 1, true},
		{"the longest row", "Softmax", []any{1024, 32768}, 1, true},
		{"a longer row", "Softmax", []any{1024, 32776}, 1, false},
		{"columns", "Softmax", []any{512, 65536}, 0, false},
		{"a row that is read once", "ArgMax", []any{1024, 4096}, 1, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newModel(t)
			m.Output("y", m.Op(c.op, m.Input("x", f16, c.shape...), attrs{"axis": c.axis}))
			s, looped := m.wantLaunches(1), m.wantLaunches(1, policy.Persistent)
			if s.prints("held0") != c.persistent || looped.prints("held0") {
				t.Errorf("want persistent to be %t:\n%s%s", c.persistent, s.explanation, s.sources[0])
			}
			if looped.prints("OnlineSoftmax") != (c.op == "Softmax") {
				t.Errorf("a looped softmax, and nothing else, is online:\n%s", looped.sources[0])
			}
		})
	}
}

func TestSpillsFallBackToLooping(t *testing.T) {
	slow(t)
	m := newModel(t)
	var explanation strings.Builder
	m.options.Explain = &explanation
	a, b := m.Input("a", tensor.Float64, 2, 32768), m.Input("b", tensor.Float64, 2, 32768)
	m.Output("y", m.Op("Sub", m.Op("Mul", a, m.Op("ReduceSum", m.Op("Mul", a, b), m.Ints(1))), b))
	if m.verify(1e-9); !strings.Contains(explanation.String(), "does without after all") {
		t.Errorf("128 registers of doubles did not spill:\n%s", &explanation)
	}
}

func TestLongReductionsAreSplitAndRepeatable(t *testing.T) {
	slow(t)
	for axis, shape := range [][]any{{3001, 24}, {2, 70001}} {
		m := newModel(t)
		m.Output("y", m.Op("ReduceSum", m.Input("x", f32, shape...), m.Ints(int64(axis))))
		m.wantLaunches(2)
		m.wantLaunches(1, policy.SplitReductions)
		session := m.load("sm_90a")
		inputs := tensors{"x": onnxtest.Random(1, f32, int64(shape[0].(int)), int64(shape[1].(int)))}
		m.compare(session, 1e-5, inputs)
		first, err := session.Run(t.Context(), inputs)
		m.must(err)
		second, err := session.Run(t.Context(), inputs)
		if m.must(err); !slices.Equal(first["y"].Data, second["y"].Data) {
			t.Error("two runs differ")
		}
	}
}

func TestVarianceIsStable(t *testing.T) {
	slow(t)
	for _, disabled := range [][]string{nil, {"persistent-reductions"}} {
		m := newModel(t)
		m.options.Disable = disabled
		m.Output("y", m.Op("LayerNormalization", m.Input("x", f32, 1, 4), m.Weight("one", onnxtest.Tensor(f32, []int64{4}, 1, 1, 1, 1))))
		got, err := m.load("sm_90a").Run(t.Context(), tensors{"x": onnxtest.Tensor(f32, []int64{1, 4}, 1e5-1, 1e5+1, 1e5-1, 1e5+1)})
		if m.must(err); math.Abs(got["y"].Float(1)-1) > 1e-4 {
			t.Errorf("without %v, one deviation above a mean of 1e5 is %g", disabled, got["y"].Float(1))
		}
	}
}

func TestOnlineSoftmaxWithInfinities(t *testing.T) {
	slow(t)
	m, inf := newModel(t), math.Inf(1)
	m.options.Disable = []string{"persistent-reductions"}
	m.Output("y", m.Op("Softmax", m.Input("x", f32, 4, 3)))
	x := onnxtest.Tensor(f32, []int64{4, 3}, -inf, -inf, 1, -inf, -inf, -inf, 1, inf, 2, -3e38, 80, 81)
	m.compare(m.load("sm_90a"), 1e-5, tensors{"x": x})
}

func TestALongSoftmaxIsQuickOnlyWhereRoundingHidesIt(t *testing.T) {
	softmax := func(dtype tensor.DType, operator string) *model {
		m := newModel(t)
		m.Output("y", m.Op(operator, m.Op("Mul", m.Input("x", dtype, 2, 16384), m.Scalar(dtype, 8))))
		return m
	}
	m := softmax(f16, "Softmax")
	if !m.schedule().prints("quick_exp") || softmax(f32, "Softmax").schedule().prints("quick_exp") || softmax(f16, "LogSoftmax").schedule().prints("quick_exp") {
		t.Error("only the softmax of 16 bits must use quick_exp")
	}
	slow(t)
	m.verify(1e-3)
}
