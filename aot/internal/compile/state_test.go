package compile_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// compareSteps runs a model whose outputs "next NAME" are the state NAME, beside the evaluator, which
// is handed them back. Each step has a size of the first axis of "x". It returns the build's explanations.
func (m *model) compareSteps(tolerance float64, steps ...int64) string {
	m.t.Helper()
	var log strings.Builder
	g, kept := m.imported(), tensors{}
	m.options.State, m.options.Explain = map[string]string{}, &log
	for _, port := range g.Inputs[1:] {
		m.options.State[port.Name] = "next " + port.Name
		kept[port.Name] = tensor.New(port.Node.DType, sym.EvalAll(port.Node.Shape, g.Bind(make([]int64, len(g.Dims))))...)
	}
	loaded := m.loadModel("sm_90a")
	session, err := loaded.NewSession()
	m.must(err)
	plantest.CloseAtEnd(m.t, session)
	state, err := loaded.NewState()
	m.must(err)
	plantest.CloseAtEnd(m.t, state)
	for step, size := range steps {
		x := g.Inputs[0].Node
		inputs := tensors{"x": onnxtest.Random(uint64(step), x.DType, append([]int64{size}, sym.EvalAll(x.Shape[1:], nil)...)...)}
		got, err := session.Call("", state).Run(m.t.Context(), inputs)
		m.must(err)
		maps.Copy(inputs, kept)
		env := sym.Env{}
		for _, d := range g.Dims {
			env[d.Var] = inputs[g.Inputs[d.Input].Name].Shape[d.Axis]
		}
		want, err := eval.Run(m.t.Context(), g, env, inputs)
		m.must(err)
		difference, err := tensor.Compare(got["y"], want["y"], tolerance)
		if m.must(err); !difference.OK {
			m.t.Errorf("step %d: %v", step, difference)
		}
		for name := range kept {
			kept[name] = want["next "+name]
		}
	}
	return log.String()
}

func TestStatesAreOverwrittenOnlyOnceDead(t *testing.T) {
	const n = 96
	for name, c := range map[string]struct {
		inPlace bool // of a
		define  func(m *model, x, a, b string) (y, nextA, nextB string)
	}{
		"running sums": {true, func(m *model, x, a, b string) (string, string, string) {
			a = m.Op("Add", a, x)
			return m.Op("Mul", a, b), a, m.Op("Add", b, a)
		}},
		"a product with a residual": {true, func(m *model, x, a, b string) (string, string, string) {
			return m.Op("Add", a, b), m.Op("Add", a, m.Op("MatMul", x, m.weight(f32, n, n))), x
		}},
		"plus a transpose": {true, func(m *model, x, a, b string) (string, string, string) {
			return m.Op("Add", a, b), m.Op("Add", a, m.Op("Transpose", x)), b
		}},
		"transposed": {false, func(m *model, x, a, b string) (string, string, string) {
			return m.Op("Add", a, b), m.Op("Add", m.Op("Transpose", a), x), x
		}},
		"shifted": {false, func(m *model, x, a, b string) (string, string, string) {
			rows := func(of string, from, to int64) string { return m.Op("Slice", of, m.Ints(from), m.Ints(to)) }
			return m.Op("Add", a, b), m.Op("Concat", rows(x, 0, 40), rows(a, 0, n-40), attrs{"axis": 0}), x
		}},
		"its own operand": {false, func(m *model, x, a, b string) (string, string, string) {
			return m.Op("Add", a, b), m.Op("Tanh", m.Op("Add", m.Op("MatMul", a, m.weight(f32, n, n)), x)), x
		}},
		"swapped by one thread": {true, func(m *model, x, a, b string) (string, string, string) {
			return m.Op("Add", b, m.Op("Neg", x)), m.Op("Add", b, x), m.Op("Sub", a, x)
		}},
		"swapped": {false, func(m *model, x, a, b string) (string, string, string) {
			return m.Op("Abs", b), m.Op("Add", b, x), m.Op("Neg", a)
		}},
		"read after a scatter": {false, func(m *model, x, a, b string) (string, string, string) {
			row := m.Op("Slice", x, m.Ints(0), m.Ints(1))
			next := m.Op("ScatterND", a, m.Op("ArgMax", row, attrs{"axis": 1}), row)
			return m.Op("Add", m.Op("MatMul", m.Op("Softmax", next), a), b), next, x
		}},
		"one tensor twice": {true, func(m *model, x, a, b string) (string, string, string) {
			sum := m.Op("Add", m.Op("Add", a, b), x)
			return sum, sum, sum
		}},
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			m := newModel(t)
			y, a, b := c.define(m, m.Input("x", f32, n, n), m.Input("a", f32, n, n), m.Input("b", f32, n, n))
			m.Output("y", y)
			m.Output("next a", a)
			m.Output("next b", b)
			if log := m.compareSteps(1e-3, n, n, n, n); strings.Contains(log, `"a" is updated in place`) != c.inPlace {
				t.Error(log)
			}
		})
	}
}

func TestAStateThatGrows(t *testing.T) {
	slow(t)
	m := newModel(t)
	x := m.Input("x", f32, m.dim("n", 1, 2, 40), 16)
	all := m.Op("Concat", m.Input("past", f32, m.dim("p", 0, 0, 100), 16), x, attrs{"axis": 0})
	attended := m.Op("MatMul", m.Op("Softmax", m.Op("MatMul", x, m.Op("Transpose", all))), all)
	m.Output("y", m.Op("Add", attended, m.Op("ReduceMean", m.Op("Exp", all), m.Ints(0))))
	m.Output("next past", all)
	if log := m.compareSteps(1e-4, 3, 1, 40, 1, 33, 22, 40); !strings.Contains(log, `"past" is updated in place`) {
		t.Error(log)
	}
}

// The new value does not depend on the old, so nothing but their aliasing keeps the store after the load.
func TestAStateIsNotWrittenThroughARestrictedPointer(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", f32, 64)
	m.Output("y", m.Op("Sub", x, m.Input("last", f32, 64)))
	m.Output("next last", m.Op("Neg", x))
	m.options.State = map[string]string{"last": "next last"}
	if s := m.schedule(); len(s.sources) != 1 || strings.Count(s.sources[0], "__restrict__") != 1 {
		t.Errorf("want one kernel, in which only y is restricted:\n%s", strings.Join(s.sources, "\n"))
	}
}
