package onnx

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func rangesOf(g *graph.Graph) string {
	return strings.Join(lists.Each(g.Dims, func(d graph.Dim) string { return fmt.Sprint(d.Var, d.Var.Range()) }), " ")
}

func inputShapesOf(g *graph.Graph) string {
	return fmt.Sprint(lists.Each(g.Inputs, func(p graph.Port) graph.Shape { return p.Node.Shape }))
}

func TestOpenDimensionsGetWhatTheModelAllows(t *testing.T) {
	length := func(m *model, x string) string { return m.Op("Shape", x, attrs{"start": 1, "end": 2}) }
	for want, build := range map[string]func(m *model) string{
		"batch {1 8 16777216}": func(m *model) string { return m.Op("Relu", m.Input("x", f32, "batch", 4)) },
		"batch {1 8 16384} samples {400 16000 16777216}": func(m *model) string {
			return m.Op("Conv", m.Input("x", f32, "batch", 1, "samples"), m.Weight("w", counting(1, 1, 400)))
		},
		"batch {1 8 16777216} sliced {1 77 77}": func(m *model) string {
			x := m.Input("x", f32, "batch", "sliced")
			return m.Op("Add", x, m.Op("Slice", m.Weight("table", counting(77)), m.Ints(0), length(m, x)))
		},
		"batch {1 8 16777216} gathered {1 128 510}": func(m *model) string {
			x := m.Input("x", f32, "batch", "gathered")
			positions := m.Op("Range", m.Scalar(i64, 2), m.Op("Add", length(m, x), m.Ints(2)), m.Scalar(i64, 1))
			return m.Op("Add", x, m.Op("Gather", m.Weight("table", counting(512)), positions))
		},
		"tokens {1 121 65536}": func(m *model) string {
			x := m.Input("x", f32, "tokens")
			side := m.Op("Cast", m.Op("Sqrt", m.Op("Cast", m.Op("Shape", x), attrs{"to": f32})), attrs{"to": i64})
			return m.Op("Reshape", x, m.Op("Concat", side, side, attrs{"axis": 0}))
		},
		"n {160 160 16777120}": func(m *model) string { return m.Op("Reshape", m.Input("x", f32, "n"), m.Ints(-1, 160)) },
		"x:0 {1 8 16777216}": func(m *model) string {
			return m.Op("MatMul", m.Input("x", f32, "", ""), m.Weight("w", counting(300, 2)))
		},
		"old {0 128 16777216} new {1 128 16777216}": func(m *model) string {
			return m.Op("Concat", m.Input("x", f32, "old"), m.Input("z", f32, "new"), attrs{"axis": 0})
		},
		"c:0 {1 8 16777216}": func(m *model) string {
			return m.Op("Concat", m.Input("c", f32, "", 2), m.Input("z", f32, "", 3), attrs{"axis": 1})
		},
		"x:0 {1 8 1024} x:2 {1 224 4096} x:3 {1 224 4096}": func(m *model) string {
			return m.Op("Conv", m.Input("x", f32, "", 3, "", ""), m.Weight("w", counting(16, 3, 1, 1)))
		},
	} {
		m := onnxtest.New(20)
		m.Output("y", build(m))
		if got := rangesOf(mustImport(t, m.Save(t), Options{})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOpenDimensionsDoNotHideAFault(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Op("Relu", m.Input("x", f32, "a", "b", "c", 3))
	m.Output("y", m.Op("MatMul", x, m.Weight("w", counting(4, 4))))
	_, err := Import(m.Save(t), Options{})
	expectError(t, err, "3 must equal 4")
}

func TestUsersFormulas(t *testing.T) {
	path := withInputs([]any{"past", "seq"}, []any{"total", "", "total + 1"}).Save(t)
	some := ranges{"past": {0, 1, 8}, "seq": {1, 1, 8}}
	g := mustImport(t, path, Options{Dims: some, Formulas: map[string]string{"total": "past + seq", "b:1": "2*total"}})
	if got, want := inputShapesOf(g), "[[past seq] [past + seq past * 2 + seq * 2 past + seq + 1]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for want, formulas := range map[string]map[string]string{
		"depends on itself":            {"total": "seq", "seq": "total - 1"},
		`has no dimension "sequence"`:  {"total": "sequence + 1"},
		"the model has no such dimens": {"all": "seq"},
	} {
		_, err := Import(path, Options{Formulas: formulas})
		expectError(t, err, want)
	}
}

func TestTheModelOutranksALabel(t *testing.T) {
	some := ranges{"past": {0, 2, 8}, "seq": {1, 2, 8}}
	for _, test := range []struct {
		label, want string
		isCut       bool
	}{{"past + 1", "past + seq", false}, {"past + seq", "past + seq", false}, {"past + 1", "mask:0", true}, {"past + seq", "past + seq", true}} {
		m := onnxtest.New(20)
		keys := m.Op("Concat", m.Input("cache", f32, "past"), m.Input("x", f32, "seq"), attrs{"axis": 0})
		mask := m.Input("mask", f32, test.label)
		if test.isCut {
			mask = m.Op("Slice", mask, m.Ints(0), m.Op("Shape", keys))
		}
		m.Output("y", m.Op("Add", keys, mask))
		g := mustImport(t, m.Save(t), Options{Dims: some})
		if got := g.Inputs[2].Node.Shape[0].String(); got != test.want {
			t.Errorf("%+v: the mask's size is %s", test, got)
		}
		expect(t, g, tensors{"cache": row(1), "x": row(2, 3), "mask": row(10, 20, 30)}, row(11, 22, 33))
	}
}

func TestASizeThatIsOneInARunBroadcasts(t *testing.T) {
	some := ranges{"n": {0, 3, 8}, "m": {0, 3, 8}}
	for _, operator := range []string{"Add", "Expand", "MatMul"} {
		m := onnxtest.New(20)
		a, b := m.Input("a", f32, "n", 1, 1), m.Input("b", f32, "m", 1, 1)
		if operator == "Expand" {
			b = m.Op("Shape", b)
		}
		m.Output("y", m.Op(operator, a, b))
		g := mustImport(t, m.Save(t), Options{Dims: some})
		fn := map[string]func(x, y int64) int64{
			"Add": func(x, y int64) int64 { return x + y }, "Expand": func(x, _ int64) int64 { return x }, "MatMul": func(x, y int64) int64 { return x * y },
		}[operator]
		for _, sizes := range [][3]int64{{3, 3, 3}, {1, 3, 3}, {3, 1, 3}, {1, 1, 1}, {1, 0, 0}, {0, 1, 0}} {
			a, b, want := counting(sizes[0], 1, 1), counting(sizes[1], 1, 1), counting(sizes[2], 1, 1)
			for i := range sizes[2] {
				want.SetInt(int(i), fn(i%sizes[0], i%sizes[1]))
			}
			expect(t, g, tensors{"a": a, "b": b}, want)
		}
		_, err := run(t, g, tensors{"a": counting(2, 1, 1), "b": counting(3, 1, 1)})
		expectError(t, err, "must be 1 or equal")
	}
}

func TestSizesThatCannotDifferDoNotPayForBroadcasting(t *testing.T) {
	m := onnxtest.New(20)
	a, b := m.Input("a", f32, "n", 2), m.Input("b", f32, "m", 2)
	m.Output("y", m.Op("Add", a, b))
	m.Output("z", m.Op("Concat", a, b, attrs{"axis": 1}))
	g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 3, 8}, "m": {1, 3, 8}}})
	if text := g.String(); strings.Contains(text, "min(") || strings.Contains(text, "max(") {
		t.Errorf("a later node makes the sizes equal, but got\n%s", text)
	}
}

func TestSqueezeWithoutAxesAtBatchOne(t *testing.T) {
	for name, test := range map[string]struct {
		rest      func(m *model, x, squeezed string) string
		isRefused bool
	}{
		"added back": {func(m *model, x, s string) string { return m.Op("Max", x, m.Op("Relu", s)) }, false},
		"reshaped":   {func(m *model, _, s string) string { return m.Op("Reshape", s, m.Ints(-1, 3)) }, false},
		"output":     {func(m *model, _, s string) string { return m.Op("Max", s, m.Weight("w", row(0, 0, 0))) }, true},
		"copied":     {func(m *model, _, s string) string { return m.Op("Reshape", s, m.Ints(0, -1)) }, true},
		"first axis": {func(m *model, x, s string) string { return m.Op("Max", x, m.Op("ReduceMin", s, m.Ints(0))) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			m := onnxtest.New(20)
			x := m.Input("x", f32, "batch", 3)
			m.Output("y", test.rest(m, x, m.Op("Squeeze", m.Op("Unsqueeze", x, m.Ints(1)))))
			g := mustImport(t, m.Save(t), Options{Dims: ranges{"batch": {1, 2, 4}}})
			expect(t, g, tensors{"x": counting(2, 3)}, counting(2, 3))
			if _, err := run(t, g, tensors{"x": counting(1, 3)}); test.isRefused {
				expectError(t, err, "Squeeze node", "batch must not be 1")
			} else {
				expect(t, g, tensors{"x": counting(1, 3)}, counting(1, 3))
			}
		})
	}
}

func TestSizesRoundAsFloatsDo(t *testing.T) {
	scaled := func(operator string, by float32) func(m *model, n string) string {
		return func(m *model, n string) string { return m.Op(operator, m.Op("Mul", n, m.Scalar(f32, float64(by)))) }
	}
	root := func(operator string) func(m *model, n string) string {
		return func(m *model, n string) string { return m.Op(operator, m.Op("Sqrt", n)) }
	}
	sqrt := func(n float32) float64 { return float64(float32(math.Sqrt(float64(n)))) }
	for name, test := range map[string]struct {
		build func(m *model, n string) string
		want  func(n float32) float64
		most  int64
	}{
		"floor":        {scaled("Floor", .7), func(n float32) float64 { return math.Floor(float64(n * .7)) }, 5000},
		"truncation":   {scaled("Identity", .53), func(n float32) float64 { return math.Trunc(float64(n * .53)) }, 5000},
		"ceiling":      {scaled("Ceil", 1.1), func(n float32) float64 { return math.Ceil(float64(n * 1.1)) }, 5000},
		"exact halves": {scaled("Round", .5), func(n float32) float64 { return math.RoundToEven(float64(n * .5)) }, 5000},
		"halves":       {scaled("Round", .3), func(n float32) float64 { return math.RoundToEven(float64(n * .3)) }, 5000},
		"small root":   {root("Identity"), func(n float32) float64 { return math.Trunc(sqrt(n)) }, 100},
		"root":         {root("Floor"), func(n float32) float64 { return math.Floor(sqrt(n)) }, 1 << 14},
		"root, up":     {root("Ceil"), func(n float32) float64 { return math.Ceil(sqrt(n)) }, 5000},
		"nearest root": {root("Round"), func(n float32) float64 { return math.RoundToEven(sqrt(n)) }, 5000},
		"power": {
			func(m *model, n string) string { return m.Op("Pow", n, m.Scalar(f32, .5)) },
			func(n float32) float64 { return math.Trunc(sqrt(n)) }, 5000,
		},
		"range": {
			func(m *model, n string) string {
				return m.Op("Size", m.Op("Range", m.Scalar(f32, 0), n, m.Scalar(f32, .7)))
			},
			func(n float32) float64 { return math.Ceil(float64(n) / float64(float32(.7))) }, 5000,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := onnxtest.New(20)
			n := m.Op("Cast", m.Op("Shape", m.Input("x", f32, "n")), attrs{"to": f32})
			m.Output("y", m.Op("ConstantOfShape", m.Op("Reshape", m.Op("Cast", test.build(m, n), attrs{"to": i64}), m.Ints(1))))
			g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 1, test.most}}})
			size := g.Outputs[0].Node.Shape[0].Compile(lists.Each(g.Dims, func(d graph.Dim) sym.Expr { return d.Var }), nil)
			if len(g.Dims) != 1 {
				t.Fatalf("the size is no formula: %v", g.Dims)
			}
			for n := int64(1); n <= test.most; n++ {
				if got, want := size([]int64{n}), test.want(float32(n)); float64(got) != want {
					t.Fatalf("the size at %d is %d, want %v", n, got, want)
				}
			}
			expect(t, g, tensors{"x": counting(90)}, tensor.New(f32, int64(test.want(90))))
		})
	}
}

func TestASizeThatFloatsMakeIrregularIsReadBack(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f32, "h", "w")
	sides := m.Op("Cast", m.Op("Shape", x), attrs{"to": f32})
	scale := m.Op("Div", m.Scalar(f32, 1), m.Op("Gather", sides, m.Ints(0)))
	sizes := m.Op("Add", m.Op("Cast", m.Op("Mul", sides, scale), attrs{"to": i64}), m.Ints(1))
	m.Output("y", m.Op("Resize", x, "", "", sizes))
	g := mustImport(t, m.Save(t), Options{})
	expect(t, g, tensors{"x": tensor.New(f32, 40, 80)}, tensor.New(f32, 2, 3))
	expect(t, g, tensors{"x": tensor.New(f32, 41, 82)}, tensor.New(f32, 1, 2)) // 41 · (1/41) is below 1
}
