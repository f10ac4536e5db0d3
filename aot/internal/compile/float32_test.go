package compile_test

import (
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A contraction is a float32 operator of an input and weights.
type contraction struct {
	operator   string
	x, weights []int64
	attrs      attrs
}

func (c contraction) model(t *testing.T) *model {
	m := newModel(t)
	var axes []any
	for _, size := range c.x {
		axes = append(axes, size)
	}
	m.Output("y", m.Op("Relu", m.Op(c.operator, m.Input("x", f32, axes...), m.weight(f32, c.weights...), c.attrs)))
	return m
}

func TestFloat32RunsOnTensorCores(t *testing.T) {
	for name, c := range map[string]contraction{
		"a product":     {"MatMul", []int64{200, 520}, []int64{520, 136}, nil},
		"a convolution": {"Conv", []int64{2, 36, 11, 11}, []int64{72, 36, 3, 3}, attrs{"pads": []int{1, 1, 1, 1}}},
		"a transpose":   {"ConvTranspose", []int64{1, 128, 6, 6}, []int64{128, 64, 3, 3}, attrs{"strides": []int{2, 2}}},
	} {
		for _, arch := range []string{"sm_80", "sm_90a"} {
			t.Run(name+" on "+arch, func(t *testing.T) {
				m := c.model(t)
				if !m.schedule().prints("gemm_bf16x6") || m.schedule(policy.SplitFloats).prints("gemm_bf16x6") {
					t.Error("the pass does not decide the main loop")
				}
				slow(t)
				session := m.load(arch)
				m.compare(session, 2e-6, nil)
				m.compare(session, 2e-6, tensors{"x": spoilt(f32, c.x...)})
			})
		}
	}
}

func TestOnlyLargeFloat32ProductsAreReshaped(t *testing.T) {
	stem := attrs{"strides": []int{2, 2}, "pads": []int{3, 3, 3, 3}}
	for name, c := range map[string]struct {
		contraction
		isLarge bool
	}{
		"a large stem":       {contraction{"Conv", []int64{8, 3, 224, 224}, []int64{64, 3, 7, 7}, stem}, true},
		"a small stem":       {contraction{"Conv", []int64{1, 3, 64, 64}, []int64{64, 3, 7, 7}, stem}, false},
		"a large, odd depth": {contraction{"MatMul", []int64{1024, 513}, []int64{513, 512}, nil}, true},
		"a small, odd depth": {contraction{"MatMul", []int64{128, 513}, []int64{513, 512}, nil}, false},
		"a few rows":         {contraction{"MatMul", []int64{16, 4097}, []int64{4097, 2048}, nil}, false},
	} {
		s := c.model(t).schedule()
		reshaped := strings.Contains(s.explanation, string(policy.ReshapeConvs)) || strings.Contains(s.explanation, string(policy.PadMatMuls))
		if reshaped != c.isLarge || s.prints("gemm_bf16x6") != c.isLarge {
			t.Errorf("%s:\n%s", name, s.explanation)
		}
	}
}

func TestFloat32AttentionIsFused(t *testing.T) {
	const keys = 260 // enough for a survey of the mask
	m := newModel(t)
	q, k, v := m.Input("q", f32, 2, 4, 70, 40), m.Input("k", f32, 2, 2, keys, 40), m.Input("v", f32, 2, 2, keys, 24)
	m.Output("causal", m.Op("Attention", q, k, v, attrs{"is_causal": 1, "softcap": 2.0}))
	m.Output("padded", m.Op("Attention", m.Op("Neg", q), k, v, m.Input("seen", tensor.Bool, 2, 1, 1, keys)))
	if s := m.schedule(); s.prints("gemm_") || !s.prints("attention_bf16x6") || m.schedule(policy.SplitFloats).prints("attention_") {
		t.Errorf("the pass does not decide the kernel:\n%s", s.explanation)
	}
	slow(t)
	seen := tensor.New(tensor.Bool, 2, 1, 1, keys)
	for i := range keys + 50 {
		seen.SetInt(i, 1)
	}
	m.compare(m.load("sm_90a"), 2e-6, tensors{"seen": seen})
}
