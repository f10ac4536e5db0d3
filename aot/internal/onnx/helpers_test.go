package onnx

import (
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

type (
	model   = onnxtest.Model
	attrs   = onnxtest.Attrs
	tensors = map[string]*tensor.Tensor
	ranges  = map[string]Dim
)

const (
	f32 = tensor.Float32
	i64 = tensor.Int64
)

func shape(sizes ...int64) []int64 { return sizes }

func floats(shape []int64, values ...float64) *tensor.Tensor {
	return onnxtest.Tensor(f32, shape, values...)
}

func integers(shape []int64, values ...float64) *tensor.Tensor {
	return onnxtest.Tensor(i64, shape, values...)
}

// counting returns 0, 1, 2, ... in the given shape.
func counting(sizes ...int64) *tensor.Tensor {
	t := tensor.New(f32, sizes...)
	for i := range t.Len() {
		t.SetInt(i, int64(i))
	}
	return t
}

func mustImport(t *testing.T, path string, options Options) *graph.Graph {
	t.Helper()
	g, err := Import(path, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Release)
	checkGraph(t, g)
	return g
}

// expect runs g and compares its output "y".
func expect(t *testing.T, g *graph.Graph, inputs tensors, want *tensor.Tensor) {
	t.Helper()
	outputs, err := run(t, g, inputs)
	if err != nil {
		t.Fatal(err)
	}
	got := outputs["y"]
	if d, err := tensor.Compare(got, want, tolerances[want.DType]); err != nil || !d.OK {
		t.Errorf("got %v %v, want %v %v", got, lists.Each(graph.Axes(0, got.Len()), got.Float), want, lists.Each(graph.Axes(0, want.Len()), want.Float))
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func count[T graph.Op](g *graph.Graph) (n int) {
	for _, node := range g.Nodes() {
		if graph.Is[T](node) {
			n++
		}
	}
	return n
}
