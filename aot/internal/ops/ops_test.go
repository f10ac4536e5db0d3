package ops

import (
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// The operators' meanings are tested through files, in package onnx.

func TestOperatorsNeedNoFile(t *testing.T) {
	var baked []*graph.Node
	b := NewBuilder(new(graph.Graph), func(n *graph.Node) { baked = append(baked, n) })
	n := sym.Dim("n", sym.Range{Min: 1, Typical: 4, Max: 8})
	x := b.Node(graph.Input{}, tensor.Float32, graph.Shape{n, sym.Const(6)})
	apply := func(operator string, attributes map[string]any, inputs ...*graph.Node) *graph.Node {
		return b.Apply(Call{Operator: operator, Opset: NewestOpset, Inputs: inputs, Attributes: attributes})[0]
	}
	rows := apply("Shape", map[string]any{"end": int64(1)}, x)
	rest := b.Constant("rest", must(tensor.Of([]int64{2, -1}, 2)))
	y := apply("Reshape", nil, x, apply("Concat", map[string]any{"axis": int64(0)}, rows, rest))
	if want := (graph.Shape{n, sym.Const(2), sym.Const(3)}); !slices.Equal(y.Shape, want) {
		t.Errorf("got the shape %v, want %v", y.Shape, want)
	}
	if !slices.ContainsFunc(baked, func(n *graph.Node) bool { return graph.Is[graph.Constant](n) && n.Op.(graph.Constant).Name == "rest" }) {
		t.Error("the constant that decided the shape was not reported")
	}

	for want, fail := range map[string]func(){
		"the operator Frobnicate is not supported": func() { apply("Frobnicate", nil, x) },
		"must be of kind INT, not FLOAT":           func() { apply("Softmax", map[string]any{"axis": 1.0}, x) },
		"input 0 has shape":                        func() { apply("DepthToSpace", nil, x) },
	} {
		if err := graph.Catch(fail); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
