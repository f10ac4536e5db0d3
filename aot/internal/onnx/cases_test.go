package onnx

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// caseFolders returns the test cases two levels below the folder that AOTPACK_CASES names, if it is
// set. Each is a model.onnx with ONNX's usual test data.
func caseFolders() []string {
	root := os.Getenv("AOTPACK_CASES")
	if root == "" {
		return nil
	}
	models, _ := filepath.Glob(filepath.Join(root, "*", "*", "model.onnx"))
	return lists.Each(models, filepath.Dir)
}

// ambiguous are the cases that are refused on purpose, as docs/operators.md says.
var ambiguous = map[string]bool{
	"resize_downsample_scales_cubic_align_corners":  true,
	"resize_downsample_scales_linear_align_corners": true,
}

func TestPublicCases(t *testing.T) {
	folders := caseFolders()
	t.Logf("%d cases found", len(folders))
	for _, dir := range folders {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			g, err := Import(filepath.Join(dir, "model.onnx"), caseOptions(t, dir))
			if ambiguous[filepath.Base(dir)] && err != nil && strings.Contains(err.Error(), "give sizes instead") {
				return
			}
			if refused(t, dir, err) {
				return
			}
			defer g.Release()
			checkGraph(t, g)
			sets, _ := filepath.Glob(filepath.Join(dir, "test_data_set_*"))
			for _, set := range sets {
				checkDataSet(t, g, set)
			}
		})
	}
}

// refused reports whether dir asks for an error, and fails the test unless err is as asked.
func refused(t *testing.T, dir string, err error) bool {
	text, missing := os.ReadFile(filepath.Join(dir, "refuses"))
	switch want := strings.TrimSpace(string(text)); {
	case missing != nil && err != nil:
		t.Fatal(err)
	case missing == nil && (err == nil || !strings.Contains(err.Error(), want)):
		t.Fatalf("got %v, want an error with %q", err, want)
	}
	return missing == nil
}

func caseOptions(t *testing.T, dir string) Options {
	options := Options{Dims: map[string]Dim{}, Consts: map[string]*tensor.Tensor{}}
	text, _ := os.ReadFile(filepath.Join(dir, "flags"))
	for words := strings.Fields(string(text)); len(words) > 0; words = words[2:] {
		switch name, value, _ := strings.Cut(words[1], "="); words[0] {
		case "--const":
			options.Consts[name] = readTensor(t, filepath.Join(dir, value))
		case "--dim":
			sizes := lists.Each(strings.Split(value, ":"), func(s string) int64 { return must(strconv.ParseInt(s, 10, 64)) })
			options.Dims[name] = Dim{sizes[0], sizes[len(sizes)/2], sizes[len(sizes)-1]}
		}
	}
	return options
}

func readTensor(t *testing.T, path string) *tensor.Tensor {
	_, value, err := ReadTensorFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

var tolerances = map[tensor.DType]float64{tensor.Float64: 1e-6, tensor.Float32: 1e-4, tensor.Float16: 1e-2, tensor.BFloat16: 5e-2}

func checkDataSet(t *testing.T, g *graph.Graph, set string) {
	inputs := map[string]*tensor.Tensor{}
	for _, port := range g.Inputs {
		inputs[port.Name] = readTensor(t, filepath.Join(set, fmt.Sprintf("input_%d.pb", port.Position)))
	}
	outputs, err := run(t, g, inputs)
	if refused(t, set, err) {
		return
	}
	for _, port := range g.Outputs {
		want := readTensor(t, filepath.Join(set, fmt.Sprintf("output_%d.pb", port.Position)))
		if d, err := tensor.Compare(outputs[port.Name], want, tolerances[want.DType]); err != nil || !d.OK {
			t.Errorf("%s, output %q: %v, %v", filepath.Base(set), port.Name, d, err)
		}
	}
}

// run reads the dimensions from the inputs, as an executor does, and evaluates g.
func run(t *testing.T, g *graph.Graph, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	env := sym.Env{}
	for _, dim := range g.Dims {
		env[dim.Var] = (inputs[g.Inputs[dim.Input].Name].Shape[dim.Axis] - dim.Offset) / dim.Scale
		if r := dim.Var.Range(); env[dim.Var] < r.Min || env[dim.Var] > r.Max {
			return nil, fmt.Errorf("%v is out of range", dim.Var)
		}
	}
	for _, port := range g.Inputs {
		for axis, size := range inputs[port.Name].Shape {
			if want := port.Node.Shape[axis]; want.Eval(env) != size {
				return nil, fmt.Errorf("axis %d of %q must be %v", axis, port.Name, want)
			}
		}
	}
	return eval.Run(t.Context(), g, env, inputs)
}

// checkGraph checks what the compiler relies on.
func checkGraph(t *testing.T, g *graph.Graph) {
	if err := g.Check(); err != nil {
		t.Fatal(err)
	}
	for _, n := range g.Nodes() {
		if len(n.Origins) == 0 && !graph.Is[graph.Input](n) {
			t.Fatalf("a %T has no origin in\n%v", n.Op, g)
		}
	}
}
