package onnx

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

func withFunctions() *model {
	m := onnxtest.New(20)
	inner, outer := m.Branch(), m.Branch()
	inner.Output("out", inner.Op("Clip", inner.Op("LeakyRelu", "in", attrs{"alpha": onnxtest.Ref("slope")}), "floor"))
	m.Function("local::Inner", []string{"in", "floor"}, attrs{"slope": .5}, inner)
	outer.Output("out", outer.Op("local::Inner", outer.Op("local::Inner", "in"), attrs{"slope": onnxtest.Ref("second")}))
	m.Function("local::Outer", []string{"in"}, nil, outer)
	m.Output("y", m.Op("local::Outer", m.Input("x", f32, 2), attrs{"second": .25}))
	return m
}

func TestFunctions(t *testing.T) {
	g := mustImport(t, withFunctions().Save(t), Options{})
	expect(t, g, tensors{"x": row(-8, 8)}, row(-1, 8))
	if want := (graph.Source{Name: "Outer_5/Inner_4/LeakyRelu_1", OpType: "LeakyRelu"}); !slices.Contains(g.Sources, want) {
		t.Errorf("%v is not among %v", want, g.Sources)
	}
}

func withBranches() *model {
	m := onnxtest.New(20)
	x := m.Input("x", f32, "n")
	then, otherwise := m.Branch(), m.Branch()
	then.Output("a", then.Op("Mul", x, then.Scalar(f32, 2)))
	otherwise.Output("b", otherwise.Op("ImageDecoder", x))
	m.Output("y", m.Op("If", m.Op("Greater", m.Op("Size", x), m.Scalar(i64, 1)), attrs{"then_branch": then, "else_branch": otherwise}))
	return m
}

func TestIf(t *testing.T) {
	path := withBranches().Save(t)
	expect(t, mustImport(t, path, Options{Dims: ranges{"n": {2, 2, 8}}}), tensors{"x": row(1, 2)}, row(2, 4))
	_, err := Import(path, Options{Dims: ranges{"n": {1, 1, 1}}})
	expectError(t, err, "ImageDecoder")
	_, err = Import(path, Options{Dims: ranges{"n": {1, 2, 8}}})
	expectError(t, err, "ImageDecoder")
}

func TestAssert(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", f32, 2)
	m.Ops(0, "ai.aotpack::Assert", m.Op("Greater", x, m.Scalar(f32, 0)), attrs{"message": "x must be positive"})
	m.Output("y", m.Op("ai.aotpack::Assert", m.Op("Less", x, m.Scalar(f32, 9)), x))
	g := mustImport(t, m.Save(t), Options{})
	expect(t, g, tensors{"x": row(1, 2)}, row(1, 2))
	_, err := run(t, g, tensors{"x": row(1, -2)})
	expectError(t, err, `Assert node "Assert_3": x must be positive`)
	_, err = run(t, g, tensors{"x": row(1, 10)})
	expectError(t, err, `Assert node "Assert_6"`)
}

func TestOneMessageListsEveryUnsupportedOperator(t *testing.T) {
	m := onnxtest.New(20)
	body := m.Branch()
	body.Output("out", body.Op("acme::Frobnicate", "in"))
	m.Function("local::F", []string{"in"}, nil, body)
	x := m.Op("local::F", m.Op("local::F", m.Input("x", f32, "no range")))
	for _, name := range []string{"ImageDecoder", "StringConcat"} {
		x = m.Op(name, x)
	}
	m.Output("y", x)
	_, err := Import(m.Save(t), Options{})
	expectError(t, err, `acme::Frobnicate (2 nodes, such as "Frobnicate_1")`, `ImageDecoder (1 node, "ImageDecoder_4"): decoding images`,
		"strings are", "user-defined kernel")
}

func TestCustomOperatorOutranksTheTable(t *testing.T) {
	m := onnxtest.New(20)
	m.Output("y", m.Op("Relu", m.Input("x", f32, 1), attrs{"shift": 2.0}))
	shift := func(b *graph.Builder, in []*graph.Node, attributes map[string]any) []*graph.Node {
		return []*graph.Node{b.Map(graph.Add, in[0], b.Number(f32, attributes["shift"].(float64)))}
	}
	expect(t, mustImport(t, m.Save(t), Options{Custom: map[string]Custom{"Relu": shift}}), tensors{"x": row(-5)}, row(-3))
}

func TestNodesOutOfOrderAndUnusedDomains(t *testing.T) {
	m := onnxtest.New(20)
	m.Output("y", m.Op("Neg", m.Op("Abs", m.Input("x", f32))))
	slices.Reverse(m.Proto.Graph.Node)
	m.Proto.OpsetImport = append(m.Proto.OpsetImport, &onnxpb.Opset{Domain: new("ai.onnx.ml"), Version: new(int64(999))})
	expect(t, mustImport(t, m.Save(t), Options{}), tensors{"x": floats(nil, 3)}, floats(nil, -3))
}

func TestEachUseOfAWeightHasItsOwnNode(t *testing.T) {
	m := onnxtest.New(20)
	w := m.Weight("w", row(1, 2))
	alias := m.Op("Identity", w)
	m.Output("y", m.Op("Add", m.Op("Mul", m.Op("Add", m.Input("x", f32, 2), w), alias), m.Op("Exp", alias)))
	if g := mustImport(t, m.Save(t), Options{}); count[graph.Constant](g) != 3 || count[graph.Map](g) != 4 {
		t.Errorf("want 3 constants and nothing folded, got\n%v", g)
	}
}

func TestOnlyProvedGathersBecomeViews(t *testing.T) {
	for _, test := range []struct {
		positions *tensor.Tensor
		gathers   int
	}{{list(0, 1, 2), 0}, {list(0, 2, 1), 1}, {list(1, 2, 3), 1}} {
		m := onnxtest.New(20)
		x := m.Input("x", f32, "n")
		positions := m.Op("Slice", m.Weight("positions", test.positions), m.Ints(0), m.Op("Shape", x))
		m.Output("y", m.Op("Gather", m.Weight("table", counting(3)), positions))
		g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 1, 3}}})
		if count[graph.Gather](g) != test.gathers {
			t.Errorf("want %d gathers, got\n%v", test.gathers, g)
		}
		expect(t, g, tensors{"x": counting(2)}, row(test.positions.Float(0), test.positions.Float(1)))
	}
}

// doubling defines functions that each call the next twice.
func doubling(m *model, levels int) {
	for level := range levels {
		body, next := m.Branch(), fmt.Sprint("local::F", level+1)
		if level == levels-1 {
			next = "Neg"
		}
		body.Output("out", body.Op(next, body.Op(next, "in")))
		m.Function(fmt.Sprint("local::F", level), []string{"in"}, nil, body)
	}
	m.Output("y", m.Op("local::F0", "x"))
}

func TestFaultyGraphs(t *testing.T) {
	for want, damage := range map[string]func(m *model){
		"no outputs":                  func(*model) {},
		`"z" is read but never`:       func(m *model) { m.Output("y", "z") },
		"depends on itself":           func(m *model) { m.Output("y", m.Op("Neg", "y")) },
		`"x" is defined twice`:        func(m *model) { m.Output("x", m.Op("Neg", "x")) },
		"limit of 200000 nodes":       func(m *model) { doubling(m, 30) },
		"deeper than the limit of 32": func(m *model) { doubling(m, 40) },
		`"\xff" is not UTF-8`:         func(m *model) { m.Output("\xff", "x") },
		"rank is unknown":             func(m *model) { m.Proto.Graph.Input[0].Type.TensorType.Shape = nil },
		"sequences are not":           func(m *model) { m.Proto.Graph.Input[0].Type = &onnxpb.Type{SequenceType: &onnxpb.Opaque{}} },
		`initializer "w": float32[2] needs 8 bytes`: func(m *model) {
			m.Output("y", m.Weight("w", &tensor.Tensor{DType: f32, Shape: shape(2), Data: []byte{1}}))
		},
		"declared as int64 but is computed as float32": func(m *model) {
			m.Output("y", "x")
			m.Proto.Graph.Output[0].Type = &onnxpb.Type{TensorType: &onnxpb.TensorType{ElemType: new(int32(i64))}}
		},
		"limit of 2^24 elements": func(m *model) {
			huge := m.Op("ConstantOfShape", m.Ints(1<<40), attrs{"value": list(1)})
			m.Output("y", m.Op("Reshape", "x", m.Op("ReduceMax", huge)))
		},
	} {
		m := onnxtest.New(20)
		m.Input("x", f32, 1)
		damage(m)
		_, err := Import(m.Save(t), Options{})
		expectError(t, err, want)
	}
}
