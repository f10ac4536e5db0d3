package compile_test

import (
	"testing"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func TestDivisionByZeroFailsTheRun(t *testing.T) {
	const i32 = tensor.Int32
	for name, c := range map[string]struct {
		operator string
		then     func(m *model, y string) string
	}{
		"padded":     {"Div", func(m *model, y string) string { return m.Op("Pad", y, m.Ints(1, 2, 3, 4)) }},
		"joined":     {"Mod", func(m *model, y string) string { return m.Op("Concat", y, m.Op("Neg", y), attrs{"axis": 1}) }},
		"summed":     {"Div", func(m *model, y string) string { return m.Op("ReduceSum", y, m.Ints(1)) }},
		"transposed": {"Mod", func(m *model, y string) string { return m.transpose(y, 1, 0) }},
		"in an epilogue": {"Div", func(m *model, y string) string {
			return m.Op("Add", m.Op("MatMul", m.Input("a", f16, 37, 64), m.weight(f16, 64, 72)), m.Op("Cast", y, attrs{"to": f16}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			m := newModel(t)
			node := m.Op(c.operator, m.Input("x", i32, 37, 72), m.Input("by", i32, 37, 72))
			m.Output("y", c.then(m, node))
			session, by := m.load("sm_90a"), tensor.New(i32, 37, 72)
			for i := range by.Len() - 1 {
				by.SetInt(i, int64(2*(i%5)-3))
			}
			inputs := tensors{}
			for _, port := range m.imported().Inputs {
				inputs[port.Name] = tensor.New(port.Node.DType, sym.EvalAll(port.Node.Shape, nil)...)
			}
			inputs["by"] = by
			m.wantFault(session, inputs, node, "divided by 0")
			by.SetInt(by.Len()-1, 1)
			m.compare(session, 2e-3, tensors{"by": by})
		})
	}
}

func TestDivisionByASizeOrALiteralZero(t *testing.T) {
	slow(t)
	m := newModel(t)
	size := m.Op("Shape", m.Input("x", f32, m.dim("n", 0, 4, 8)))
	bySize := m.Op("Div", m.Ints(12), size)
	m.Output("y", bySize)
	byZero := m.Op("Mod", m.Op("ConstantOfShape", size, attrs{"value": tensor.New(tensor.Int64, 1)}), m.Ints(0))
	m.Output("z", byZero)
	session := m.load("sm_90a")
	m.wantFault(session, tensors{"x": tensor.New(f32, 0)}, bySize, "divided by 0")
	m.wantFault(session, tensors{"x": tensor.New(f32, 2)}, byZero, "divided by 0")
}

func TestProvedDivisorsAreNotChecked(t *testing.T) {
	m := newModel(t)
	x := m.Input("x", tensor.Int64, m.dim("n", 1, 4, 8))
	m.Output("literal", m.Op("Div", x, m.Ints(-3)))
	m.Output("size", m.Op("Mod", x, m.Op("Shape", x)))
	m.Output("clamped", m.Op("Div", x, m.Op("Max", x, m.Ints(1))))
	if s := m.schedule(); s.prints("checked_divisor") {
		t.Error(s.sources)
	}
}
