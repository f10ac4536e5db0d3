package compile_test

import (
	"math/rand/v2"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/compile"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

func (m *model) kernelCount() int {
	m.t.Helper()
	g := m.imported()
	m.must(passes.Run(g, policy.Policy{}))
	manifest, _, err := compile.Compile(m.t.Context(), g, compile.Settings{Name: "m", Archs: []embed.Arch{{Major: 8}}})
	m.must(err)
	return len(manifest.Kernels)
}

// chain has so many steps, each of which is a launch of its own.
func chain(t *testing.T, steps int, step func(m *model, x string, i int) string) *model {
	m := newModel(t)
	x := m.Input("x", f32, 64)
	for i := range steps {
		x = m.Op("CumSum", m.Op("Sin", step(m, x, i)), m.Scalar(tensor.Int64, 0))
		x = m.Op("Mul", x, m.Scalar(f32, 1.0/64))
	}
	m.Output("y", x)
	return m
}

func scaled(m *model, x string, i int) string {
	bytes := m.Op("Add", m.Op("Cast", x, attrs{"to": int(tensor.Int8)}), m.Scalar(tensor.Int8, float64(-1-i)))
	return m.Op("Add", m.Op("Mul", x, m.Scalar(f32, 1.5+float64(i))), m.Op("Cast", bytes, attrs{"to": int(f32)}))
}

func shifted(m *model, x string, i int) string {
	return m.Op("Add", x, m.Op("Slice", m.Op("Neg", m.table()), m.Ints(int64(i)), m.Ints(int64(i+64))))
}

func (m *model) table() string {
	if len(m.Proto.Graph.Input) == 1 {
		m.Input("table", f32, 128)
	}
	return "table"
}

// The first and the last of a chain differ from the rest in more.
func TestKernelsThatDifferInNumbersShareASource(t *testing.T) {
	for _, c := range []struct {
		name           string
		step           func(*model, string, int) string
		steps, kernels int
	}{{"two scales", scaled, 2, 2}, {"many scales", scaled, 9, 3}, {"a few offsets", shifted, 4, 4}, {"many offsets", shifted, 20, 3}} {
		if got := chain(t, c.steps, c.step).kernelCount(); got != c.kernels {
			t.Errorf("%s: %d kernels, want %d", c.name, got, c.kernels)
		}
	}
}

func TestSharedKernelsGetTheirOwnNumbers(t *testing.T) {
	slow(t)
	chain(t, 9, func(m *model, x string, i int) string { return shifted(m, scaled(m, x, i%3), i) }).verify(1e-3)
}

func TestMoreShufflesTakeFewMoreKernels(t *testing.T) {
	if testing.Short() {
		t.Skip("plans a long model")
	}
	m, random := newModel(t), rand.New(rand.NewPCG(1, 1))
	x := m.Input("x", f32, 1, 64, 8, 8)
	for range 100 {
		parts := m.Ops(16, "Split", x, attrs{"axis": 1, "num_outputs": 16})
		x = m.Op("Relu", m.Op("Concat", append(lists.Each(random.Perm(16), func(i int) any { return parts[i] }), attrs{"axis": 1})...))
	}
	m.Output("y", x)
	if got := m.kernelCount(); got > 25 {
		t.Errorf("%d kernels", got)
	}
}

// With 24 channels, no two shuffles simplify into one.
func shuffles(t *testing.T, count int, between string) *model {
	m := newModel(t)
	x := m.Input("x", f32, 24, 4)
	for range count {
		x = m.Op("Reshape", m.transpose(m.Op("Reshape", m.Op(between, x), m.Ints(2, 12, 4)), 1, 0, 2), m.Ints(24, 4))
	}
	m.Output("y", x)
	return m
}

func TestChainsOfShufflesKeepTheirIndicesShort(t *testing.T) {
	for _, between := range []string{"Identity", "Neg"} {
		if got := shuffles(t, 40, between).kernelCount(); got > 4 {
			t.Errorf("%d kernels for shuffles with %s between them", got, between)
		}
	}
	slow(t)
	shuffles(t, 25, "Identity").verify(0)
}
