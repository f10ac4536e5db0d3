package compile_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestTheLastUpdateWins(t *testing.T) {
	slow(t)
	m := newModel(t)
	n := m.dim("n", 0, 700, 700)
	// Random integers are from 0 to 9, and half of these count from the end.
	at := func(name string, shape ...any) string {
		return m.Op("Sub", m.Input(name, tensor.Int64, shape...), m.Scalar(tensor.Int64, 5))
	}
	m.Output("elements", m.Op("ScatterElements", m.Input("a", f16, 4, 7), at("i", 3, n), m.Input("u", f16, 3, n), attrs{"axis": 1}))
	m.Output("columns", m.Op("ScatterElements", m.Input("b", tensor.Bool, 12, 5), at("j", n, 5), m.Input("v", tensor.Bool, n, 5)))
	m.Output("slices", m.Op("ScatterND", m.Input("c", f32, 6, 11, 8), at("k", 2, n, 2), m.Input("w", f32, 2, n, 8)))
	m.Output("stored", m.Op("ScatterElements", m.Input("d", f32, 3), m.Ints(2, 0, -1), m.Input("x", f32, 3)))
	m.Output("mean", m.Op("ScatterND", m.Input("e", tensor.Int8, 12, 2), at("l", n, 1), m.Input("y", tensor.Int8, n, 2), attrs{"reduction": "mean"}))
	session := m.load("sm_90a")
	for _, size := range []int64{0, 3, 700} {
		m.compare(session, 0, nil, size)
	}
}

// In the simulator's usual order the last thread wins by chance. It reads the order once, at its start.
func TestTheLastUpdateWinsInReverseOrder(t *testing.T) {
	slow(t)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestTheLastUpdateWins$")
	child.Env = append(os.Environ(), "AOTPACK_TEST_DEVICE=sim", "AOTPACK_SIM_ORDER=reverse")
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestDistinctIndicesAreScatteredAtOnce(t *testing.T) {
	const i64 = tensor.Int64
	steps := func(m *model, start, count, step float64) string {
		return m.Op("Range", m.Scalar(i64, start), m.Scalar(i64, start+count*step), m.Scalar(i64, step))
	}
	offset := func(m *model) string { return m.Input("offset", i64, 1) }
	for name, c := range map[string]struct {
		distinct bool
		count    int
		build    func(m *model) string
	}{
		"constants":             {true, 4, func(m *model) string { return m.Ints(5, 0, -1, 2) }},
		"a range":               {true, 4, func(m *model) string { return steps(m, 1, 4, 2) }},
		"one update":            {true, 1, offset},
		"a range and an offset": {true, 8, func(m *model) string { return m.Op("Add", steps(m, 0, 8, 1), offset(m)) }},
		"repeated constants":    {false, 4, func(m *model) string { return m.Ints(5, 0, -3, 2) }},
		"a range from the end":  {false, 5, func(m *model) string { return steps(m, -4, 5, 2) }},
		"a range that may wrap": {false, 9, func(m *model) string { return m.Op("Add", steps(m, 0, 9, 1), offset(m)) }},
		"a range and an input":  {false, 4, func(m *model) string { return m.Op("Add", steps(m, 0, 4, 1), m.Input("at", i64, 4)) }},
	} {
		m := newModel(t)
		width := m.dim("width", 1, 16, 64)
		m.Output("y", m.Op("ScatterND", m.Input("x", f32, 8, width), m.Op("Unsqueeze", c.build(m), m.Ints(1)), m.Input("u", f32, c.count, width)))
		if s := m.schedule(); strings.Contains(s.explanation, "may repeat an index") == c.distinct {
			t.Errorf("%s:\n%s", name, s.explanation)
		}
	}
}

func TestALosingIndexIsCheckedToo(t *testing.T) {
	slow(t)
	m := newModel(t)
	node := m.Op("ScatterElements", m.weight(f32, 5), m.Input("at", tensor.Int64, 2), m.weight(f32, 2))
	m.Output("y", node)
	m.wantFault(m.load("sm_90a"), tensors{"at": onnxtest.Tensor(tensor.Int64, []int64{2}, 5, 0)}, node, "out of range")
}
