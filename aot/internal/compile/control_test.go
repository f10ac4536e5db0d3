package compile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

type subgraph = onnxtest.Model

const carriedWidth = 32

// recurrences are steps from two carried matrices and a row of the input to their next values.
var recurrences = map[string]struct {
	launches int // in a trip
	explains string
	step     func(m *model, b *subgraph, h, c, x string) (nextH, nextC string)
}{
	"a product that feeds itself": {1, "takes turns", func(m *model, b *subgraph, h, c, x string) (string, string) {
		return b.Op("Tanh", b.Op("Add", b.Op("MatMul", h, m.weight(f32, carriedWidth, carriedWidth)), x)), c
	}},
	"gates": {2, "is updated in place", func(m *model, b *subgraph, h, c, x string) (string, string) {
		gates := b.Ops(4, "Split", b.Op("MatMul", h, m.weight(f32, carriedWidth, 4*carriedWidth)), attrs{"axis": 1, "num_outputs": 4})
		c = b.Op("Add", b.Op("Mul", b.Op("Sigmoid", gates[0]), c), b.Op("Mul", b.Op("Sigmoid", gates[1]), b.Op("Tanh", b.Op("Add", gates[2], x))))
		return b.Op("Mul", b.Op("Sigmoid", gates[3]), b.Op("Tanh", c)), c
	}},
	"a swap": {1, "takes turns", func(_ *model, b *subgraph, h, c, x string) (string, string) { return b.Op("Add", c, x), h }},
}

func (m *model) recur(name string, x string) {
	first := m.Op("ReduceSum", x, m.Ints(0), attrs{"keepdims": 0})
	body := m.Body(3, func(b *subgraph, in []string) []string {
		h, c := recurrences[name].step(m, b, in[0], in[1], in[2])
		return []string{h, c, h}
	})
	results := m.Ops(3, "Scan", first, m.Op("Neg", first), x, attrs{"body": body, "num_scan_inputs": 1})
	m.Output(name+" last", m.Op("Sub", results[0], results[1]))
	m.Output(name+" all", results[2])
}

func TestATripCopiesNothing(t *testing.T) {
	for _, precision := range []string{"fp32", "fp16"} {
		t.Run(precision, func(t *testing.T) { countLaunchesOfTrips(t, precision) })
	}
}

func countLaunchesOfTrips(t *testing.T, precision string) {
	for name, c := range recurrences {
		m := newModel(t)
		m.options.Precision = precision
		m.recur(name, m.Input("x", f32, m.dim("steps", 1, 100, 10_000), 4, carriedWidth))
		s := m.schedule()
		at := slices.IndexFunc(s.Steps, func(step loop.Step) bool {
			_, ok := step.(*loop.Repeat)
			return ok
		})
		if len(s.Steps[at].Kernels()) != c.launches || !strings.Contains(s.explanation, c.explains) || strings.Contains(s.explanation, "copied back") {
			t.Errorf("%s should take %d launches a trip:\n%v%s", name, c.launches, s.Program, s.explanation)
		}
	}
}

func TestCarriedValues(t *testing.T) {
	for precision, tolerance := range map[string]float64{"fp32": 1e-4, "fp16": 1e-2} {
		t.Run(precision, func(t *testing.T) { runRecurrences(t, precision, tolerance) })
	}
}

func runRecurrences(t *testing.T, precision string, tolerance float64) {
	slow(t)
	m := newModel(t)
	m.options.Precision = precision
	x := m.Input("x", f32, m.dim("steps", 0, 4, 9), 4, carriedWidth)
	for _, name := range []string{"a product that feeds itself", "gates", "a swap"} {
		m.recur(name, x)
	}
	session := m.load("sm_90a")
	for _, steps := range []int64{0, 1, 2, 5} {
		m.compare(session, tolerance, nil, steps)
	}
}

// A loop that tests a condition holds an If on data, whose sides hold a counted loop and an If on dimensions.
func TestNestedControlFlow(t *testing.T) {
	slow(t)
	m := newModel(t)
	x, rounds := m.Input("x", f32, m.dim("n", 1, 4, 9), 8), m.Input("rounds", tensor.Int64)
	rows := m.Op("Squeeze", m.Op("Shape", x, attrs{"end": 1}))
	addRows := func(b *subgraph, y string) string {
		return b.Loop(rows, "", []string{y}, 0, func(b *subgraph, trip string, in []string) (string, []string) {
			return "", []string{b.Op("Softmax", b.Op("Add", in[0], b.Op("Gather", x, trip)), attrs{"axis": 0})}
		})[0]
	}
	results := m.Loop(rounds, "", []string{x}, 0, func(b *subgraph, round string, in []string) (string, []string) {
		isEven := b.Op("Equal", b.Op("Mod", round, b.Scalar(tensor.Int64, 2)), b.Scalar(tensor.Int64, 0))
		return "", []string{b.If(isEven, func(b *subgraph) string { return addRows(b, in[0]) }, func(b *subgraph) string {
			return b.If(b.Op("Less", rows, b.Scalar(tensor.Int64, 4)),
				func(b *subgraph) string { return b.Op("Add", in[0], b.Op("Gather", x, round)) },
				func(b *subgraph) string {
					third := b.Op("Slice", b.Op("Reshape", x, b.Ints(-1, 24)), b.Ints(0, 0), b.Ints(1, 8))
					return b.Op("Mul", b.Op("CumSum", in[0], b.Scalar(tensor.Int64, 0)), third)
				})
		})}
	})
	m.Output("y", m.Op("Exp", results[0]))
	session := m.load("sm_90a")
	given := func(count float64) tensors { return tensors{"rounds": onnxtest.Tensor(tensor.Int64, nil, count)} }
	for _, c := range [][2]int64{{1, 0}, {1, 1}, {5, 1}, {2, 3}, {6, 4}} {
		m.compare(session, 1e-4, given(float64(c[1])), c[0])
	}
	for n, fault := range map[int64]string{1: "out of range", 5: "multiple of 24"} {
		inputs := given(2)
		inputs["x"] = onnxtest.Random(1, f32, n, 8)
		if _, err := session.Run(t.Context(), inputs); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("with %d rows the error is %v, which does not say %q", n, err, fault)
		}
	}
}

func TestAnAngleKeepsItsDigitsThroughControlFlow(t *testing.T) {
	m := newModel(t)
	m.options.Precision = "fp16"
	x := m.Input("x", f32, 4, carriedWidth)
	turn := func(b *subgraph, y string) string {
		return b.Op("MatMul", y, m.weight(f32, carriedWidth, carriedWidth))
	}
	results := m.Loop(m.Scalar(tensor.Int64, 3), "", []string{turn(m.Model, x)}, 0, func(b *subgraph, _ string, in []string) (string, []string) {
		return "", []string{turn(b, in[0])}
	})
	m.Output("y", m.Op("Sin", results[0]))
	if s := m.schedule(); strings.Count(s.explanation, "multiplies in float32") != 2 {
		t.Errorf("both products lead to an angle:\n%s", s.explanation)
	}
}
