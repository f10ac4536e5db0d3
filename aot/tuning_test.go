package aot

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/tune"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// tune builds with Tune on the project's device, which may be the simulator.
func (p *kernelProject) tune() (*plan.Manifest, []tune.Record) {
	p.Helper()
	if testing.Short() {
		p.Skip("builds a package for each candidate")
	}
	device, patience, arch := tuningDevice, tuningPatience, p.Archs[len(p.Archs)-1]
	defer func() { tuningDevice, tuningPatience, p.Tune = device, patience, false }()
	tuningDevice = func([]string) (string, string, error) { return p.device, arch, nil }
	tuningPatience, p.Tune = 10*time.Second, true
	m := p.build()
	file, err := tune.ReadFile(p.tuningPath())
	p.must(err)
	return m, file.Records
}

func TestTuningShipsTheWinnerAndDropsTheRest(t *testing.T) {
	p := newKernelProject(t, "tuned.toml", "sm_80")
	if p.device == "sim" { // A GPU that others share is not the place to hang or fault on purpose.
		p.edit("tuned.toml", "{ REPEATS = 1 }", "{ REPEATS = 1, FAULTS = 1 }, { REPEATS = 1 }")
	}
	tuningCost = func(config string) time.Duration {
		if config == "REPEATS=20000" {
			return time.Second
		}
		return time.Millisecond
	}
	defer func() { tuningCost = nil }()
	m, records := p.tune()
	p.wantLog("Dropped REPEATS=1 WRONG=1", "disagrees with the reference", "Dropped REPEATS=1 STATIC_BYTES=1000000")
	if p.device == "sim" {
		p.wantLog("Dropped FAULTS=1")
	}
	image := m.Kernels[len(m.Kernels)-1].Images[0]
	if len(records) != 1 || records[0].Config != "REPEATS=1" || records[0].SHA256 != p.hashOf(image) || !slices.Equal(image.Options, []string{"REPEATS=1"}) {
		t.Fatalf("the records are %+v, and the package has %v, whose hash is %s:\n%s", records, image, p.hashOf(image), &p.log)
	}
	all := func(value float32) []float32 { return slices.Repeat([]float32{value}, 256) }
	p.expect(map[string][]float32{"x": all(1), "y": all(2)}, map[string][]float32{"z": all(3)})

	manifest := filepath.Join(p.Output, plan.ManifestName)
	tuned := p.read(manifest)
	if p.build(); !bytes.Equal(tuned, p.read(manifest)) || strings.Contains(p.log.String(), "differ") {
		t.Errorf("a build from the tuning file gives another package:\n%s", &p.log)
	}
	p.edit("tuned.tuning.toml", "NVRTC", "An older NVRTC")
	p.build()
	p.wantLog("tuned.tuning.toml: 1.", "binaries differ from those that were timed: An older NVRTC")
	p.edit("tuned.toml", "{ REPEATS = 1 }", "{ REPEATS = 2 }")
	p.build()
	p.wantLog("REPEATS=1 is no longer a candidate", "Not tuned for")
}

func TestTuningServesMatrixProducts(t *testing.T) {
	model := onnxtest.New(20)
	model.Output("y", model.Op("MatMul", model.Input("x", tensor.Float32, 24, 16), model.Weight("w", onnxtest.Random(1, tensor.Float32, 16, 40))))
	p := newKernelProject(t, "", "sm_80")
	p.Model = model.Save(t)
	// The winner's hash must hold whatever else the package is built for.
	p.Archs = []string{"sm_75", p.Archs[0]}
	m, records := p.tune()
	k := m.Kernels[m.Main().VariantFor(p.Archs[1], m.Main().Evaluate(nil, 1)).Launches()[0].Kernel]
	if len(records) != 1 || records[0].Kernel != "aotpack::gemm" || records[0].SHA256 != p.hashOf(k.ImageFor(p.Archs[1])) {
		t.Errorf("the records are %+v, and the package has %v", records, k)
	}
	if p.wantLog("Not tuned for sm_75:"); strings.Contains(p.log.String(), "Dropped") {
		t.Error(&p.log)
	}
}

func TestTuningTimesEachEntryOnItsState(t *testing.T) {
	model := onnxtest.New(20)
	x := model.Op("Gather", model.Weight("table", onnxtest.Random(1, tensor.Float32, 40, 16)), model.Input("input_ids", tensor.Int64, "batch", "new"))
	all := model.Op("Concat", model.Input("past", tensor.Float32, "batch", "old", 16), x, onnxtest.Attrs{"axis": 1})
	hidden := model.Op("Add", x, model.Op("ReduceSum", all, model.Ints(1)))
	model.Output("logits", model.Op("MatMul", hidden, model.Weight("head", onnxtest.Random(2, tensor.Float32, 16, 40))))
	model.Output("present", all)
	p := newKernelProject(t, "", "sm_80")
	p.Model, p.Generate, p.Context, p.Dims = model.Save(t), true, 16, map[string]Dim{"batch": {1, 2, 4}}
	p.must(os.WriteFile(filepath.Join(filepath.Dir(p.Model), "config.json"), []byte("{}"), 0o666))
	// The head has one row in prefill, and a batch of them in decode.
	if _, records := p.tune(); len(records) != 2 || strings.Contains(p.log.String(), "Dropped") {
		t.Errorf("the records are %+v:\n%s", records, &p.log)
	}
}

// firstTuningFile is in the form that the first release writes. Never regenerate it.
const firstTuningFile = "testdata/first-release.tuning.toml"

func TestFirstReleasesTuningFileTakesEffect(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles a matrix product and attention")
	}
	model := onnxtest.New(23)
	q := model.Op("MatMul", model.Input("q", tensor.Float16, 1, 2, 128, 64), model.Weight("w", onnxtest.Random(1, tensor.Float16, 64, 64)))
	model.Output("attended", model.Op("Attention", q, "q", "q"))
	model.Output("z", model.Op("local::add", model.Input("x", tensor.Float32, 256), model.Input("y", tensor.Float32, 256)))
	p := newKernelProject(t, "tuned.toml", "sm_90a")
	p.edit("tuned.toml", "[kernel.add]", "[kernel.add]\nop = 'local::add'")
	p.Kernels, p.Model, p.Tuning, p.Archs = p.Model, model.Save(t), firstTuningFile, []string{"sm_90a"}

	var sources strings.Builder
	for _, k := range p.build().Kernels {
		sources.Write(p.read(filepath.Join(p.Output, k.SourcePath)))
	}
	p.wantLog(firstTuningFile + ": 3.")
	for _, want := range []string{"#define REPEATS 1\n", "attention_mma<", "kTileKeys = 64", "kTileN = 32"} {
		if !strings.Contains(sources.String(), want) {
			t.Errorf("no kernel has %q:\n%s", want, &sources)
		}
	}
}
