package compile_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

const s8, u8 = tensor.Int8, tensor.Uint8

// bytes returns a weight of 8 or 4 bits whose values span its type.
func (m *model) bytes(dtype tensor.DType, shape ...int64) string {
	m.weights++
	t, random := tensor.New(u8, shape...), rand.New(rand.NewPCG(m.weights, 0))
	for i := range t.Data {
		t.Data[i] = byte(random.Uint32())
	}
	if t.DType = dtype; dtype == graph.Int4 {
		t.Data = t.Data[:(len(t.Data)+1)/2]
	}
	return m.Weight(fmt.Sprint("bytes", m.weights), t)
}

// dequantized returns stored weights with a scale, and perhaps a zero point, for each position along axis.
func (m *model) dequantized(stored, dtype tensor.DType, hasZero bool, axis int, shape ...int64) string {
	args := []any{m.bytes(stored, shape...), m.scales(dtype, shape[axis])}
	if hasZero {
		args = append(args, m.bytes(stored, shape[axis]))
	}
	return m.Op("DequantizeLinear", append(args, attrs{"axis": axis})...)
}

// rounded sends x through 8-bit integers.
func (m *model) rounded(x string, dtype, stored tensor.DType, zero float64) string {
	scale, point := m.Scalar(dtype, 0x1p-7), m.Scalar(stored, zero)
	return m.Op("DequantizeLinear", m.Op("QuantizeLinear", x, scale, point), scale, point)
}

func (m *model) nBits(x string, dtype tensor.DType, k, n int64, hasZero bool) string {
	return m.blockwise(x, dtype, k, n, 4, 32, hasZero)
}

// weightBytes returns the size of the model's initializers, and of the weights that the program reads.
func (m *model) weightBytes(s listing) (file, packed int64) {
	for _, stored := range m.Proto.Graph.Initializer {
		file += int64(len(stored.RawData))
	}
	seen := map[*loop.Buffer]bool{}
	for _, nests := range s.Kernels() {
		for _, n := range nests {
			for _, b := range n.Reads() {
				if b.Space == plan.Buffer_WEIGHT && !seen[b] {
					seen[b], packed = true, packed+b.Bytes().Typical()
				}
			}
		}
	}
	return file, packed
}

func TestQuantizedWeightsAreExpandedAsTheyAreRead(t *testing.T) {
	for _, test := range []struct {
		name, precision, mainLoop string
		launches                  int
		runs                      bool
		build                     func(m *model) string
	}{
		{"blocks of 4 bits", "", "gemm_mma", 1, true, func(m *model) string {
			return m.nBits(m.Input("x", f16, m.dim("rows", 1, 999, 999), 200), f16, 200, 204, true)
		}},
		{"one row", "", "gemm_dot", 1, true, func(m *model) string { return m.nBits(m.Input("x", f32, 1, 296), f32, 296, 21, false) }},
		{"few rows", "", "gemm_dot", 1, true, func(m *model) string { return m.nBits(m.Input("x", f16, 3, 1016), f16, 1016, 1020, true) }},
		{"a batch of tokens", "", "kTileK = 128", 1, false, func(m *model) string { return m.nBits(m.Input("x", f16, 29, 1016), f16, 1016, 2048, false) }},
		{"an odd depth", "", "gemm_simt", 1, false, func(m *model) string { return m.nBits(m.Input("x", f32, 1, 33), f32, 33, 8, false) }},
		{"int4 by columns", "", "gemm_mma", 1, true, func(m *model) string {
			return m.Op("MatMul", m.Input("x", f16, 1100, 128), m.dequantized(graph.Int4, f16, true, 1, 128, 51))
		}},
		{"on the left", "", "gemm_mma", 1, false, func(m *model) string {
			return m.Op("MatMul", m.dequantized(s8, f16, false, 0, 1024, 128), m.Input("x", f16, 128, 1024))
		}},
		{"siblings", "fp16", "gemm_wgmma", 3, false, func(m *model) string {
			x := m.Op("Add", m.Input("x", f32, 4096, 128), m.Scalar(f32, 1))
			return m.Op("Mul", m.nBits(x, f32, 128, 256, false), m.Op("MatMul", x, m.dequantized(u8, f32, true, 1, 128, 256)))
		}},
		{"convolution", "", "gemm_mma", 3, false, func(m *model) string {
			return m.Op("Conv", m.Input("x", f16, 2, 12, 30, 30), m.dequantized(s8, f16, false, 0, 40, 12, 3, 3), attrs{"pads": []int{1, 1, 1, 1}})
		}},
		{"depthwise", "", "", 2, false, func(m *model) string {
			return m.Op("Conv", m.Input("x", f32, 1, 16, 9, 9), m.dequantized(u8, f32, true, 0, 16, 1, 3, 3), attrs{"group": 16})
		}},
		{"table", "", "", 2, true, func(m *model) string {
			return m.Op("com.microsoft::GatherBlockQuantized", m.bytes(graph.Int4, 50, 32), m.Input("x", tensor.Int64, 7), m.weight(f32, 50, 2), attrs{"block_size": 16})
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel(t)
			m.options.Precision = test.precision
			m.Output("y", test.build(m))
			s := m.schedule()
			if file, packed := m.weightBytes(s); packed > file {
				t.Errorf("%d bytes of weights have become %d", file, packed)
			}
			if !s.prints(test.mainLoop) || len(s.Kernels()) > test.launches {
				t.Errorf("want %s in %d launches, not %d:\n%s", test.mainLoop, test.launches, len(s.Kernels()), s.explanation)
			}
			if test.runs {
				slow(t)
				m.verify(3e-3)
			}
		})
	}
}

func TestIntegerProducts(t *testing.T) {
	for _, test := range []struct {
		name, precision    string
		products, launches int // on integer tensor cores, and in all
		archs              []string
		build              func(m *model) string
	}{
		{"all zero points", "", 1, 3, []string{"sm_90a"}, func(m *model) string {
			x := m.Op("QuantizeLinear", m.Input("x", f32, m.dim("rows", 1, 70, 99), 528), m.Scalar(f32, 0x1p-7), m.Scalar(u8, 100))
			return m.Op("MatMulInteger", x, m.bytes(s8, 528, 72), m.Scalar(u8, 3), m.bytes(s8, 72))
		}},
		{"dynamic", "", 1, 5, nil, func(m *model) string {
			return m.Op("com.microsoft::DynamicQuantizeMatMul", m.Input("x", f32, 70, 64), m.bytes(u8, 64, 64), m.scales(f32, 64), m.bytes(u8, 64))
		}},
		{"siblings are merged", "fp16", 1, 3, []string{"sm_80"}, func(m *model) string {
			x := m.rounded(m.Input("x", f32, 64, 64), f32, s8, 0)
			linear := func() string { return m.Op("MatMul", x, m.dequantized(s8, f32, false, 1, 64, 64)) }
			return m.Op("MatMul", linear(), m.transpose(linear(), 1, 0))
		}},
		{"convolution", "", 1, 6, []string{"sm_90a"}, func(m *model) string {
			x := m.rounded(m.Input("x", f32, 2, 32, 9, 9), f32, u8, 100)
			return m.Op("Conv", x, m.dequantized(u8, f32, true, 0, 48, 16, 3, 3), attrs{"pads": []int{1, 0, 1, 2}, "strides": []int{2, 1}, "group": 2})
		}},
		{"a correction is stored once, not for each row", "", 1, 2, nil, func(m *model) string {
			return m.Op("MatMul", m.rounded(m.Input("x", f32, 200, 128), f32, u8, 3), m.dequantized(s8, f32, false, 1, 128, 64))
		}},
		{"a scale along k cannot move", "", 0, 2, nil, func(m *model) string {
			return m.Op("MatMul", m.rounded(m.Input("x", f32, 64, 64), f32, s8, 0), m.dequantized(s8, f32, false, 0, 64, 64))
		}},
		{"nor can a sum that might wrap", "", 0, 2, nil, func(m *model) string {
			return m.Op("MatMul", m.rounded(m.Input("x", f32, 64, 1<<16), f32, u8, 0), m.dequantized(u8, f32, false, 1, 1<<16, 2))
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel(t)
			m.options.Precision = test.precision
			m.Output("y", test.build(m))
			count := func(s listing) int { return strings.Count(strings.Join(s.sources, ""), "Element = i8") }
			s := m.schedule()
			if count(s) != test.products || len(s.Kernels()) > test.launches {
				t.Errorf("%d integer products in %d launches:\n%s", count(s), len(s.Kernels()), s.explanation)
			}
			if file, packed := m.weightBytes(s); float64(packed) > 1.15*float64(file) {
				t.Errorf("%d bytes of weights have become %d", file, packed)
			}
			if count(m.schedule(policy.IntegerProducts)) > 0 {
				t.Error("the pass cannot be switched off")
			}
			slow(t)
			for _, arch := range test.archs {
				m.compare(m.load(arch), map[string]float64{"": 1e-5, "fp16": 3e-3}[test.precision], nil)
			}
		})
	}
}

func TestIntegerSumsAreStoredByTMA(t *testing.T) {
	m := newModel(t)
	m.Output("y", m.Op("Cast", m.Op("MatMulInteger", m.Input("x", s8, 1500, 144), m.bytes(s8, 144, 996)), attrs{"to": f32}))
	if s := m.schedule(); !s.prints("store_by_tma") || !s.prints("Element = i8") {
		t.Errorf("no integer product stores by TMA:\n%s", s.explanation)
	}
	slow(t)
	m.verify(0)
}

func TestAByteThatTruncatesOrWrapsIsMade(t *testing.T) {
	for _, c := range []struct{ offset, least, most float64 }{{0.5, 0, 255}, {0, -3, 255}, {0, 0, 9.5}} {
		m := newModel(t)
		whole := m.Op("Add", m.Op("Round", m.Input("x", f32, 64)), m.Scalar(f32, c.offset))
		clamped := m.Op("Min", m.Op("Max", whole, m.Scalar(f32, c.least)), m.Scalar(f32, c.most))
		m.Output("y", m.Op("Cast", m.Op("Cast", clamped, attrs{"to": u8}), attrs{"to": f32}))
		if s := m.schedule(); !s.prints("to_byte") || s.prints("nan_to_zero") {
			t.Errorf("%+v:\n%s", c, s.sources)
		}
	}
}

// The quotients lie on and beside every tie, where a reciprocal alone would round the other way.
func TestQuantizationRoundsAsDivisionDoes(t *testing.T) {
	scales := []float32{0.03149414, 1.0 / 3, 7, 0x1.fffffep-9}
	values := []float32{float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN()), math.MaxFloat32, -math.MaxFloat32, 1e-44}
	for _, scale := range scales {
		for step := range 520 {
			for ulps := range uint32(5) {
				values = append(values, math.Float32frombits(math.Float32bits((float32(step)-259.5)*scale)+ulps-2))
			}
		}
	}
	m := newModel(t)
	x := m.Input("x", f32, len(values))
	for i, scale := range scales {
		step, zero := m.Scalar(f32, float64(scale)), m.Scalar([]tensor.DType{s8, u8}[i%2], float64(i))
		y := m.Op("QuantizeLinear", x, step, zero)
		m.Output(fmt.Sprint("y", i), y)
		m.Output(fmt.Sprint("back", i), m.Op("DequantizeLinear", y, step, zero))
	}
	if s := m.schedule(); !s.prints("divide_by_constant") || !s.prints("nan_to_zero") || s.prints("to_integer") {
		t.Errorf("the quantization is not the quick one:\n%s", s.sources)
	}
	slow(t)
	input, err := tensor.Of(values, int64(len(values)))
	m.must(err)
	m.compare(m.load("sm_90a"), 0, tensors{"x": input})
}
