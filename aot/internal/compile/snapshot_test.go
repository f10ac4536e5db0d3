package compile_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/aotpack/aotpack/aot/internal/compile"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/passes"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

var update = flag.Bool("update", false, "rewrite the snapshots in testdata")

// snapshotModels have between them every kind of kernel.
var snapshotModels = map[string]func(m *model){
	"llama":  func(m *model) { llama(m, 1) },
	"resnet": func(m *model) { resNet(m, 1) },
	"pointwise": func(m *model) {
		m.Output("tail", m.Op("Tanh", m.Input("x", f32, m.dim("length", 1, 1<<23, 1<<24))))
		m.Output("coarsened", m.outerSum(m.every(m.Input("rows", f32, 8192), 2), m.every(m.Input("columns", f32, 16384), 4)))
	},
	"transpositions": func(m *model) {
		m.Output("floats", m.transpose(m.Input("x", f32, 2000, 1000), 1, 0))
		m.Output("halves", m.Op("Add", m.transpose(m.Input("h", f16, 2048, 4096), 1, 0), m.weight(f16, 2048)))
	},
	"combo": func(m *model) {
		m.Output("gathered", m.Op("Gather", m.weight(f32, 10, 8), m.Input("ids", tensor.Int64, 5)))
		m.Output("summed", m.Op("ReduceSum", m.Input("x", f32, 100, 64), m.Ints(0)))
		m.Output("scattered", m.Op("ScatterND", m.Input("base", f32, 16, 4), m.Input("at", tensor.Int64, 3, 1), m.Input("updates", f32, 3, 4), attrs{"reduction": "add"}))
	},
	"reductions": func(m *model) {
		m.Output("held", m.Op("Softmax", m.Input("x", f16, 1024, 16384)))
		m.Output("online", m.Op("Softmax", m.Input("y", f16, 1024, 50000)))
	},
	"depthwise": func(m *model) {
		m.Output("y", m.depthwise(m.Input("x", f16, 2, 9, 2, 16), f16, []int64{16, 1, 3, 3}, attrs{"group": 16, "pads": []int{1, 1, 1, 1}}))
	},
	"rows": func(m *model) {
		x, last := m.Input("x", f32, m.dim("rows", 1, 8, 64), 1000), m.Scalar(tensor.Int64, 1)
		m.Output("long_sums", m.Op("CumSum", x, last))
		m.Output("short_sums", m.Op("CumSum", m.Input("short", f32, "rows", 4), last))
		m.Output("few", m.Ops(2, "TopK", x, m.Ints(4))[1])
		m.Output("many", m.Ops(2, "TopK", x, m.Ints(100))[1])
	},
	"shape_ranges": func(m *model) {
		m.Output("y", m.linear(m.Input("x", f16, m.dim("rows", 300, 8192, 8192), 512), f16, 512, 2048))
	},
	"masked_attention": func(m *model) {
		input := func(name string) string { return m.Input(name, f16, 4, 16, 1024, headSize) }
		m.Output("y", m.attend(input("q"), input("k"), input("v"), m.maskOf(m.Input("seen", tensor.Bool, 1024), math.Inf(-1)), true))
	},
	"wide_indices": func(m *model) {
		m.Output("y", m.Op("Softmax", m.Op("MatMul", m.Input("x", f32, m.dim("rows", 1, 64, 1<<24), 16), m.weight(f32, 16, 256))))
	},
	"fast_math": func(m *model) {
		m.options.FastMath = true
		m.Output("y", m.Op("Softmax", m.Op("Gelu", m.Input("x", f32, 64, 64))))
	},
	"float8": func(m *model) {
		narrow := m.Op("Cast", m.Input("x", f32, 1024), attrs{"to": int(tensor.Float8E4M3)})
		m.Output("y", m.Op("Cast", narrow, attrs{"to": int(f32)}))
	},
}

func TestSnapshots(t *testing.T) {
	for name, build := range snapshotModels {
		t.Run(name, func(t *testing.T) {
			m := newModel(t)
			build(m)
			m.wantSnapshot(name, m.imported(), policy.Policy{FastMath: m.options.FastMath})
		})
	}
	t.Run("encoder", func(t *testing.T) {
		m := newModel(t)
		dims := map[string]onnx.Dim{"batch": {Min: 1, Typical: 4, Max: 8}, "seq": {Min: 1, Typical: 64, Max: 128}}
		g, err := onnx.Import("../../../examples/encoder/encoder.onnx", onnx.Options{Dims: dims})
		m.must(err)
		defer g.Release()
		m.wantSnapshot("encoder", g, policy.Policy{Precision: "fp16"})
	})
}

// wantSnapshot compares g's plan and kernels with those in testdata.
func (m *model) wantSnapshot(name string, g *graph.Graph, p policy.Policy) {
	archs, err := embed.ParseArchs("sm_75,sm_80,sm_90a")
	m.must(err)
	m.must(passes.Run(g, p))
	manifest, files, err := compile.Compile(m.t.Context(), g, compile.Settings{Name: name, Archs: archs, Policy: p})
	m.must(err)
	var got strings.Builder
	got.WriteString(manifest.Text())
	for _, k := range manifest.Kernels {
		fmt.Fprintf(&got, "\n-- %s --\n%s", k.SourcePath, files[k.SourcePath])
	}
	path := filepath.Join("testdata", "snapshots", name+".txt")
	if *update {
		m.must(os.WriteFile(path, []byte(got.String()), 0o666))
	}
	want, err := os.ReadFile(path)
	m.must(err)
	if changes := diff.Diff(path, want, "now", []byte(got.String())); changes != nil {
		m.t.Errorf("if this change is meant, run the test with -update:\n%s", changes)
	}
}
