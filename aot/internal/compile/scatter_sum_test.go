package compile_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestAScattersSumsDoNotDependOnTheOrder(t *testing.T) {
	slow(t)
	const places, count = 9, 2000
	m := newModel(t)
	n := m.dim("n", 0, count, 1<<20)
	m.Output("y", m.Op("ScatterElements", m.Input("x", f32, places), m.Input("at", tensor.Int64, n), m.Input("updates", f32, n), attrs{"reduction": "add"}))
	session := m.load("sm_80")

	// Each place has updates of its own magnitude, and the last has none.
	x, at, updates := tensor.New(f32, places), tensor.New(tensor.Int64, count), onnxtest.Random(1, f32, count)
	magnitudes, want := []float64{1, 1e-36, 1e36, 1e-5, 1, 1, 1, 1}, make([]float64, places)
	odd := map[int]float64{4: math.Inf(1), 5: math.Inf(-1), 6: math.Inf(1), 14: math.Inf(-1), 7: math.NaN()}
	backAt, backUpdates := tensor.New(tensor.Int64, count), tensor.New(f32, count)
	for i := range count {
		place := i % len(magnitudes)
		updates.SetFloat(i, updates.Float(i)*magnitudes[place]+odd[i])
		at.SetInt(i, int64(place))
		backAt.SetInt(count-1-i, int64(place))
		backUpdates.SetFloat(count-1-i, updates.Float(i))
		want[place] += updates.Float(i)
	}
	forwards, err := session.Run(t.Context(), tensors{"x": x, "at": at, "updates": updates})
	m.must(err)
	backwards, err := session.Run(t.Context(), tensors{"x": x, "at": backAt, "updates": backUpdates})
	m.must(err)
	if !bytes.Equal(forwards["y"].Data, backwards["y"].Data) {
		t.Error("the sums differ with the order of the updates")
	}
	for place, want := range want {
		got := forwards["y"].Float(place)
		if isSame := got == want || math.Abs(got/want-1) <= 2e-7 || (math.IsNaN(got) && math.IsNaN(want)); !isSame {
			t.Errorf("place %d has %v, want %v", place, got, want)
		}
	}
	m.compare(session, 0, nil, 0)
}
