package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

// depthwise convolves an input that has its channels last, and gives the result the same layout.
func (m *model) depthwise(x string, dtype tensor.DType, weights []int64, a attrs) string {
	first, last := []int{0, 3, 1, 2}, []int{0, 2, 3, 1}
	if len(weights) == 3 {
		first, last = []int{0, 2, 1}, []int{0, 2, 1}
	}
	return m.transpose(m.Op("Conv", m.transpose(x, first...), m.weight(dtype, weights...), m.weight(dtype, weights[0]), a), last...)
}

func TestNeighbouringPixelsShareTheirLoads(t *testing.T) {
	// A run of 7 pixels reads 13, and 7 weights. Each of the 13 has its own condition.
	for _, width := range []int{7, 14, 13, 19} {
		m := newModel(t)
		m.Output("y", m.depthwise(m.Input("x", f16, 2, 9, width, 16), f16, []int64{16, 1, 7, 7}, attrs{"group": 16, "pads": []int{3, 3, 3, 3}}))
		source := m.wantLaunches(1).sources[0]
		if inputs, stores := strings.Count(source, "&in0["), strings.Count(source, "store("); inputs > 13 || stores != 7 {
			t.Errorf("a line of %d takes %d loads for %d pixels:\n%s", width, inputs, stores, source)
		}
		if source = m.wantLaunches(1, policy.Coarsen).sources[0]; strings.Count(source, "store(") != 1 {
			t.Errorf("without coarsening:\n%s", source)
		}
	}
}

func TestAnActivationIsNotComputedForEveryTap(t *testing.T) {
	m := newModel(t)
	wide := m.Op("Relu", m.Op("Conv", m.Input("x", f16, 1, 8, 14, 14), m.weight(f16, 32, 8, 1, 1), m.weight(f16, 32)))
	m.Output("y", m.Op("Conv", wide, m.weight(f16, 32, 1, 3, 3), attrs{"group": 32}))
	s := m.schedule()
	if i := slices.IndexFunc(s.Kernels(), func(k loop.Kernel) bool { return loop.Is[loop.Reduction](k[0]) }); strings.Contains(s.sources[i], "maximum(") {
		t.Errorf("the depthwise kernel has the activation:\n%s", s.sources[i])
	}
}

func TestDepthwiseWindows(t *testing.T) {
	slow(t)
	m := newModel(t)
	batch, width := m.dim("batch", 0, 2, 4), m.dim("width", 5, 20, 40)
	for i, c := range []struct {
		dtype   tensor.DType
		input   []any
		weights []int64
		attrs   attrs
	}{
		{f16, []any{batch, 6, width, 12}, []int64{12, 1, 3, 3}, attrs{"group": 12, "pads": []int{1, 1, 1, 1}}},
		{f16, []any{batch, 5, 19, 16}, []int64{16, 1, 7, 7}, attrs{"group": 16, "pads": []int{3, 3, 3, 3}}},
		{f16, []any{1, 9, 25, 8}, []int64{8, 1, 5, 5}, attrs{"group": 8, "strides": []int{2, 2}}},
		{f16, []any{1, 64, 64, 512}, []int64{512, 1, 1, 2}, attrs{"group": 512, "pads": []int{0, 1, 0, 0}}},
		{f32, []any{1, 8, 21, 5}, []int64{10, 1, 2, 4}, attrs{"group": 5, "dilations": []int{3, 2}, "pads": []int{0, 2, 1, 3}}},
		{f32, []any{batch, 30, 24}, []int64{24, 1, 11}, attrs{"group": 24, "pads": []int{10, 0}}},
		{f32, []any{batch, width, 6}, []int64{6, 1, 4}, attrs{"group": 6}},
	} {
		y := m.depthwise(m.Input(fmt.Sprint("x", i), c.dtype, c.input...), c.dtype, c.weights, c.attrs)
		m.Output(fmt.Sprint("y", i), m.Op("Relu", y))
	}
	if s := m.schedule(); strings.Count(s.explanation, "neighbouring pixels") != 7 {
		t.Errorf("want 7 windows:\n%s", s.explanation)
	}
	session := m.load("sm_90a")
	for _, sizes := range [][]int64{{2, 20}, {1, 5}, {3, 23}, {0, 6}} {
		m.compare(session, 2e-3, nil, sizes...)
	}
}

func TestWideWindowsDoNotSpill(t *testing.T) {
	slow(t)
	dilated, siblings := newModel(t), newModel(t)
	dilated.Output("y", dilated.depthwise(dilated.Input("x", f32, 64, 1000, 256), f32, []int64{256, 1, 11}, attrs{"group": 256, "dilations": []int{9}, "pads": []int{45, 45}}))
	x := siblings.Input("x", f32, 32, 64, 64, 128)
	var terms []any
	for range 4 {
		terms = append(terms, siblings.depthwise(x, f32, []int64{128, 1, 7, 7}, attrs{"group": 128, "pads": []int{3, 3, 3, 3}}))
	}
	siblings.Output("y", siblings.Op("Sum", terms...))
	for _, m := range []*model{dilated, siblings} {
		m.load("sm_90a")
		for _, kernel := range m.manifest().Kernels {
			if spilled := kernel.Images[0].SpillBytes; spilled > 0 {
				t.Errorf("%s spills %d bytes", kernel.Name, spilled)
			}
		}
	}
}
