package pt2_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/weights"
)

type tensors = map[string]*tensor.Tensor

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOperatorsMatchPyTorch(t *testing.T) { checkFolder(t, written(t, "operators.py")) }

// written returns a folder that a script has filled. Without PyTorch the test is skipped, except in CI.
func written(t *testing.T, script string) string {
	python := cmp.Or(os.Getenv("AOTPACK_TEST_PYTHON"), "python3")
	if testing.Short() {
		t.Skip("runs PyTorch")
	} else if exec.CommandContext(t.Context(), python, "-c", "import importlib.util as u; assert u.find_spec('torch')").Run() != nil && os.Getenv("CI") == "" {
		t.Skip("needs PyTorch; see examples/requirements.txt")
	}
	dir := t.TempDir()
	if said, err := exec.CommandContext(t.Context(), python, "-B", filepath.Join("testdata", script), dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	return dir
}

// checkFolder evaluates each program that testdata/cases.py has saved there.
func checkFolder(t *testing.T, dir string) {
	paths := must(filepath.Glob(filepath.Join(dir, "*.pt2")))
	if len(paths) == 0 {
		t.Fatalf("%s has no programs", dir)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { checkRuns(t, path) })
	}
}

// runsOf returns PyTorch's tensors for a program, keyed like "0.input_1".
func runsOf(path string) tensors {
	stem, _, _ := strings.Cut(filepath.Base(path), ".")
	return must(weights.ReadSafetensors(must(os.ReadFile(filepath.Join(filepath.Dir(path), stem+".safetensors")))))
}

func checkRuns(t *testing.T, path string) {
	file, err := onnx.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	g, err := file.Import(onnx.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Release()
	if err := g.Check(); err != nil {
		t.Fatal(err)
	}
	checkOutputNames(t, path, g)
	runs, inputs := runsOf(path), tensors{}
	for run := 0; run == 0 || runs[fmt.Sprint(run, ".input_0")] != nil; run++ {
		for _, port := range g.Inputs {
			if given := runs[fmt.Sprintf("%d.input_%d", run, port.Position)]; given != nil {
				inputs[port.Name] = given
			} else if run == 0 { // a state, or the seed
				inputs[port.Name] = tensor.New(port.Node.DType, sym.EvalAll(port.Node.Shape, nil)...)
			}
		}
		outputs, err := evaluate(t, g, inputs)
		if err != nil {
			t.Fatal(err)
		}
		for k := 0; runs[fmt.Sprintf("%d.output_%d", run, k)] != nil; k++ {
			want, name := runs[fmt.Sprintf("%d.output_%d", run, k)], g.Outputs[k].Name
			if d, err := tensor.Compare(outputs[name], want, 2e-5); err != nil || !d.OK {
				t.Errorf("run %d, output %d (%s): %v, %v", run, k, name, d, err)
			}
		}
		for input, output := range file.State() {
			inputs[input] = outputs[output]
		}
	}
}

var userOutput = regexp.MustCompile(`"user_output": {"arg": {"as_tensor": {"name": "(\w+)"`)

// checkOutputNames wants those of the program's signature, whatever was written in place.
func checkOutputNames(t *testing.T, path string, g *graph.Graph) {
	for _, match := range userOutput.FindAllStringSubmatch(entriesOf(path)[program], -1) {
		isCalled := func(port graph.Port) bool { return port.Name == match[1] }
		if !slices.ContainsFunc(g.Outputs, isCalled) {
			t.Errorf("no output is called %s", match[1])
		}
	}
}

func evaluate(t *testing.T, g *graph.Graph, inputs tensors) (tensors, error) {
	dims := sym.Env{}
	for _, dim := range g.Dims {
		dims[dim.Var] = (inputs[g.Inputs[dim.Input].Name].Shape[dim.Axis] - dim.Offset) / dim.Scale
	}
	return eval.Run(t.Context(), g, dims, inputs)
}
