package compile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/schedule"
	"github.com/aotpack/aotpack/aot/tensor"
)

func isTwin(config string) bool { return strings.Contains(config, "_tma") }

// offered returns what the tuner is offered for each of the model's decisions on sm_90a.
func (m *model) offered(disabled ...policy.Pass) map[policy.Decision][]string {
	offers := map[policy.Decision][]string{}
	p := policy.Policy{Precision: m.options.Precision, Disabled: disabled, Tuner: func(d policy.Decision, candidates []string, worthTiming int) (int, bool) {
		offers[d] = candidates[:worthTiming]
		return 0, false
	}}
	g := m.imported()
	m.must(passes.Run(g, p))
	program, err := passes.Lower(g, hopper.Lowering(), p)
	m.must(err)
	for _, nests := range program.Kernels() {
		_, err := schedule.Kernel(program, nests, hopper, p)
		m.must(err)
	}
	return offers
}

func record(d policy.Decision, config string) string {
	return fmt.Sprintf("[[tuned]]\nkernel = %q\nshape = %q\narchitecture = %q\nconfig = %q\n", d.Kernel, d.Shape, d.Architecture, config)
}

// prefer writes a tuning file that names the first of each product's configs that is wanted, and returns
// where the build will explain itself.
func (m *model) prefer(isWanted func(config string) bool) *strings.Builder {
	var file, explanation strings.Builder
	for d, candidates := range m.offered() {
		if i := slices.IndexFunc(candidates, isWanted); i >= 0 {
			file.WriteString(record(d, candidates[i]))
		}
	}
	m.options.Tuning, m.options.Explain = filepath.Join(m.t.TempDir(), "tuning.toml"), &explanation
	m.options.Disable = []string{string(policy.ShapeRanges)} // whose plans are not tuned
	m.must(os.WriteFile(m.options.Tuning, []byte(file.String()), 0o666))
	return &explanation
}

func TestWhereTwinsAreOffered(t *testing.T) {
	for name, c := range map[string]struct {
		rows            int64
		activation      string
		isWeight, byTMA bool
	}{
		"a bias":                {4096, "Identity", false, true},
		"weights to interleave": {4096, "Identity", true, false},
		"a long epilogue":       {4096, "Gelu", false, false},
		"few rows":              {64, "Identity", false, false},
	} {
		m := newModel(t)
		matrix := m.weight(f16, 512, 1024)
		if !c.isWeight {
			matrix = m.Input("w", f16, 512, 1024)
		}
		m.Output("y", m.Op(c.activation, m.Op("Add", m.Op("MatMul", m.Input("x", f16, c.rows, 512), matrix), m.weight(f16, 1024))))
		if m.schedule().prints("store_by_tma") != c.byTMA || m.schedule(policy.TMA).prints("store_by_tma") {
			t.Errorf("%s: want an untuned build's storing by TMA to be %t, and false without the pass", name, c.byTMA)
		}
		without := m.offered(policy.TMA)
		if len(without) != 1 {
			t.Fatalf("%s: the decisions are %v", name, without)
		}
		for d, candidates := range m.offered() {
			twins := slices.DeleteFunc(slices.Clone(candidates), func(config string) bool { return !isTwin(config) })
			ahead := 0
			if c.byTMA {
				ahead = 1
			}
			if len(twins) < 1 || len(twins) > 3 || !strings.HasPrefix(twins[0], without[d][0]) ||
				!slices.Equal(candidates, slices.Concat(twins[:ahead], without[d], twins[ahead:])) {
				t.Errorf("%s: offered %v, and without TMA %v", name, candidates, without[d])
			}
		}
	}
}

func TestOutputsThatTMACannotStore(t *testing.T) {
	product := func(m *model, rows any, columns int64) string {
		return m.Op("MatMul", m.Input("x", f16, rows, 512), m.weight(f16, 512, columns))
	}
	for _, test := range []struct {
		name, reason string
		build        func(m *model) string
	}{
		{"short lines", "whole, aligned 16-byte vectors", func(m *model) string { return product(m, 512, 516) }},
		{"any number of transposed rows", "whole, aligned 16-byte vectors", func(m *model) string {
			return m.transpose(product(m, m.dim("rows", 1, 64, 999), 64), 1, 0)
		}},
		{"one row", "several rows and columns", func(m *model) string {
			return m.Op("MatMul", m.Input("x", f16, 1, 512), m.Input("w", f16, 512, 512))
		}},
		{"heads", "several rows and columns", func(m *model) string {
			return m.transpose(m.Op("Reshape", product(m, 512, 512), m.Ints(512, 8, 64)), 1, 0, 2)
		}},
		{"integers", "floats of up to 32 bits", func(m *model) string { return m.Op("Cast", product(m, 512, 512), attrs{"to": tensor.Int32}) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newModel(t)
			m.Output("y", test.build(m))
			if s := m.schedule(); !strings.Contains(s.explanation, "stores from registers, since") || !strings.Contains(s.explanation, test.reason) {
				t.Errorf("want the reason %q in:\n%s", test.reason, s.explanation)
			}
		})
	}
}

func TestTMAStores(t *testing.T) {
	for _, test := range []struct {
		name     string
		products int // that TMA stores
		sizes    [][]int64
		build    func(m *model)
	}{
		{"a residual, two types and a transposition", 1, [][]int64{{1}, {17}}, func(m *model) {
			x := m.Op("Reshape", m.Input("x", f16, m.dim("groups", 1, 17, 40), 8, 72), m.Ints(-1, 72))
			y := m.Op("Add", m.Op("Gelu", m.linear(x, f16, 72, 72)), x)
			m.Output("y", y)
			m.Output("z", m.transpose(m.Op("Cast", y, attrs{"to": f32}), 1, 0))
		}},
		{"a gate, and an output that keeps its registers", 1, [][]int64{{1}, {83}}, func(m *model) {
			x := m.Input("x", f16, m.dim("rows", 1, 70, 200), 64)
			gated := m.Op("Mul", m.Op("Sigmoid", m.Op("MatMul", x, m.weight(f16, 64, 88))), m.Op("MatMul", x, m.weight(f16, 64, 88)))
			m.Output("y", m.linear(gated, f16, 88, 36))
		}},
		{"batches", 1, [][]int64{{3, 21}}, func(m *model) {
			batch := m.dim("batch", 1, 2, 4)
			x := m.Input("x", f16, batch, 2, m.dim("rows", 1, 70, 99), 32)
			m.Output("y", m.Op("MatMul", x, m.Input("w", f16, batch, 2, 32, 40)))
		}},
		{"float8 in and out", 2, [][]int64{nil}, func(m *model) {
			x := m.quantized(m.Input("x", f16, 70, 32), m.Scalar(f16, 0x1p-8), 0)
			hidden := m.Op("Relu", m.float8Linear(x, f16, 32, 48, 1))
			m.Output("y", m.float8Linear(m.quantized(hidden, m.Scalar(f16, 0x1p-7), 0), f16, 48, 24, 1))
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			slow(t)
			m := newModel(t)
			test.build(m)
			explanation := m.prefer(isTwin)
			session := m.load("sm_90a")
			if got := strings.Count(explanation.String(), "stores by TMA"); got != test.products {
				t.Errorf("TMA stores %d products, want %d:\n%s", got, test.products, explanation)
			}
			for _, sizes := range test.sizes {
				m.compare(session, 3e-3, nil, sizes...)
			}
		})
	}
}

// The rows of a tile that are out of range hold zeros, and so would overflow here.
func TestTMAStoresCheckOnlyRealResults(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.options.Precision = "fp16"
	constant := func(value float64, shape ...int64) *tensor.Tensor {
		c := onnxtest.Random(0, f32, shape...)
		for i := range c.Len() {
			c.SetFloat(i, value)
		}
		return c
	}
	sums := m.Op("MatMul", m.Input("x", f32, m.dim("rows", 1, 70, 99), 64), m.Weight("ones", constant(1, 64, 40)))
	hidden := m.Op("Exp", m.Op("Sub", m.Scalar(f32, 64), sums))
	m.Output("y", m.Op("MatMul", hidden, m.weight(f32, 40, 4)))
	explanation := m.prefer(isTwin)
	session := m.load("sm_90a")
	if !strings.Contains(explanation.String(), "stores by TMA") {
		t.Fatalf("nothing is stored by TMA:\n%s", explanation)
	}
	m.compare(session, 3e-3, tensors{"x": constant(1, 69, 64)}, 69)
	if _, err := session.Run(t.Context(), tensors{"x": constant(0, 69, 64)}); err == nil || !strings.Contains(err.Error(), "float16") {
		t.Errorf("an overflow gave %v", err)
	}
}

// TMA would write the transposition's lines up to a whole vector, over the columns that follow.
// The products are there to have those stored first.
func TestTMALeavesANeighbourAlone(t *testing.T) {
	slow(t)
	m := newModel(t)
	m.options.Disable = []string{string(policy.Combo)}
	early := m.Op("Relu", m.Input("z", f16, 64, 3))
	m.Output("early", early)
	peaks := m.Op("ReduceMax", m.Op("MatMul", early, m.weight(f16, 3, 8)), m.Ints(1))
	late := m.Op("Max", m.transpose(m.Input("x", f16, 125, 64), 1, 0), m.Op("MatMul", m.transpose(peaks, 1, 0), m.weight(f16, 64, 1)))
	m.Output("y", m.Op("Concat", late, early, attrs{"axis": 1}))
	m.verify(2e-3)
}

// The cost model's ranking changes between releases.
func TestATuningFileMayNameAConfigThatIsNotWorthTiming(t *testing.T) {
	const config = "wgmma_64x16x64_stages10_half"
	m := newModel(t)
	m.Output("y", m.Op("MatMul", m.Input("x", f16, 2048, 64), m.weight(f16, 64, 2048)))
	var explanation strings.Builder
	m.options.Tuning, m.options.Explain = filepath.Join(t.TempDir(), "tuning.toml"), &explanation
	for d, offers := range m.offered() {
		if slices.Contains(offers, config) {
			t.Fatalf("%s is worth timing", config)
		}
		m.must(os.WriteFile(m.options.Tuning, []byte(record(d, config)), 0o666))
	}
	slow(t)
	if m.load("sm_90a"); !strings.Contains(explanation.String(), config) {
		t.Errorf("it was not followed:\n%s", &explanation)
	}
}
