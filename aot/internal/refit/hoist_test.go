package refit

import (
	"maps"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// twoSides has a weight of the same name in each side of an If, one of them inside a loop.
func twoSides(t *testing.T, first, second uint64) string {
	m := onnxtest.New(20)
	x := m.Input("x", tensor.Float32, 2, 4)
	m.Output("y", m.If(m.Input("which", tensor.Bool), func(b *onnxtest.Model) string { return b.Op("Add", x, b.Weight("bias", biasOf(first))) }, func(b *onnxtest.Model) string {
		bias := b.Weight("bias", biasOf(second))
		return b.Loop(b.Scalar(tensor.Int64, 3), "", []string{x}, 0, func(b *onnxtest.Model, _ string, in []string) (string, []string) {
			return "", []string{b.Op("Mul", in[0], bias)}
		})[0]
	}))
	return m.Save(t)
}

func TestWeightsInsideBranchesAreReplaced(t *testing.T) {
	outline, weights := new(Outline), map[string]bool{}
	g, err := onnx.Import(twoSides(t, 1, 2), onnx.Options{Outline: outline})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Release()
	tuned := map[string]*tensor.Tensor{}
	for _, n := range g.Nodes() {
		if constant, ok := n.Op.(graph.Constant); ok && outline.Replaceable(constant) {
			weights[constant.Name], tuned[constant.Name] = true, biasOf(map[bool]uint64{true: 10, false: 20}[equalTensors(constant.Data, biasOf(1))])
		}
	}
	encoded, err := outline.Encode(weights)
	if err != nil {
		t.Fatal(err)
	}
	got, err := match(t, encoded, twoSides(t, 10, 20), nil)
	if len(got) != 2 || !maps.EqualFunc(got, tuned, equalTensors) {
		t.Errorf("got the weights %q and the error %v", slices.Sorted(maps.Keys(got)), err)
	}
}
