package compile_test

import (
	"strings"
	"testing"
)

func TestExplainsWhyASoftmaxIsNotAttention(t *testing.T) {
	softmax := func(m *model, x string) string { return m.Op("Softmax", x) }
	for want, between := range map[string]func(m *model, scores string) string{
		"one kernel":               softmax,
		"not along the last axis":  func(m *model, x string) string { return m.Op("Softmax", x, attrs{"axis": 1}) },
		"not a pointwise function": func(m *model, x string) string { return softmax(m, m.transpose(x, 0, 2, 1)) },
		"not the softmax itself":   func(m *model, x string) string { return m.Op("Mul", softmax(m, x), m.weight(f16, 32, 32)) },
		"does not subtract the maximum": func(m *model, x string) string {
			exp := m.Op("Exp", x)
			return m.Op("Div", exp, m.Op("ReduceSum", exp, m.Ints(-1)))
		},
		"": func(m *model, x string) string { return m.Op("Relu", x) },
	} {
		m := newModel(t)
		scores := m.Op("MatMul", m.Input("q", f16, 2, 32, 16), m.transpose(m.Input("k", f16, 2, 32, 16), 0, 2, 1))
		m.Output("y", m.Op("MatMul", between(m, scores), m.Input("v", f16, 2, 32, 16)))
		if got := m.schedule().explanation; !strings.Contains(got, want) || strings.Contains(got, "attention: ") != (want != "") {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestHeadsThatShareOneKeyAreFused(t *testing.T) {
	m := newModel(t)
	scores := m.Op("MatMul", m.Input("q", f16, 1, 4, 24, 16), m.transpose(m.Input("k", f16, 1, 1, 40, 16), 0, 1, 3, 2))
	m.Output("y", m.Op("MatMul", m.Op("Softmax", scores), m.Input("v", f16, 1, 1, 40, 16)))
	m.wantLaunches(1)
	slow(t)
	m.verify(1e-2)
}
