package plantest

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/cuda/include"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/nvrtc/nvrtctest"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
	"github.com/aotpack/aotpack/weights"
)

// Write compiles the kernels and returns a temporary folder with a package that lacks only the
// C++ project.
func (p *Plan) Write(t testing.TB, archs ...string) string {
	t.Helper()
	m, files := p.Compile(t, archs...)
	return Write(t, m, files)
}

// Compile returns the package's manifest, which lists no files yet, and the files by path.
// The weights' object defines the symbol NAME_weights.
func (p *Plan) Compile(t testing.TB, archs ...string) (*plan.Manifest, map[string][]byte) {
	t.Helper()
	m, files := proto.CloneOf(p.Manifest), map[string][]byte{}
	m.Architectures = archs
	for _, e := range m.Entries {
		memory := p.memory[e.Name]
		for _, v := range e.Variants {
			v.Architectures = archs
			memory.sizeWorkspaces(v)
			for _, b := range memory.buffers {
				v.Buffers = append(v.Buffers, proto.CloneOf(b))
			}
		}
	}
	p.compileKernels(t, m, files)
	p.encodeWeights(t, m, files)
	m.PlanSha256 = plan.Fingerprint(m, files)
	must(t, embed.RecordNeeds(m, files))
	for i, s := range p.samples {
		stored := &plan.Sample{
			Name: fmt.Sprint(i), Entry: uint32(s.entry),
			InputsPath: fmt.Sprintf("samples/%d/inputs.safetensors", i), OutputsPath: fmt.Sprintf("samples/%d/outputs.safetensors", i),
		}
		m.Samples = append(m.Samples, stored)
		files[stored.InputsPath], files[stored.OutputsPath] = encodeTensors(t, s.inputs), encodeTensors(t, s.outputs)
	}
	return m, files
}

func (p *Plan) compileKernels(t testing.TB, m *plan.Manifest, files map[string][]byte) {
	t.Helper()
	compiler, headers := nvrtctest.Compiler(t), include.Headers()
	m.Provenance = &plan.Provenance{NvrtcVersion: compiler.Version(), Precision: "fp32"}
	for _, k := range m.Kernels {
		source, used := p.sources[k.Name], map[string]string{}
		collectHeaders(source, headers, used)
		files[k.SourcePath] = []byte(source)
		for name, text := range used {
			files["kernels/include/"+name] = []byte(text)
		}
		for _, arch := range m.Architectures {
			result, err := compiler.Compile(t.Context(), nvrtc.Job{Name: path.Base(k.SourcePath), Source: source, Headers: used, Arch: arch})
			must(t, err)
			image := &plan.Image{
				Architecture: arch, Path: path.Join("kernels", arch, k.Name+".cubin"),
				Registers: uint32(result.Registers), StaticSharedBytes: uint32(result.SharedBytes), SpillBytes: uint32(result.SpillBytes),
			}
			if strings.HasPrefix(arch, "compute_") {
				image.Path = path.Join("kernels", arch, k.Name+".ptx")
			}
			k.Images, files[image.Path] = append(k.Images, image), result.Image
		}
	}
}

// collectHeaders adds to used what the source includes, so that a change to another header does
// not miss the caches.
func collectHeaders(source string, all, used map[string]string) {
	for name, text := range all {
		if _, seen := used[name]; !seen && strings.Contains(source, name+`"`) {
			used[name] = text
			collectHeaders(text, all, used)
		}
	}
}

func (p *Plan) encodeWeights(t testing.TB, m *plan.Manifest, files map[string][]byte) {
	t.Helper()
	w := m.Weights
	if w.Size == 0 {
		return
	}
	fill := func(w io.Writer) error {
		_, err := w.Write(p.blob)
		return err
	}
	var file bytes.Buffer
	var err error
	if w.External {
		w.Path = "weights/" + m.Name + "_weights.safetensors"
		w.FileOffset, err = weights.WriteExternal(&file, w, fill)
	} else {
		w.Path = "weights/" + m.Name + "_weights.o"
		w.FileOffset, err = weights.Object{Host: m.Host, Symbol: m.Name + "_weights", Size: w.Size}.Write(&file, fill)
	}
	must(t, err)
	files[w.Path] = file.Bytes()
}

func encodeTensors(t testing.TB, tensors map[string]*tensor.Tensor) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, weights.WriteSafetensors(&file, tensors))
	return file.Bytes()
}

// Write lists the files in m, and returns a temporary folder with them and the manifest.
func Write(t testing.TB, m *plan.Manifest, files map[string][]byte) string {
	t.Helper()
	dir := t.TempDir()
	write := func(name string, data []byte) {
		must(t, os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o777))
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	m.Files = nil
	for _, name := range slices.Sorted(maps.Keys(files)) {
		write(name, files[name])
		digest := plan.NewDigest()
		_, _ = digest.Write(files[name])
		m.Files = append(m.Files, digest.File(name))
	}
	encoded, err := plan.Encode(m)
	must(t, err)
	write(plan.ManifestName, encoded)
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
