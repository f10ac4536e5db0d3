package locate_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/internal/cuda/include"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/nvrtc/nvrtctest"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

const (
	f16 = tensor.Float16
	f32 = tensor.Float32
)

type (
	attrs   = onnxtest.Attrs
	tensors = map[string]*tensor.Tensor
)

// A subject is a package, built for the GPU if there is one.
type subject struct {
	t        *testing.T
	options  aot.LocateOptions
	manifest *plan.Manifest
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T, o aot.Options) subject {
	t.Helper()
	if testing.Short() {
		t.Skip("compiles kernels")
	}
	t.Parallel()
	device, arch := plantest.Target("sm_90a")
	o.Output, o.Archs, o.NoSamples = filepath.Join(t.TempDir(), "package"), []string{arch}, true
	must(t, aot.Build(t.Context(), o))
	m, err := plan.Read(os.DirFS(o.Output))
	must(t, err)
	return subject{t, aot.LocateOptions{Package: o.Output, Device: device}, m}
}

// kernelOf returns the kernel that ends an ONNX node.
func (s subject) kernelOf(node string) *plan.Kernel {
	s.t.Helper()
	for _, launch := range slices.Backward(s.manifest.Main().Variants[len(s.manifest.Main().Variants)-1].Launches()) {
		if slices.Contains(s.manifest.NodeNames(launch), node) {
			return s.manifest.Kernels[launch.Kernel]
		}
	}
	s.t.Fatalf("no launch computes %s", node)
	return nil
}

// kernelWith returns the first kernel whose source has the text.
func (s subject) kernelWith(text string) *plan.Kernel {
	s.t.Helper()
	return s.manifest.Kernels[slices.IndexFunc(s.manifest.Kernels, func(k *plan.Kernel) bool {
		source, err := os.ReadFile(filepath.Join(s.options.Package, k.SourcePath))
		must(s.t, err)
		return strings.Contains(string(source), text)
	})]
}

// withFault returns a copy of the package, whole as far as its hashes tell, with one kernel changed.
func (s subject) withFault(kernel *plan.Kernel, old, replacement string) subject {
	s.t.Helper()
	files := map[string][]byte{}
	for _, file := range s.manifest.Files {
		data, err := os.ReadFile(filepath.Join(s.options.Package, file.Path))
		must(s.t, err)
		files[file.Path] = data
	}
	source := string(files[kernel.SourcePath])
	if !strings.Contains(source, old) {
		s.t.Fatalf("no %q in:\n%s", old, source)
	}
	source = strings.ReplaceAll(source, old, replacement)
	image := kernel.Images[0]
	result, err := nvrtctest.Compiler(s.t).Compile(s.t.Context(), nvrtc.Job{Name: "fault.cu", Source: source, Headers: include.Closure(source), Arch: image.Architecture})
	must(s.t, err)
	files[kernel.SourcePath], files[image.Path] = []byte(source), result.Image
	s.options.Package = plantest.Write(s.t, s.manifest, files)
	return s
}

func (s subject) locate(samples ...runtime.Sample) *aot.Finding {
	s.t.Helper()
	var table strings.Builder
	s.options.Samples, s.options.Log = samples, &table
	finding, err := aot.Locate(s.t.Context(), s.options)
	s.t.Log(table.String())
	must(s.t, err)
	return finding
}

func (s subject) wantNothing(samples ...runtime.Sample) {
	s.t.Helper()
	if finding := s.locate(samples...); finding != nil {
		s.t.Errorf("found %v", finding)
	}
}

// want expects a finding that blames the kernel of an ONNX node, or none if that is empty.
func (s subject) want(sample runtime.Sample, node string, phrases ...string) {
	s.t.Helper()
	finding := s.locate(sample)
	if finding == nil {
		s.t.Fatalf("found nothing, want the kernel of %q", node)
	}
	text := finding.Summary + "\n" + strings.Join(finding.Details, "\n")
	if node == "" && finding.Kernel != "" || node != "" && (finding.Kernel != s.kernelOf(node).Name || !slices.Contains(finding.Nodes, node)) {
		s.t.Errorf("want the kernel of %q, found:\n%s", node, text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			s.t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

func given(x *tensor.Tensor) runtime.Sample { return runtime.Sample{Inputs: tensors{"x": x}} }

func filled(dtype tensor.DType, value float64, shape ...int64) *tensor.Tensor {
	t := tensor.New(dtype, shape...)
	for i := range t.Len() {
		t.SetFloat(i, value)
	}
	return t
}
