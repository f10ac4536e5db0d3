package onnx

import (
	"math"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// draws runs m, whose only input is the seed, and returns the elements of its output "y".
func draws(t *testing.T, m *model, seed float64) []float64 {
	t.Helper()
	outputs, err := run(t, mustImport(t, m.Save(t), Options{}), tensors{plan.SeedInput: integers(nil, seed)})
	if err != nil {
		t.Fatal(err)
	}
	return lists.Each(graph.Axes(0, outputs["y"].Len()), outputs["y"].Float)
}

func TestRandomOperatorsHaveTheirMoments(t *testing.T) {
	const n = 20000
	like := func(m *model, v float64) string { return m.Op("Expand", m.Scalar(f32, v), m.Ints(n)) }
	for name, c := range map[string]struct {
		draw           func(m *model) string
		mean, variance float64
	}{
		"uniform": {func(m *model) string { return m.Op("RandomUniform", attrs{"shape": []int{n}, "low": 2.0, "high": 8.0}) }, 5, 3},
		"normal":  {func(m *model) string { return m.Op("RandomNormalLike", like(m, 0), attrs{"mean": 1.0, "scale": 2.0}) }, 1, 4},
		"float64": {func(m *model) string { return m.Op("RandomNormal", attrs{"shape": []int{2, n / 2}, "dtype": 11}) }, 0, 1},
		"coin":    {func(m *model) string { return m.Op("Bernoulli", like(m, .25)) }, .25, .1875},
		"classes": {func(m *model) string {
			return m.Op("Multinomial", m.Weight("odds", floats(shape(1, 3), 0, -inf, ln3)), attrs{"sample_size": n})
		}, 1.5, .75},
		"two nodes are independent": {func(m *model) string {
			return m.Op("Sub", m.Op("RandomUniformLike", like(m, 0)), m.Op("RandomUniformLike", like(m, 0)))
		}, 0, 1.0 / 6},
		"unless they have one seed": {func(m *model) string {
			return m.Op("Sub", m.Op("RandomUniformLike", like(m, 0), attrs{"seed": 3.0}), m.Op("RandomUniformLike", like(m, 0), attrs{"seed": 3.0}))
		}, 0, 0},
	} {
		m := onnxtest.New(22)
		m.Output("y", c.draw(m))
		var mean, variance float64
		for _, v := range draws(t, m, 0) {
			mean, variance = mean+v/n, variance+(v-c.mean)*(v-c.mean)/n
		}
		if math.Abs(mean-c.mean) > 4*math.Sqrt(c.variance/n) || math.Abs(variance-c.variance) > .05*c.variance {
			t.Errorf("%s: got mean %v and variance %v, want %v and %v", name, mean, variance, c.mean, c.variance)
		}
	}
}

func TestTheSeedAloneDecidesTheDraws(t *testing.T) {
	m := onnxtest.New(22)
	m.Output("y", m.Op("RandomUniform", attrs{"shape": []int{4096}, "dtype": int(tensor.BFloat16)}))
	first := draws(t, m, 1)
	if !slices.Equal(first, draws(t, m, 1)) || slices.Equal(first, draws(t, m, 2)) {
		t.Error("the draws do not follow the seed")
	}
	if lo, hi := slices.Min(first), slices.Max(first); lo < 0 || hi >= 1 {
		t.Errorf("the draws run from %v to %v", lo, hi)
	}
}

func TestEachTripDrawsAnew(t *testing.T) {
	m := onnxtest.New(22)
	body := m.Branch()
	body.Input("trip", i64)
	body.Output("again", body.Op("Identity", body.Input("going", tensor.Bool)))
	body.Output("row", body.Op("RandomUniform", attrs{"shape": []int{1}}))
	m.Output("y", m.Op("Loop", m.Scalar(i64, 20), "", attrs{"body": body}))
	if got := draws(t, m, 0); len(slices.Compact(slices.Sorted(slices.Values(got)))) != 20 {
		t.Errorf("20 trips drew %v", got)
	}
}
