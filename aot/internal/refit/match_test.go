package refit

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A tuning is one way to export the same network.
type tuning struct {
	prefix       string
	first, again uint64 // seeds of two biases, which are merged if they are equal
	shape        []int64
	alpha, scale float64
	inner        float64 // a constant inside a function
	branch       string  // the operator in a branch
	last         string
	width        int64
	asserts      bool
}

var baseTuning = tuning{
	prefix: "old.", first: 1, again: 1, shape: []int64{-1, 4}, alpha: 0.1, scale: 2, inner: 3,
	branch: "Add", last: "Relu", width: 4, asserts: true,
}

func biasOf(seed uint64) *tensor.Tensor { return onnxtest.Random(seed, tensor.Float32, 4) }

func (c tuning) save(t *testing.T) string {
	m := onnxtest.New(20)
	x := m.Input("x", tensor.Float32, 2, c.width)
	first := m.Weight(c.prefix+"bias", biasOf(c.first))
	again := m.Op("Identity", first)
	if c.again != c.first {
		again = m.Op("Constant", onnxtest.Attrs{"value": biasOf(c.again)})
	}
	body := m.Branch()
	body.Output("out", body.Op("Mul", "in", body.Op("Constant", onnxtest.Attrs{"value": onnxtest.Tensor(tensor.Float32, nil, c.inner)})))
	m.Function("local::Scale", []string{"in"}, nil, body)

	y := m.Op("LeakyRelu", m.Op("Add", x, first), onnxtest.Attrs{"alpha": c.alpha})
	y = m.Op("local::Scale", m.Op("Mul", m.Op("Sub", y, again), m.Scalar(tensor.Float32, c.scale)))
	// The shape is both read by the importer and computed with.
	shape := m.Op("Neg", m.Ints(-c.shape[0], -c.shape[1]))
	y = m.Op("Reshape", y, shape)
	m.Output("shape", shape)
	taken, other := m.Branch(), m.Branch()
	taken.Output(c.prefix+"taken", taken.Op(c.branch, y, m.Weight(c.prefix+"captured", biasOf(c.first+100))))
	other.Output(c.prefix+"other", y)
	y = m.Op("If", m.Scalar(tensor.Bool, 1), onnxtest.Attrs{"then_branch": taken, "else_branch": other})
	if c.asserts {
		m.Op("ai.aotpack::Assert", m.Op("Equal", x, x))
	}
	m.Output("y", m.Op(c.last, y))
	return m.Save(t)
}

func outlineOf(t *testing.T, c tuning) []byte {
	t.Helper()
	outline := new(Outline)
	g, err := onnx.Import(c.save(t), onnx.Options{Outline: outline})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Release()
	weights := map[string]bool{}
	for _, n := range g.Nodes() {
		if constant, ok := n.Op.(graph.Constant); ok && outline.Replaceable(constant) {
			weights[constant.Name] = true
		}
	}
	encoded, err := outline.Encode(weights)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func match(t *testing.T, outline []byte, path string, fixed []string) (map[string]*tensor.Tensor, error) {
	f, err := onnx.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Release)
	return Match(outline, f, fixed)
}

func TestMatchSeparatesMergedWeights(t *testing.T) {
	tuned := baseTuning
	tuned.prefix, tuned.first, tuned.again = "new.", 2, 3
	got, err := match(t, outlineOf(t, baseTuning), tuned.save(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]*tensor.Tensor{"old.bias": biasOf(2), "old.bias#2": biasOf(3), "old.captured": biasOf(102)}
	if !maps.EqualFunc(got, want, equalTensors) {
		t.Errorf("got the weights %q", slices.Sorted(maps.Keys(got)))
	}

	merged, err := match(t, outlineOf(t, tuned), baseTuning.save(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	delete(merged, "new.captured")
	if values := slices.Collect(maps.Values(merged)); len(values) != 2 || !equalTensors(values[0], biasOf(1)) || !equalTensors(values[1], biasOf(1)) {
		t.Errorf("the other way round, got %v", merged)
	}
}

func TestMatchNamesTheDifference(t *testing.T) {
	outline := outlineOf(t, baseTuning)
	for want, change := range map[string]func(*tuning){
		"is [-2 -4] in the new model, but [1 -4] is baked":         func(c *tuning) { c.shape = []int64{2, 4} },
		"is 2.5 in the new model, but 2 is baked":                  func(c *tuning) { c.scale = 2.5 },
		"is 0.2 in the new model, and 0.1 in the package":          func(c *tuning) { c.alpha = 0.2 },
		`the function "Scale" is missing or has changed`:           func(c *tuning) { c.inner = 4 },
		"attribute then_branch of If":                              func(c *tuning) { c.branch = "Mul" },
		`output "y" is the result of Tanh in the new model`:        func(c *tuning) { c.last = "Tanh" },
		`input "x" is float32[2 1] in the new model`:               func(c *tuning) { c.width = 1 },
		"assertions and other nodes that no output reads is 0 in ": func(c *tuning) { c.asserts = false },
	} {
		tuned := baseTuning
		change(&tuned)
		if _, err := match(t, outline, tuned.save(t), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMatchRefusesToSplitASharedComputation(t *testing.T) {
	save := func(seeds ...uint64) string {
		m := onnxtest.New(20)
		y, negated := m.Input("x", tensor.Float32, 4), map[uint64]string{}
		for i, seed := range seeds {
			if negated[seed] == "" {
				negated[seed] = m.Op("Neg", m.Weight(string(rune('a'+i)), biasOf(seed)))
			}
			y = m.Op("Mul", y, negated[seed])
		}
		m.Output("y", y)
		return m.Save(t)
	}
	outline := new(Outline)
	g, err := onnx.Import(save(1, 1), onnx.Options{Outline: outline})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Release()
	encoded, err := outline.Encode(map[string]bool{"a": true})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := match(t, encoded, save(2, 3), nil); err == nil || !strings.Contains(err.Error(), "the two as one") {
		t.Errorf("got %v", err)
	}
}
