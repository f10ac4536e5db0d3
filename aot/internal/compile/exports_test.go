package compile_test

// These are forms in which PyTorch's exporters write common layers.

import (
	"testing"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

func newHalfModel(t *testing.T) *model {
	m := newModel(t)
	m.options.Precision = "fp16"
	return m
}

func (m *model) listOf(value float64) string {
	return m.Op("Constant", attrs{"value": onnxtest.Tensor(f32, []int64{1}, value)})
}

func TestAttentionOverACacheIsFused(t *testing.T) {
	m := newHalfModel(t)
	past, seq := m.dim("past", 0, 64, 64), m.dim("seq", 1, 64, 64)
	cached := func(name string) string {
		all := m.Op("Concat", m.Input("past_"+name, f32, 1, 2, past, 32), m.Input(name, f32, 1, 2, seq, 32), attrs{"axis": 2})
		m.Output("present_"+name, all)
		return all
	}
	q, k := m.Op("Mul", m.Input("q", f32, 1, 2, seq, 32), m.listOf(0.4)), m.Op("Mul", m.transpose(cached("k"), 0, 1, 3, 2), m.listOf(0.4))
	weights := m.Op("Softmax", m.Op("MatMul", q, k))
	m.Output("y", m.Op("MatMul", m.Op("Where", m.Op("IsNaN", weights), m.listOf(0), weights), cached("v")))
	s := m.schedule()
	if last := s.Kernels()[len(s.Kernels())-1]; !loop.Is[loop.Attention](last[0]) {
		t.Errorf("attention is not fused:\n%s", s.explanation)
	}
}

func TestChunkedGateIsAnEpilogue(t *testing.T) {
	m := newModel(t)
	both := m.linear(m.Input("x", tensor.Float16, 2, 40, 64), tensor.Float16, 64, 96)
	half := func(start int64) string { return m.Op("Slice", both, m.Ints(start), m.Ints(start+48), m.Ints(-1)) }
	m.Output("y", m.Op("Mul", half(0), m.Op("Gelu", half(48))))
	m.wantLaunches(1)
	slow(t)
	m.verify(1e-2)
}

func TestGroupNormSuitsItsSize(t *testing.T) {
	normalizing := func(side int64) *model {
		m := newHalfModel(t)
		image := m.Op("Conv", m.Input("x", f32, 2, 8, m.dim("height", 1, side, side), m.dim("width", 1, side, side)), m.weight(f32, 80, 8, 1, 1))
		groups := m.Op("InstanceNormalization", m.Op("Reshape", image, m.Ints(0, 8, -1)), m.weight(f32, 8), m.weight(f32, 8))
		m.Output("y", m.Op("Conv", m.Op("Reshape", groups, m.Op("Shape", image)), m.weight(f32, 1, 80, 1, 1)))
		return m
	}
	normalizing(4).wantLaunches(4) // a change of layout, two products and the norm
	large := normalizing(64)
	for _, kernel := range large.schedule().Kernels() {
		for _, a := range kernel[0].Accesses() {
			if n := kernel[0]; loop.Is[loop.Reduction](n) && a.Step(n.Axes[0]) > 1 && a.Step(n.Inner) > 1 {
				t.Errorf("a reduction reads %q across the grain:\n%v", a.Buffer.Name, n)
			}
		}
	}
	slow(t)
	large.compare(large.load("sm_90a"), 1e-2, nil, 9, 7)
}
