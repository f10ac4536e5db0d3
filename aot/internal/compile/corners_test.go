package compile_test

import (
	"testing"

	"github.com/aotpack/aotpack/aot/tensor"
)

func (m *model) slice(x string, from, to, axis int64) string {
	return m.Op("Slice", x, m.Ints(from), m.Ints(to), m.Ints(axis))
}

func TestCorners(t *testing.T) {
	for name, c := range map[string]struct {
		tolerance float64
		build     func(m *model) string
	}{
		"a fold that is the same in every lane": {1e-4, func(m *model) string {
			mask := m.Op("Expand", m.Input("mask", f32, 2, 16, 1), m.Ints(2, 16, 64))
			sum := m.Op("ReduceSum", m.Op("Mul", m.Input("h", f32, 2, 16, 64), mask), m.Ints(1))
			return m.Op("Div", sum, m.Op("Abs", m.Op("ReduceSum", mask, m.Ints(1))))
		}},
		"a transposed key that is an output too": {1e-2, func(m *model) string {
			input := func(name string) string { return m.Input(name, f16, 1, 2, 32, 64) }
			keys := m.transpose(input("k"), 0, 1, 3, 2)
			m.Output("present", keys)
			return m.Op("MatMul", m.Op("Softmax", m.Op("MatMul", input("q"), keys)), input("v"))
		}},
		"a threshold under half precision": {0, func(m *model) string {
			m.options.Precision = "fp16"
			x := m.Input("x", f32, 16, 500)
			return m.Op("Less", x, m.slice(m.Ops(2, "TopK", x, m.Ints(5))[0], 4, 5, 1))
		}},
		"a product of a scattered sum": {1e-2, func(m *model) string {
			sum := m.Op("ScatterElements", m.Input("x", f16, 64, 64), m.Op("Expand", m.Ints(1), m.Ints(4, 64)), m.Input("u", f16, 4, 64), attrs{"reduction": "add"})
			return m.Op("MatMul", m.Input("a", f16, 64, 64), sum)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			m := newModel(t)
			m.Output("y", c.build(m))
			m.verify(c.tolerance)
		})
	}
}

func TestConvolutionOfASliceUsesTensorCores(t *testing.T) {
	m := newModel(t)
	wide := m.Op("Conv", m.Input("x", f16, 8, 64, 56, 56), m.weight(f16, 128, 64, 1, 1))
	m.Output("y", m.Op("Conv", m.slice(wide, 64, 128, 1), m.weight(f16, 64, 64, 3, 3), attrs{"pads": []int{1, 1, 1, 1}}))
	if s := m.schedule(); s.prints("gemm_simt") {
		t.Error(s.explanation)
	}
}

func TestLanesAreWideWithTheIndices(t *testing.T) {
	m := newModel(t)
	m.Output("y", m.transpose(m.Input("x", tensor.Uint8, 8, 400_000_000), 1, 0))
	if s := m.schedule(); !s.prints("for (i64 lane") {
		t.Error(s.sources[0])
	}
}

// Work that doubled with each step of these would never end.
func TestSharedStructureCompiles(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", f32, m.dim("n", 1, 4096, 4096))
	chunks := []any{attrs{"axis": 0}}
	for i := range int64(48) {
		chunks = append(chunks, m.Op("Neg", m.slice(x, 64*i, 64*i+64, 0)))
	}
	m.Output("chunks", m.Op("Concat", chunks...))
	p := m.Op("Range", m.Scalar(f32, 0), m.Scalar(f32, 8), m.Scalar(f32, 1))
	for range 40 {
		p = m.Op("Add", p, m.Op("Floor", p))
	}
	m.Output("doubled", m.Op("Mul", p, m.Input("scale", f32, 8)))
	if launches := len(m.schedule().Kernels()); launches > 4 {
		t.Errorf("49 small nests take %d launches", launches)
	}
}

// GCC 12 vectorizes this wrongly, so the simulator does not let it.
func TestAComparisonAsAnIndex(t *testing.T) {
	slow(t)
	m := newModel(t)
	x := m.depthwise(m.Input("x", f32, 1, 5, 11, 8), f32, []int64{8, 1, 3, 3}, attrs{"group": 8, "pads": []int{1, 1, 1, 1}})
	sign := m.Op("Cast", m.Op("Greater", x, m.Scalar(f32, 0)), attrs{"to": 7})
	m.Output("y", m.Op("Add", x, m.Op("Gather", m.weight(f32, 2), sign)))
	m.options.Disable = []string{"coarsen"}
	m.verify(1e-4)
}
