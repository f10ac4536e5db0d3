package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// blockwise returns a MatMulNBits of any kind.
func (m *model) blockwise(x string, dtype tensor.DType, k, n, bits, block int64, hasZero bool) string {
	blocks := (k + block - 1) / block
	args := []any{x, m.bytes(u8, n, blocks, block*bits/8), m.scales(dtype, n*blocks)}
	if hasZero {
		args = append(args, m.bytes(u8, n, (blocks*bits+7)/8))
	}
	return m.Op("com.microsoft::MatMulNBits", append(args, attrs{"K": int(k), "N": int(n), "bits": int(bits), "block_size": int(block)})...)
}

// A packedProduct has weights of so many bits, in blocks unless those are 16.
type packedProduct struct {
	dtype                   tensor.DType
	precision               string
	rows, k, n, bits, block int64
	hasZero                 bool
}

func (p packedProduct) String() string {
	return fmt.Sprintf("%v/%dx%dx%d/%dbits", p.dtype, p.rows, p.n, p.k, p.bits)
}

func TestFewRowsStreamTheirWeights(t *testing.T) {
	const bf16 = tensor.BFloat16
	for i, test := range []packedProduct{
		{dtype: f16, rows: 1, k: 3104, n: 37, bits: 16}, // the ring wraps, and the last step is partial
		{dtype: bf16, rows: 13, k: 96, n: 200, bits: 16},
		{dtype: f16, rows: 3, k: 576, n: 1000, bits: 16}, // several rounds of tiles
		{dtype: f16, rows: 1, k: 2112, n: 40, bits: 4, block: 32},
		{dtype: f16, rows: 16, k: 288, n: 70, bits: 4, block: 32, hasZero: true}, // an odd number of blocks
		{dtype: bf16, rows: 5, k: 640, n: 48, bits: 4, block: 128, hasZero: true},
		{dtype: f32, precision: "fp16", rows: 2, k: 512, n: 33, bits: 4, block: 32},
		{dtype: f16, rows: 8, k: 1120, n: 24, bits: 8, block: 32},
		{dtype: bf16, rows: 1, k: 320, n: 50, bits: 8, block: 64, hasZero: true},
		{dtype: f16, rows: 37, k: 256, n: 64, bits: 4, block: 64},
	} {
		t.Run(test.String(), func(t *testing.T) {
			m := newModel(t)
			m.options.Precision = test.precision
			x := m.Input("x", test.dtype, test.rows, test.k)
			var y string
			if test.bits == 16 {
				y = m.Op("MatMul", x, m.weight(test.dtype, test.k, test.n))
			} else {
				y = m.blockwise(x, test.dtype, test.k, test.n, test.bits, test.block, test.hasZero)
			}
			m.Output("y", m.Op("Add", y, m.Input("residual", test.dtype, test.rows, test.n)))
			if s := m.schedule(); !s.prints("gemm_stream") {
				t.Fatalf("the weights are not streamed:\n%s", s.explanation)
			}
			slow(t)
			m.compare(m.load([]string{"sm_90a", "sm_80"}[i%2]), map[bool]float64{false: 2e-3, true: 1e-2}[test.dtype == bf16], nil)
		})
	}
}

func TestSignedBytesAreStreamed(t *testing.T) {
	slow(t)
	for rows, dtype := range map[int64]tensor.DType{2: f16, 3: tensor.BFloat16, 900: f16} {
		m := newModel(t)
		weights := m.dequantized(s8, dtype, dtype == f16, 1, 160, 136)
		m.Output("y", m.Op("MatMul", m.Input("x", dtype, rows, 160), weights))
		if s := m.schedule(); !s.prints("kSigned = true") {
			t.Fatalf("the weights are not streamed:\n%s", s.explanation)
		}
		m.verify(map[bool]float64{true: 2e-3, false: 1e-2}[dtype == f16])
	}
}

func TestANormIsThePrologueOfFewRows(t *testing.T) {
	for _, test := range []struct {
		name     string
		rows, k  int64
		launches int
		build    func(m *model, x string, k int64) string
	}{
		{"RMSNorm and a gate", 1, 576, 1, func(m *model, x string, k int64) string {
			x = m.Op("RMSNormalization", x, m.weight(f16, k))
			return m.Op("Mul", m.Op("Sigmoid", m.Op("MatMul", x, m.weight(f16, k, 48))), m.Op("MatMul", x, m.weight(f16, k, 48)))
		}},
		{"LayerNorm of rows that registers do not hold", 7, 1088, 1, func(m *model, x string, k int64) string {
			return m.nBits(m.Op("LayerNormalization", x, m.weight(f16, k), m.weight(f16, k)), f16, k, 40, false)
		}},
		{"softmax", 3, 96, 1, func(m *model, x string, k int64) string {
			return m.Op("MatMul", m.Op("Softmax", x), m.weight(f16, k, 16))
		}},
		{"the result is needed as well", 2, 64, 2, func(m *model, x string, k int64) string {
			x = m.Op("RMSNormalization", x, m.weight(f16, k))
			return m.Op("Add", x, m.Op("MatMul", x, m.weight(f16, k, k)))
		}},
		{"rows that one block could not hold", 16, 1536, 2, func(m *model, x string, k int64) string {
			return m.Op("MatMul", m.Op("RMSNormalization", x, m.weight(f16, k)), m.weight(f16, k, 32))
		}},
		{"many rows", 17, 64, 2, func(m *model, x string, k int64) string {
			return m.Op("MatMul", m.Op("RMSNormalization", x, m.weight(f16, k)), m.weight(f16, k, 32))
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel(t)
			m.Output("y", test.build(m, m.Input("x", f16, test.rows, test.k), test.k))
			if s := m.schedule(); len(s.Kernels()) != test.launches {
				t.Fatalf("want %d launches, not %d:\n%s", test.launches, len(s.Kernels()), s.explanation)
			}
			slow(t)
			m.verify(2e-3)
		})
	}
}

func TestAProloguesOverflowFailsTheRun(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.options.Precision = "fp16"
	x := m.Input("x", f32, 1, 64)
	centred := m.Op("Sub", x, m.Op("ReduceMean", x, m.Ints(1)))
	m.Output("y", m.Op("Gemm", centred, m.weight(f32, 64, 16), m.weight(f32, 16)))
	if s := m.schedule(); !strings.Contains(s.explanation, "prologues: ") {
		t.Fatalf("there is no prologue:\n%s", s.explanation)
	}
	values := make([]float64, 64)
	values[5] = 1e6
	_, err := m.load("sm_80").Run(t.Context(), tensors{"x": onnxtest.Tensor(f32, []int64{1, 64}, values...)})
	if err == nil || !strings.Contains(err.Error(), "float16") {
		t.Errorf("the error is %v", err)
	}
}

func TestEachRangeOfFewRowsGetsItsOwnKernels(t *testing.T) {
	slow(t)
	m := newModel(t)
	x := m.Op("RMSNormalization", m.Input("x", f16, m.dim("rows", 1, 1, 40), 64), m.weight(f16, 64))
	m.Output("y", m.Op("MatMul", x, m.weight(f16, 64, 32)))
	session := m.load("sm_80")
	manifest := m.manifest()
	for _, c := range []struct {
		rows     int64
		launches int
	}{{1, 1}, {2, 1}, {16, 1}, {17, 2}, {40, 2}} {
		variant := manifest.Main().VariantFor(manifest.Architectures[0], manifest.Main().Evaluate([]int64{c.rows}, 108))
		if len(variant.Launches()) != c.launches || (variant.Conditions == nil) != (c.rows == 1) {
			t.Errorf("%d rows take %d launches of %s", c.rows, len(variant.Launches()), variant.Name)
		}
		m.compare(session, 2e-3, nil, c.rows)
	}
}

func TestEveryOtherStreamingLaunchTakesOverHalfAMultiprocessor(t *testing.T) {
	slow(t)
	// A scan follows the third product.
	for quantized, want := range map[bool][]bool{false: {true, false, true, false, false, true}, true: {true, false, true, false, true, false}} {
		m := newModel(t)
		x := m.Input("x", f16, 1, 64)
		for i := range 5 {
			if quantized {
				x = m.nBits(x, f16, 64, 64, false)
			} else {
				x = m.Op("MatMul", x, m.weight(f16, 64, 64))
			}
			if x = m.Op("Tanh", x); i == 2 {
				x = m.Op("CumSum", x, m.Scalar(tensor.Int64, 1))
			}
		}
		m.Output("y", x)
		m.load("sm_90a")
		manifest := m.manifest()
		values := manifest.Main().Evaluate(nil, 132)
		var overHalf []bool
		for _, l := range manifest.Main().Variants[0].Launches() {
			overHalf = append(overHalf, values[l.SharedBytes] > 113<<10)
			if k := manifest.Kernels[l.Kernel]; k.PrefersSharedMemory != strings.Contains(k.Name, "matmul") {
				t.Errorf("%s prefers shared memory: %t", k.Name, k.PrefersSharedMemory)
			}
		}
		if !slices.Equal(overHalf, want) {
			t.Errorf("with quantized weights %t, those that do are %v", quantized, overHalf)
		}
	}
}

func TestAQuantizedGateCountsItsOwnNodesAndWeights(t *testing.T) {
	m := newModel(t)
	x := m.nBits(m.Input("x", f16, 1, 256), f16, 256, 256, false)
	m.Output("y", m.Op("Mul", m.nBits(x, f16, 256, 256, false), m.nBits(x, f16, 256, 256, false)))
	kernels := m.schedule().Kernels()
	if len(kernels) != 2 {
		t.Fatalf("there are %d launches", len(kernels))
	}
	if first, gate := kernels[0].Origins(), kernels[1].Origins(); slices.ContainsFunc(first, func(o int) bool { return slices.Contains(gate, o) }) {
		t.Errorf("the launches are credited with nodes %v and %v", first, gate)
	}
	m = newModel(t)
	x = m.Input("x", f16, 1, 256)
	m.Output("y", m.Op("Mul", m.Op("MatMul", x, m.weight(f16, 256, 256)), m.Op("MatMul", x, m.weight(f16, 256, 256))))
	if got, want := m.schedule().bytesMoved(), int64(2*(2*256*256+2*256)); got != want {
		t.Errorf("a gate moves %d bytes, not %d", got, want)
	}
}

func TestManyRowsExpandTheirWeightsForWGMMA(t *testing.T) {
	const bf16 = tensor.BFloat16
	for _, test := range []packedProduct{
		{dtype: f16, rows: 130, k: 864, n: 200, bits: 4, block: 32}, // the last line and step are partial
		{dtype: f16, rows: 700, k: 320, n: 1664, bits: 4, block: 64, hasZero: true},
		{dtype: bf16, rows: 400, k: 416, n: 237, bits: 8, block: 32, hasZero: true},
		{dtype: f32, precision: "fp16", rows: 300, k: 512, n: 264, bits: 4, block: 128},
	} {
		t.Run(test.String(), func(t *testing.T) {
			slow(t)
			m := newModel(t)
			m.options.Precision = test.precision
			y := m.blockwise(m.Input("x", test.dtype, test.rows, test.k), test.dtype, test.k, test.n, test.bits, test.block, test.hasZero)
			if test.precision != "" {
				y = m.Op("Add", y, m.Input("residual", test.dtype, test.rows, test.n))
			}
			m.Output("y", y)
			if s := m.schedule(); !s.prints("gemm_wgmma") {
				t.Fatalf("the product is not one of wgmma:\n%s", s.explanation)
			}
			m.compare(m.load("sm_90a"), map[bool]float64{false: 2e-3, true: 1e-2}[test.dtype == bf16], nil)
		})
	}
}

func TestFewRowsOfFloat32ReadTheirWeightsIntoRegisters(t *testing.T) {
	for _, size := range [][3]int64{{1, 1544, 1001}, {3, 576, 1536}} {
		m := newModel(t)
		m.Output("y", m.Op("Relu", m.Op("MatMul", m.Input("x", f32, size[0], size[1]), m.weight(f32, size[1], size[2]))))
		if s := m.schedule(); !s.prints("gemm_dot") {
			t.Fatalf("%v is no product of gemm_dot:\n%s", size, s.explanation)
		}
		if !testing.Short() {
			m.verify(1e-5)
		}
	}
}

// The largest product has few rows at every length, while the other has up to 64.
func TestKernelsForFewRowsServeEveryLengthThatHasThem(t *testing.T) {
	slow(t)
	m := newModel(t)
	x := m.Input("x", f16, m.dim("length", 1, 21, 64), 256)
	m.Output("y", m.Op("MatMul", m.Op("Slice", x, m.Ints(0), m.Ints(64), m.Ints(0), m.Ints(4)), m.weight(f16, 256, 2048)))
	m.Output("z", m.Op("MatMul", x, m.Input("w", f16, 256, 128)))
	session := m.load("sm_90a")
	for _, length := range []int64{4, 21, 22, 64} {
		m.compare(session, 2e-3, nil, length)
	}
}
