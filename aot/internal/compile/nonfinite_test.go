package compile_test

import (
	"math"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// spoilt returns random values with a NaN and an infinity of each sign.
func spoilt(dtype tensor.DType, shape ...int64) *tensor.Tensor {
	x := onnxtest.Random(7, dtype, shape...)
	for i, v := range []float64{math.Inf(1), math.NaN(), math.Inf(-1)} {
		x.SetFloat(x.Len()*(3*i+1)/9+3*i, v)
	}
	return x
}

func TestPaddingSpreadsNoNaN(t *testing.T) {
	for name, c := range map[string]struct {
		operator   string
		x, weights []int64
		attrs      attrs
	}{
		"a stem":            {"Conv", []int64{2, 3, 20, 20}, []int64{16, 3, 7, 7}, attrs{"strides": []int{2, 2}, "pads": []int{3, 3, 3, 3}}},
		"a large stem":      {"Conv", []int64{1, 3, 224, 224}, []int64{64, 3, 7, 7}, attrs{"strides": []int{2, 2}, "pads": []int{3, 3, 3, 3}}},
		"a deep transpose":  {"ConvTranspose", []int64{1, 256, 4, 4}, []int64{256, 64, 3, 3}, attrs{"strides": []int{2, 2}}},
		"a long stride":     {"Conv", []int64{2, 1, 200}, []int64{8, 1, 9}, attrs{"strides": []int{4}}},
		"narrow groups":     {"Conv", []int64{2, 64, 6, 6}, []int64{64, 4, 3, 3}, attrs{"group": 16, "pads": []int{1, 1, 1, 1}}},
		"transposed groups": {"ConvTranspose", []int64{1, 16, 6, 6}, []int64{16, 4, 3, 3}, attrs{"group": 4, "strides": []int{2, 2}}},
		"an odd depth":      {"MatMul", []int64{512, 131}, []int64{131, 256}, nil},
	} {
		for _, arch := range []string{"sm_80", "sm_90a"} {
			t.Run(name+" on "+arch, func(t *testing.T) {
				slow(t)
				m := newModel(t)
				var axes []any
				for _, size := range c.x {
					axes = append(axes, size)
				}
				m.Output("y", m.Op(c.operator, m.Input("x", f16, axes...), m.weight(f16, c.weights...), c.attrs))
				m.compare(m.load(arch), 2e-3, tensors{"x": spoilt(f16, c.x...)})
			})
		}
	}
}

func TestAWeightOfZeroStillMakesNaN(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.Output("y", m.Op("Conv", m.Input("x", f16, 1, 16, 9), m.Weight("pruned", tensor.New(f16, 16, 4, 3)), attrs{"group": 4}))
	m.compare(m.load("sm_90a"), 0, tensors{"x": spoilt(f16, 1, 16, 9)})
}

func TestInfiniteFactorsStayInfinite(t *testing.T) {
	slow(t)
	m := newModel(t)
	x := m.Input("x", f32, 1, 4, 9)
	m.Output("gaps", m.Op("ConvTranspose", x, m.Weight("a", spoilt(f32, 4, 4, 3)), attrs{"strides": []int{2}}))
	m.Output("depthwise", m.Op("ConvTranspose", x, m.Weight("b", spoilt(f32, 4, 1, 8)), attrs{"strides": []int{2}, "group": 4}))
	scale := m.Weight("scale", onnxtest.Tensor(f32, []int64{2, 1}, math.Inf(1), 2))
	m.Output("scaled", m.Op("Mul", m.Op("Conv", x, m.weight(f32, 2, 4, 3)), scale))
	m.verify(1e-5)
}

// The last step overhangs the keys, and its weights of zero must meet no infinity there.
func TestAnInfiniteValueOfTheLastKeyStaysInfinite(t *testing.T) {
	const keys, size = 50, 64
	m := newModel(t)
	input := func(name string) string { return m.Input(name, f16, 1, 1, keys, size) }
	m.Output("y", m.Op("Attention", input("q"), input("k"), input("v")))
	if s := m.schedule(); !s.prints("attention_spread") {
		t.Errorf("want the kernel for small problems:\n%s", s.explanation)
	}
	slow(t)
	v := onnxtest.Random(1, f16, 1, 1, keys, size)
	v.SetFloat(v.Len()-1, math.Inf(1))
	m.compare(m.load("sm_90a"), 1e-2, tensors{"v": v})
}
