package onnx

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func withInputs(shapes ...[]any) *model {
	m := onnxtest.New(20)
	for i, axes := range shapes {
		m.Input(string(rune('a'+i)), f32, axes...)
	}
	m.Output("y", "a")
	return m
}

func TestInputShapes(t *testing.T) {
	some := Dim{1, 4, 8}
	for _, test := range []struct {
		name         string
		shapes       [][]any
		dims         ranges
		want, readAs string
	}{
		{"shared name", [][]any{{"n", 2}, {"n"}}, ranges{"n": some}, "[[n 2] [n]]", "[{n 0 0 1 0}]"},
		{"one size", [][]any{{"n"}}, ranges{"n": {3, 3, 3}}, "[[3]]", "[]"},
		{"unnamed", [][]any{{"", -1}}, ranges{"a:0": some, "a:1": some}, "[[a:0 a:1]]", "[{a:0 0 0 1 0} {a:1 0 1 1 0}]"},
		{"formula", [][]any{{"seq + past"}, {"past", "seq"}}, ranges{"past": some, "seq": some}, "[[past + seq] [past seq]]", "[{past 1 0 1 0} {seq 1 1 1 0}]"},
		{"division", [][]any{{"n", "(((n - 3)//2)) + 2"}}, ranges{"n": {3, 3, 9}}, "[[n (n + 1) / 2]]", "[{n 0 0 1 0}]"},
		{"only scaled", [][]any{{"2*n + 1"}}, ranges{"n": some}, "[[n * 2 + 1]]", "[{n 0 0 2 1}]"},
		{"functions", [][]any{{"n", "Max(1, Mod(n, 2))*2"}}, ranges{"n": some}, "[[n 2]]", "[{n 0 0 1 0}]"},
		{"not solvable", [][]any{{"batch-size"}}, ranges{"batch-size": some}, "[[batch-size]]", "[{batch-size 0 0 1 0}]"},
		{"overridden formula", [][]any{{"n", "n + 1"}}, ranges{"n": some, "a:1": some}, "[[n a:1]]", "[{n 0 0 1 0} {a:1 0 1 1 0}]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			g := mustImport(t, withInputs(test.shapes...).Save(t), Options{Dims: test.dims})
			got := fmt.Sprint(lists.Each(g.Inputs, func(p graph.Port) graph.Shape { return p.Node.Shape }))
			if got != test.want || fmt.Sprint(g.Dims) != test.readAs {
				t.Errorf("got %s read as %v, want %s read as %s", got, g.Dims, test.want, test.readAs)
			}
		})
	}
}

func TestFaultyOptions(t *testing.T) {
	path := withInputs([]any{"batch", "", "it's", 2}).Save(t)
	for want, options := range map[string]Options{
		"--dim bach: the model has no such dimension; it has": {Dims: ranges{"bach": {}}},
		"5:2 is not a range":                 {Dims: ranges{"batch": {5, 5, 2}}},
		`--const z: the model has no such`:   {Consts: tensors{"z": row()}},
		"gives int64, but it must be float3": {Consts: tensors{"a": list()}},
		"must have rank 4":                   {Consts: tensors{"a": row()}},
		"axis 3 must have size 2":            {Consts: tensors{"a": counting(1, 1, 1, 1)}},
	} {
		_, err := Import(path, options)
		expectError(t, err, want)
	}
}

func TestShapeChainsLeaveOnlyAView(t *testing.T) {
	m := onnxtest.New(14)
	x := m.Input("x", f32, "batch", "seq", 4)
	size := func(axis int64) string { return m.Op("Gather", m.Op("Shape", x), m.Ints(axis)) }
	rows := m.Op("ReduceProd", m.Op("Slice", m.Op("Shape", x), m.Ints(0), m.Ints(2)))
	target := m.Op("Concat", rows, m.Op("Div", size(-1), m.Ints(2)), m.Ints(-1), attrs{"axis": 0})
	m.Output("y", m.Op("Reshape", x, m.Op("Where", m.Op("Equal", target, m.Ints(0)), m.Ints(1), target)))

	g := mustImport(t, m.Save(t), Options{Dims: ranges{"batch": {1, 1, 4}, "seq": {1, 1, 4}}})
	if len(g.Nodes()) != 2 || len(g.Guards) != 0 {
		t.Errorf("want an input and a view, got\n%v", g)
	}
	expect(t, g, tensors{"x": counting(2, 3, 4)}, counting(6, 2, 2))
}

// Whatever formula is found for a size must agree with the operators that compute it.
func TestFormulasAgreeWithArithmetic(t *testing.T) {
	float := func(m *model, n string) string { return m.Op("Cast", n, attrs{"to": f32}) }
	for name, test := range map[string]struct {
		build func(m *model, n string) string
		want  func(n int64) int64
	}{
		"truncating division": {
			func(m *model, n string) string { return m.Op("Div", m.Op("Sub", n, m.Ints(5)), m.Ints(-2)) },
			func(n int64) int64 { return (n - 5) / -2 },
		},
		"remainder": {
			func(m *model, n string) string { return m.Op("Mod", m.Op("Neg", n), m.Ints(4)) },
			func(n int64) int64 { return (4 - n%4) % 4 },
		},
		"comparison": {
			func(m *model, n string) string { return m.Op("Where", m.Op("Less", n, m.Ints(3)), m.Ints(7), n) },
			func(n int64) int64 { return map[bool]int64{true: 7, false: n}[n < 3] },
		},
		"through floats": {
			func(m *model, n string) string {
				return m.Op("Ceil", m.Op("Div", m.Op("Mul", float(m, n), m.Scalar(f32, 2.5)), m.Scalar(f32, 3)))
			},
			func(n int64) int64 { return int64(math.Ceil(float64(n) * 2.5 / 3)) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := onnxtest.New(20)
			size := m.Op("Cast", test.build(m, m.Op("Shape", m.Input("x", f32, "n"))), attrs{"to": i64})
			m.Output("y", m.Op("ConstantOfShape", m.Op("Add", size, m.Ints(10))))
			g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {0, 4, 12}}})
			for n := range int64(13) {
				expect(t, g, tensors{"x": counting(n)}, tensor.New(f32, test.want(n)+10))
			}
		})
	}
}

func TestResizeMultipliesInFloat32(t *testing.T) {
	for _, scale := range []float32{0.53, 0.7, 1.0 / 3, 1.3, 2.1, 0.5, math.Pi} {
		for _, sizes := range []Dim{{0, 100, 20_000}, {100, 100, 100}} {
			m := onnxtest.New(20)
			x := m.Input("x", f32, "n")
			m.Output("y", m.Op("Resize", x, "", m.Weight("scale", row(float64(scale)))))
			g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": sizes}})
			for n := max(sizes.Min, 1); n <= sizes.Max; n++ {
				env := g.Bind([]int64{n})
				refused := slices.ContainsFunc(g.Guards, func(guard graph.Guard) bool { return guard.Slack.Eval(env) < 0 })
				if got, want := g.Outputs[0].Node.Shape[0].Eval(env), int64(float32(n)*scale); got != want || refused {
					t.Fatalf("%v of %d is %d, want %d; refused: %t", scale, n, got, want, refused)
				}
			}
		}
	}
}

func TestSizesWithoutAFormulaAreMeasured(t *testing.T) {
	m := onnxtest.New(20)
	size := m.Op("Exp", m.Op("Cast", m.Op("Shape", m.Input("x", f32, "n")), attrs{"to": f32}))
	m.Output("y", m.Op("ConstantOfShape", m.Op("Cast", size, attrs{"to": i64})))
	expect(t, mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 1, 20}}}), tensors{"x": counting(3)}, tensor.New(f32, 20))
	expect(t, mustImport(t, m.Save(t), Options{Dims: ranges{"n": {2, 2, 2}}}), tensors{"x": counting(2)}, tensor.New(f32, 7))
}

func TestGuardNamesDimensionAndRule(t *testing.T) {
	m := onnxtest.New(20)
	m.Output("y", m.Op("Reshape", m.Input("x", f32, "n"), m.Ints(-1, 3)))
	g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {0, 3, 9}}})
	expect(t, g, tensors{"x": counting(6)}, counting(2, 3))
	expect(t, g, tensors{"x": counting(0)}, counting(0, 3))
	_, err := run(t, g, tensors{"x": counting(7)})
	expectError(t, err, "Reshape node", "n must be a multiple of 3")
}

func TestCacheGrowsFromNothing(t *testing.T) {
	m := onnxtest.New(20)
	all := m.Op("Concat", m.Input("past", f32, "past"), m.Input("x", f32, "seq"), attrs{"axis": 0})
	m.Output("y", m.Op("Slice", all, m.Ints(-3), m.Ints(math.MaxInt64)))
	g := mustImport(t, m.Save(t), Options{Dims: ranges{"past": {0, 2, 8}, "seq": {1, 1, 8}}})
	expect(t, g, tensors{"past": row(), "x": row(7)}, row(7))
	expect(t, g, tensors{"past": row(1, 2, 3), "x": row(7)}, row(2, 3, 7))
}

func TestFixedInputs(t *testing.T) {
	m := onnxtest.New(20)
	m.Input(m.Weight("old-style weight", row(1, 1)), f32, 2)
	target := m.Input("target", i64, 2)
	m.Output("y", m.Op("Reshape", m.Op("Mul", m.Input("x", f32, 2), "old-style weight"), target))
	axes, _ := example{opset: 20, operator: "Unsqueeze", x: row(1), more: inputs(list(0))}.ofInputs()
	_, err := Import(axes.Save(t), Options{})
	expectError(t, err, "depends on the data", "--const b=VALUE")

	g := mustImport(t, m.Save(t), Options{Consts: tensors{"target": list(2, 1)}})
	if len(g.Inputs) != 1 || g.Inputs[0].Position != 1 || len(g.Fixed) != 1 || g.Fixed[0].Position != 0 {
		t.Errorf("got inputs %v and fixed inputs %v", g.Inputs, g.Fixed)
	}
	expect(t, g, tensors{"x": row(0, 1)}, counting(2, 1))
	g = mustImport(t, m.Save(t), Options{Consts: tensors{"target": list(1, 2), "old-style weight": row(2, 3)}})
	expect(t, g, tensors{"x": row(1, 1)}, floats(shape(1, 2), 2, 3))
}

func TestSamePaddingKeepsSizesSimple(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f32, 1, 1, "n")
	for range 6 { // pad = max((ceil(size/2) - 1)·2 + 3 - size, 0)
		size := m.Op("Shape", x, attrs{"start": 2})
		covered := m.Op("Mul", m.Op("Div", m.Op("Add", size, m.Ints(1)), m.Ints(2)), m.Ints(2))
		pad := m.Op("Max", m.Op("Sub", m.Op("Add", covered, m.Ints(1)), size), m.Ints(0))
		x = m.Op("Pad", x, m.Op("Concat", m.Ints(0, 0, 0, 0, 0), pad, attrs{"axis": 0}))
		x = m.Op("MaxPool", x, attrs{"kernel_shape": []int{3}, "strides": []int{2}})
	}
	m.Output("y", x)
	for _, most := range []int64{1000, 1 << 24} {
		g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 100, most}}})
		if size := g.Outputs[0].Node.Shape[2].String(); size != "(n + 63) / 64" {
			t.Errorf("the size is %s", size)
		}
		expect(t, g, tensors{"x": counting(1, 1, 129)}, signal(126, 128, 128))
	}
}

func TestInputSizeThatCouldBeNegativeIsGuarded(t *testing.T) {
	g := mustImport(t, withInputs([]any{"n", "n - 3"}).Save(t), Options{Dims: ranges{"n": {1, 5, 8}}})
	if len(g.Guards) != 1 || g.Guards[0].Slack.String() != "n - 3" {
		t.Errorf("got guards %v", g.Guards)
	}
}

func TestGivenShapesOutrankLabels(t *testing.T) {
	past, n := sym.Dim("past", sym.Range{Typical: 4, Max: 8}), sym.Dim("n", sym.Range{Min: 1, Typical: 2, Max: 4})
	path := withInputs([]any{"past_length + 1", 2}, []any{"batch", "length"}, []any{"past + n", "other"}, []any{""}).Save(t)
	options := Options{
		Dims:   ranges{"other": {1, 1, 2}},
		Shapes: map[string]graph.Shape{"a": {past.Add(n), sym.Const(2)}, "b": {sym.One, n}, "d": {past}},
	}
	g := mustImport(t, path, options)
	got := fmt.Sprint(lists.Each(g.Inputs, func(p graph.Port) graph.Shape { return p.Node.Shape }), g.Dims)
	if want := fmt.Sprintf("[[%v 2] [1 n] [%[1]v other] [past]] [{n 1 1 1 0} {past 3 0 1 0} {other 2 1 1 0}]", past.Add(n)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if g.Inputs[2].Node.Shape[0] != past.Add(n) {
		t.Error("a label's dimensions are not the given ones")
	}
	for want, shapes := range map[string]map[string]graph.Shape{
		"it has rank 2": {"a": {n}}, "3 must be 2": {"a": {n, sym.Const(3)}}, `a shape is given for "z"`: {"z": {n}},
	} {
		_, err := Import(path, Options{Shapes: shapes})
		expectError(t, err, want)
	}
}

func TestSignature(t *testing.T) {
	m := withInputs([]any{"n + 1", 0, -1}, []any{}, []any{2})
	m.Weight("c", counting(2))
	m.Op("NoSuchOperator", "a")
	inputs, outputs, err := Signature(m.Save(t))
	want := [][]Port{{{"a", f32, []Axis{{-1, "n + 1"}, {0, ""}, {-1, ""}}}, {"b", f32, []Axis{}}}, {{Name: "y"}}}
	if got := [][]Port{inputs, outputs}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func TestLabelsThatAreNoFormula(t *testing.T) {
	for _, label := range []string{"n*1.5", "n/2", "n//0", "n**2", "f(n)", "Max(n)", "Min(n, 0.5)", "n[0]", `"n"`, "a.b", "two words"} {
		if size, ok := parseDim(label); ok {
			t.Errorf("%s was read as %v", label, size)
		}
	}
}
