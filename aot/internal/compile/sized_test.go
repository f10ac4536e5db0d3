package compile_test

import (
	"testing"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestIndependentSizesShareOneWaitAndTheirLaunches(t *testing.T) {
	m := newModel(t)
	for _, name := range []string{"a", "b", "c"} {
		m.Output(name+"_out", m.Op("Range", m.Scalar(tensor.Int64, 0), m.Input(name, tensor.Int64), m.Scalar(tensor.Int64, 1)))
	}
	if s := m.wantLaunches(2); len(loop.Stages(s.Steps)) != 2 {
		t.Errorf("the host waits more than once:\n%v", s.Program)
	}
}

// The head picks boxes by their scores, suppresses some of those, and classifies what is left.
func TestADetectionHead(t *testing.T) {
	slow(t)
	m := newModel(t)
	n := m.dim("n", 0, 100, 2000)
	boxes, scores := m.Input("boxes", f32, n, 4), m.Input("scores", f32, n)
	likely := m.Op("Greater", scores, m.Input("least", f32))
	boxes, scores = m.Op("Compress", boxes, likely, attrs{"axis": 0}), m.Op("Compress", scores, likely)
	kept := m.Op("NonMaxSuppression", m.Op("Unsqueeze", boxes, m.Ints(0)), m.Op("Unsqueeze", scores, m.Ints(0, 1)), m.Ints(300), m.Scalar(f32, 0.6))
	m.Output("kept", kept)
	m.Output("classes", m.linear(m.Op("Gather", boxes, m.Op("Gather", kept, m.Scalar(tensor.Int64, 2), attrs{"axis": 1})), f32, 4, 8))
	session := m.load("sm_80")
	for _, c := range []struct {
		boxes int64
		least float64
	}{{5, -9}, {900, -0.9}, {40, 9}, {0, 0}, {300, 0}} {
		m.compare(session, 1e-5, tensors{"least": onnxtest.Tensor(f32, nil, c.least)}, c.boxes)
	}
}

func TestLongRowsAreMerged(t *testing.T) {
	slow(t)
	m := newModel(t)
	n := m.dim("n", 0, 200, 1<<20)
	x := m.Input("x", f32, 3, n)
	length := m.Op("Shape", x, attrs{"start": 1})
	m.Output("down", m.Ops(2, "TopK", x, length)[1])
	m.Output("up", m.Ops(2, "TopK", m.Op("Cast", m.Op("Mul", m.Input("z", f32, n, 2), m.Scalar(f32, 5)), attrs{"to": tensor.Int64}), length, attrs{"largest": 0, "axis": 0})[1])
	if s := m.schedule(); s.prints("rank_element") || s.prints("select_first") {
		t.Error("a sort takes quadratic time")
	}
	session := m.load("sm_80")
	for _, length := range []int64{0, 1, 2, 63, 1000, 4099} {
		m.compare(session, 0, nil, length)
	}
	m.compare(session, 0, tensors{"x": spoilt(f32, 3, 77)}, 77)
}
