package aot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// A kernelProject is a copy of testdata/kernels, built for the GPU if there is one.
type kernelProject struct {
	*testing.T
	Options
	dir, device string
	log         strings.Builder
}

func newKernelProject(t *testing.T, config, arch string) *kernelProject {
	p := &kernelProject{T: t, dir: t.TempDir()}
	p.must(os.CopyFS(p.dir, os.DirFS("testdata/kernels")))
	p.Model, p.Output, p.Name = filepath.Join(p.dir, config), filepath.Join(p.dir, "package"), "demo"
	p.device, arch = plantest.Target(arch)
	p.Archs, p.Log = []string{arch}, &p.log
	return p
}

func (p *kernelProject) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatalf("%v\n%s", err, &p.log)
	}
}

func (p *kernelProject) build() *plan.Manifest {
	p.Helper()
	p.log.Reset()
	p.must(Build(p.T.Context(), p.Options))
	m, err := plan.Decode(p.read(filepath.Join(p.Output, plan.ManifestName)))
	p.must(err)
	return m
}

func (p *kernelProject) read(path string) []byte {
	data, err := os.ReadFile(path)
	p.must(err)
	return data
}

func (p *kernelProject) edit(name, old, replacement string) {
	path := filepath.Join(p.dir, name)
	p.must(os.WriteFile(path, []byte(strings.Replace(string(p.read(path)), old, replacement, 1)), 0o666))
}

func (p *kernelProject) load() *runtime.Model {
	pkg, err := runtime.Open(p.Output)
	p.must(err)
	plantest.CloseAtEnd(p.T, pkg)
	model, err := pkg.Load(p.T.Context(), p.device)
	p.must(err)
	plantest.CloseAtEnd(p.T, model)
	return model
}

// expect runs the package twice in one session, so that anything a run leaves behind shows.
func (p *kernelProject) expect(inputs, want map[string][]float32) {
	p.Helper()
	session, err := p.load().NewSession()
	p.must(err)
	tensors := map[string]*tensor.Tensor{}
	for name, values := range inputs {
		tensors[name], err = tensor.Of(values, int64(len(values)))
		p.must(err)
	}
	for run := range 2 {
		outputs, err := session.Run(p.T.Context(), tensors)
		p.must(err)
		for name := range want {
			if got, _ := tensor.Values[float32](outputs[name]); !slices.Equal(got, want[name]) {
				p.Errorf("run %d: %s is %v; want %v", run, name, got, want[name])
			}
		}
	}
}

func (p *kernelProject) wantLog(parts ...string) {
	p.Helper()
	for _, part := range parts {
		if !strings.Contains(p.log.String(), part) {
			p.Errorf("the log lacks %q:\n%s", part, &p.log)
		}
	}
}

func (p *kernelProject) hashOf(image *plan.Image) string {
	return fmt.Sprintf("%x", sha256.Sum256(p.read(filepath.Join(p.Output, image.Path))))
}

func TestMutationSparesWhatIsStillNeeded(t *testing.T) {
	p := newKernelProject(t, "program.toml", "sm_80")
	p.Dims = map[string]Dim{"n": {Min: 0, Typical: 8, Max: 1000}}
	m := p.build()
	p.expect(map[string][]float32{"x": {1, 2, 3}, "y": {10, 20, 30}}, map[string][]float32{
		"once": {11, 22, 33}, "back": {1, 2, 3}, "again": {12, 24, 36}, "total": {186},
	})
	p.expect(map[string][]float32{"x": {}, "y": {}}, map[string][]float32{"total": {0}})
	// Six calls, and at most a launch for each of four copies and a zeroing: one call is in place.
	if launches := m.Main().Variants[0].Launches(); len(launches) > 11 {
		t.Errorf("%d launches; an intermediate with no other use must not be copied", len(launches))
	}
	if _, _, err := Reference(t.Context(), p.Output, nil); !errors.Is(err, ErrNoReference) || len(m.Samples) > 0 {
		t.Errorf("a kernel with no definition got a reference: %v, %v", err, m.Samples)
	}
}

// The kernel changes a weight, and takes a tensor that is transposed and, elsewhere, narrowed.
func TestOverriddenOperatorIsValidatedAgainstTheStandardOne(t *testing.T) {
	if testing.Short() {
		t.Skip("builds two models")
	}
	model := onnxtest.New(20)
	product := model.Op("MatMul", model.Input("x", tensor.Float32, 8, 16), model.Weight("w", onnxtest.Random(1, tensor.Float32, 16, 8)))
	sum := model.Op("Add", model.Weight("b", onnxtest.Random(2, tensor.Float32, 8, 8)), model.Op("Transpose", product))
	model.Output("y", model.Op("MatMul", sum, product))

	p := newKernelProject(t, "program.toml", "sm_80")
	p.Kernels, p.Model, p.Precision = p.Model, model.Save(t), "fp16"
	for _, sign := range []string{"1.0", "-1.0"} {
		p.edit("program.toml", "sign = 1.0", "sign = "+sign)
		p.build()
		loaded := p.load()
		for range 2 {
			report, err := loaded.Validate(t.Context())
			if p.must(err); report.OK() != (sign == "1.0") {
				t.Errorf("with the sign %s: %v", sign, report)
			}
		}
	}
}

func TestCompiledKernelsRunOnTheGPU(t *testing.T) {
	p := newKernelProject(t, "program.toml", "sm_90a")
	p.Dims = map[string]Dim{"n": {Min: 1, Max: 1000}}
	text, err := DescribeKernel(t.Context(), p.Options, KernelQuery{Name: "sum"})
	p.must(err)
	p.must(os.WriteFile(filepath.Join(p.dir, "sum.ptx"), []byte(text[strings.Index(text, ".version"):]), 0o666))
	p.build()
	p.must(os.Rename(filepath.Join(p.Output, "kernels", p.Archs[0], "demo_user_add.cubin"), filepath.Join(p.dir, "add.cubin")))

	p.edit("program.toml", `source = "kernels.cu"`, "source = 'add.cubin'\nentry = 'demo_user_add'")
	p.edit("program.toml", `source = "kernels.cu"`, "source = 'sum.ptx'\nentry = 'demo_user_sum'")
	p.Output = filepath.Join(p.dir, "second")
	if p.build(); p.device == "sim" {
		t.Skip("the package was built, but only a GPU runs cubins and PTX")
	}
	p.expect(map[string][]float32{"x": {1, 2, 3}, "y": {10, 20, 30}}, map[string][]float32{"back": {1, 2, 3}, "total": {186}})
}
