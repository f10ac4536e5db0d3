package aot

import (
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/compile"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

func compileWithoutRanges(t *testing.T, m *onnxtest.Model) (*plan.Manifest, map[string][]byte, *graph.Graph) {
	t.Helper()
	var open []onnx.OpenDim
	source, _, err := importModel(Options{Model: m.Save(t)}, onnx.Options{Chosen: &open})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(source.Release)
	settings := compile.Settings{Name: "open", Archs: embed.DefaultArchs()[:2]}
	settings.Policy.MayLimit = Options{}.mayLimit(source, open)
	g, err := optimize(source, settings.Policy)
	if err != nil {
		t.Fatal(err)
	}
	manifest, files, err := compile.Compile(t.Context(), g, settings)
	if err != nil {
		t.Fatal(err)
	}
	return manifest, files, source
}

func TestOpenDimensionsKeepNarrowIndices(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", tensor.Float32, "batch", 3, "height", "width")
	m.Output("y", m.Op("Relu", m.Op("Conv", x, m.Weight("w", tensor.New(tensor.Float32, 16, 3, 3, 3)), onnxtest.Attrs{"pads": []int{1, 1, 1, 1}})))

	manifest, files, _ := compileWithoutRanges(t, m)
	if slices.ContainsFunc(manifest.Kernels, func(k *plan.Kernel) bool { return !strings.Contains(string(files[k.SourcePath]), " int dim_") }) {
		t.Error("a kernel has 64-bit indices")
	}
	for _, dims := range [][]int64{{1000, 224, 224}, {4, 4000, 4000}} {
		if err := manifest.Main().CheckDims(dims); err != nil {
			t.Error(err)
		}
	}
	if err := manifest.Main().CheckDims([]int64{8, 4096, 4096}); err == nil || !strings.Contains(err.Error(), "2^31 elements") {
		t.Errorf("an output of 2^31 elements gave %v", err)
	}
}

func TestASampleSuitsTheSideThatItTakes(t *testing.T) {
	m := onnxtest.New(20)
	x := m.Input("x", tensor.Float32, 1, 1, "n")
	pooled := func(operator string) func(*onnxtest.Model) string {
		return func(b *onnxtest.Model) string {
			return b.Op("ReduceSum", b.Op(operator, x, onnxtest.Attrs{"kernel_shape": []int{100}}))
		}
	}
	m.Output("y", m.If(m.Input("wants_max", tensor.Bool), pooled("MaxPool"), pooled("AveragePool")))
	manifest, _, source := compileWithoutRanges(t, m)
	if samples, err := generateSamples(t.Context(), manifest, source); err != nil || samples[0].inputs["x"].Len() < 100 {
		t.Errorf("got %v, %v", samples, err)
	}
}
