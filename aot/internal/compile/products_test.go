package compile_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

const f8 = tensor.Float8E4M3

// quantized sends x through float8, with one scale or one for each position along an axis.
func (m *model) quantized(x, scale string, axis int) string {
	q := m.Op("QuantizeLinear", x, scale, attrs{"output_dtype": f8, "axis": axis})
	return m.Op("DequantizeLinear", q, scale, attrs{"axis": axis})
}

func (m *model) scales(dtype tensor.DType, count int64) string {
	scales := tensor.New(dtype, count)
	for i := range scales.Len() {
		scales.SetFloat(i, math.Ldexp(1, -8+i%3))
	}
	m.weights++
	return m.Weight(fmt.Sprint("scales", m.weights), scales)
}

// float8Linear has stored float8 weights, with a scale and a zero point along axis.
func (m *model) float8Linear(x string, dtype tensor.DType, in, out int64, axis int) string {
	count := []int64{in, out}[axis]
	zeros := m.Weight(fmt.Sprint("zeros", m.weights), tensor.New(f8, count))
	weights := m.Op("DequantizeLinear", m.weight(f8, in, out), m.scales(dtype, count), zeros, attrs{"axis": axis})
	return m.Op("Add", m.Op("MatMul", x, weights), m.weight(dtype, out))
}

func TestFloat8Products(t *testing.T) {
	input := func(m *model, dtype tensor.DType, axes ...any) string {
		return m.quantized(m.Input("x", dtype, axes...), m.Scalar(dtype, 0x1p-8), 0)
	}
	for _, test := range []struct {
		name, precision    string
		products, launches int // of float8, and in all
		archs              []string
		build              func(m *model)
	}{
		{"a scale for each column", "", 1, 2, []string{"sm_90a", "sm_80", "sm_75"}, func(m *model) {
			m.Output("y", m.Op("Gelu", m.float8Linear(input(m, f16, 2, m.dim("seq", 1, 35, 99), 144), f16, 144, 72, 1)))
		}},
		{"the first product quantizes for the second", "fp16", 2, 3, []string{"sm_90a"}, func(m *model) {
			hidden := m.Op("Relu", m.float8Linear(input(m, f32, 9, 32), f32, 32, 48, 1))
			m.Output("y", m.float8Linear(m.quantized(hidden, m.Scalar(f32, 0x1p-7), 0), f32, 48, 8, 1))
		}},
		{"siblings are merged", "", 1, 3, []string{"sm_90a"}, func(m *model) {
			x := input(m, f16, 8, 32)
			m.Output("y", m.Op("MatMul", m.float8Linear(x, f16, 32, 16, 1), m.transpose(m.float8Linear(x, f16, 32, 16, 1), 1, 0)))
		}},
		{"two inputs, scaled by row and by column", "", 1, 3, []string{"sm_90a"}, func(m *model) {
			x := m.quantized(m.Input("x", f32, 3, 20, 32), m.scales(f32, 20), 1)
			m.Output("y", m.Op("MatMul", x, m.quantized(m.Input("w", f32, 3, 32, 12), m.scales(f32, 12), 2)))
		}},
		{"a scale along k cannot move", "", 0, 2, []string{"sm_90a"}, func(m *model) {
			m.Output("y", m.float8Linear(input(m, f16, 8, 32), f16, 32, 32, 0))
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel(t)
			m.options.Precision = test.precision
			test.build(m)
			count := func(s listing) int { return strings.Count(strings.Join(s.sources, ""), "Element = e4m3") }
			s := m.schedule()
			if count(s) != test.products || len(s.Kernels()) > test.launches {
				t.Errorf("%d float8 products in %d launches:\n%s", count(s), len(s.Kernels()), s.explanation)
			}
			if count(m.schedule(policy.Float8MatMuls)) > 0 {
				t.Error("the pass cannot be switched off")
			}
			slow(t)
			for _, arch := range test.archs {
				m.compare(m.load(arch), 3e-3, nil)
			}
		})
	}
}

// Every value and midpoint of float8 is a float16, as are their neighbours.
func TestFloat8Conversions(t *testing.T) {
	slow(t)
	every := tensor.New(f16, 1<<16)
	for i := range every.Len() {
		every.Data[2*i], every.Data[2*i+1] = byte(i), byte(i>>8)
	}
	for _, arch := range []string{"sm_80", "sm_90a"} {
		m := newModel(t)
		x := m.Input("x", f16, every.Len())
		for saturate := range 2 {
			m.Output(fmt.Sprint("y", saturate), m.Op("Cast", m.Op("Cast", x, attrs{"to": f8, "saturate": saturate}), attrs{"to": f32}))
		}
		m.compare(m.load(arch), 0, tensors{"x": every})
	}
}

func TestFloat8StaysInsideTheModel(t *testing.T) {
	for _, types := range [][2]tensor.DType{{f8, f32}, {f32, f8}} {
		m := onnxtest.New(23)
		m.Output("y", m.Op("Cast", m.Input("x", types[0], 4), attrs{"to": types[1]}))
		if _, err := onnx.Import(m.Save(t), onnx.Options{}); err == nil || !strings.Contains(err.Error(), "cannot be float8") {
			t.Errorf("from %v to %v: %v", types[0], types[1], err)
		}
	}
}

func TestOddDepthsReachTheTensorCores(t *testing.T) {
	conv := func(channels, side int64, attributes attrs) func(*model) string {
		return func(m *model) string {
			x := m.Input("x", f16, 2, channels, m.dim("height", 8, 21, 40), 18)
			return m.Op("Conv", x, m.weight(f16, 16, channels, side, side), attributes)
		}
	}
	for name, test := range map[string]struct {
		depth int
		build func(*model) string
	}{
		"linear": {304, func(m *model) string { return m.linear(m.Input("x", f16, 257, 299), f16, 299, 231) }},
		"two inputs": {136, func(m *model) string {
			return m.Op("MatMul", m.Input("x", f16, 2, 255, 131), m.Input("w", f16, 2, 131, 257))
		}},
		"odd columns":    {256, func(m *model) string { return m.Op("MatMul", m.Input("x", f16, 264, 256), m.Input("w", f16, 256, 251)) }},
		"first layer":    {4 * 4 * 16, conv(3, 7, attrs{"strides": []int{2, 2}, "pads": []int{3, 3, 3, 3}})},
		"uneven strides": {2 * 3 * 8, conv(1, 5, attrs{"strides": []int{3, 2}, "pads": []int{0, 2, 1, 1}})},
		"no gain":        {3 * 3 * 8, conv(6, 3, attrs{"strides": []int{2, 2}})},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			m.Output("y", test.build(m))
			if s := m.schedule(); !s.prints(fmt.Sprintf(", %d},", test.depth)) || s.prints("gemm_simt") {
				t.Errorf("no tensor-core product of depth %d:\n%s", test.depth, s.explanation)
			}
			slow(t)
			m.verify(2e-3)
		})
	}
}

func TestNarrowGroupsAreJoined(t *testing.T) {
	for _, c := range []struct {
		groups, in, out int64
		product         string
	}{
		{32, 4, 4, "4 × [200, 288] by [288, 32]"},
		{6, 8, 8, "1 × [200, 432] by [432, 48]"},
		{12, 2, 12, "3 × [200, 72] by [72, 48]"},
		{13, 8, 8, "13 × [200, 72] by [72, 8]"},
		{4, 16, 16, "4 × [200, 144] by [144, 16]"},
	} {
		m := newModel(t)
		x := m.transpose(m.Input("x", f16, 2, 10, 10, c.groups*c.in), 0, 3, 1, 2)
		m.Output("y", m.Op("Conv", x, m.weight(f16, c.groups*c.out, c.in, 3, 3), attrs{"group": c.groups, "pads": []int{1, 1, 1, 1}}))
		if s := m.wantLaunches(1); !strings.Contains(s.explanation, c.product) || s.prints("gemm_simt") {
			t.Errorf("want %s on tensor cores:\n%s", c.product, s.explanation)
		}
		if !testing.Short() {
			m.verify(2e-3)
		}
	}
}
