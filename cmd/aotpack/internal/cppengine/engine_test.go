package cppengine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/runtime"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

var must = wrappertest.Must

func open(ctx context.Context, t *testing.T, dir, device string) (*Engine, error) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, plan.ManifestName))
	must(t, err)
	m, err := plan.Decode(data)
	must(t, err)
	return Open(ctx, os.DirFS(dir), m, device, toolchain.Settings{})
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func sample(name string, version int, rows ...int) runtime.Sample {
	inputs, outputs := wrappertest.LookupSample(version, rows...)
	return runtime.Sample{Name: name, Inputs: inputs, Outputs: outputs}
}

// Packages of one name share a workshop, and none may get another's plan or weights.
func TestEngine(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a C++ project")
	}
	device, arch := plantest.Target("sm_80")
	nvrtc, err := toolchain.NVRTC(t.Context(), "", toolchain.Settings{})
	must(t, err)
	cacheRoot := t.TempDir()
	t.Setenv("AOTPACK_NVRTC", nvrtc.Library)
	t.Setenv("AOTPACK_CACHE", cacheRoot)
	for _, c := range []struct {
		version  int
		external bool
	}{{1, false}, {2, false}, {3, true}} {
		p := wrappertest.Lookup(t, "lookup", c.version)
		p.Manifest.Weights.External = c.external
		dir := wrappertest.Write(t, p, arch)
		pkg, err := runtime.Open(dir)
		must(t, err)
		plantest.CloseAtEnd(t, pkg)

		e, err := open(t.Context(), t, dir, device)
		must(t, err)

		report, err := e.Validate(t.Context(), pkg, sample("right", c.version, 1, 2), sample("wrong", c.version+1, 3))
		must(t, err)
		if r := report.Results; len(r) != 2 || !r[0].Difference.OK || r[1].Difference.OK || report.Architecture != arch || report.Device.Simulator != (device == "sim") {
			t.Errorf("%+v: the report is\n%v", c, report)
		}
		_, err = e.Validate(t.Context(), pkg, sample("fine", 1, 1), sample("bad", 1, -1), sample("unseen", 1, 1))
		wantError(t, err, `sample "bad": node "Gather_rows"`)

		timing, err := e.Benchmark(t.Context(), sample("", 1, 1).Inputs, time.Millisecond)
		if err != nil || timing.Runs == 0 || timing.Min > timing.Median || timing.Median > timing.Max {
			t.Errorf("Benchmark gave %+v, %v", timing, err)
		}

		row := tensor.New(tensor.Float32, wrappertest.Width)
		for i := range row.Len() {
			row.SetFloat(i, float64(c.version*(7+i)))
		}
		weights := row.Data
		if len(copiesIn(t, cacheRoot, weights)) == 0 {
			t.Errorf("%+v: the search misses the runner's own weights", c)
		}
		must(t, e.Close())
		if left := copiesIn(t, cacheRoot, weights); len(left) > 0 {
			t.Errorf("%+v: the weights are left in %q", c, left)
		}
	}
}

// openBoth opens a package in the Go runtime, which reads its samples, and in the engine.
func openBoth(t *testing.T, path, device string) (*runtime.Package, *Engine) {
	t.Helper()
	if testing.Short() {
		t.Skip("builds a C++ project")
	}
	t.Parallel()
	pkg, err := runtime.Open(path)
	must(t, err)
	plantest.CloseAtEnd(t, pkg)
	m, err := plan.Read(pkg.FS())
	must(t, err)
	e, err := Open(t.Context(), pkg.FS(), m, device, toolchain.Settings{})
	must(t, err)
	plantest.CloseAtEnd(t, e)
	return pkg, e
}

// checkSamples validates a package's own samples, and times the last.
func checkSamples(t *testing.T, pkg *runtime.Package, e *Engine) {
	t.Helper()
	samples, err := pkg.Samples()
	must(t, err)
	report, err := e.Validate(t.Context(), pkg, samples...)
	if must(t, err); !report.OK() {
		t.Errorf("the report is\n%v", report)
	}
	last := samples[len(samples)-1]
	if timing, err := e.BenchmarkCall(t.Context(), Call{last.Entry, last.Inputs}, time.Millisecond); err != nil || timing.Runs == 0 {
		t.Errorf("BenchmarkCall gave %+v, %v", timing, err)
	}
	_, err = e.RunEach(t.Context(), Call{"absent", last.Inputs})
	wantError(t, err, `unknown entry "absent"`)
}

func TestPackageOfFormat1(t *testing.T) {
	device, _ := plantest.Target("compute_80")
	pkg, e := openBoth(t, "../../testdata/common/first-release.aotpkg", device)
	checkSamples(t, pkg, e)
	_, err := e.Generate(t.Context(), []int64{1}, nil)
	wantError(t, err, "does not generate")
}

func TestGeneratingPackage(t *testing.T) {
	device, arch := plantest.Target("sm_80")
	p := plantest.Toy()
	p.Manifest.Weights.External = true // though it has none
	pkg, e := openBoth(t, wrappertest.Write(t, p, arch), device)
	checkSamples(t, pkg, e)

	prompt := []int64{2, 7, 1, 8, 2, 8}
	greedy := plantest.ToyTokens(prompt, plantest.ToyContext-len(prompt), 0)
	for _, c := range []struct {
		options *runtime.GenerateOptions
		ids     []int64
		finish  runtime.Finish
	}{
		{nil, greedy, runtime.FinishContext},
		{&runtime.GenerateOptions{StopTokens: []int64{plantest.ToyPoison, greedy[1]}}, greedy[:2], runtime.FinishStop},
		{
			&runtime.GenerateOptions{Temperature: new(0.75), TopK: new(5), TopP: new(0.5), RepetitionPenalty: new(1.25), Seed: -3, MaxTokens: new(4)},
			plantest.ToyTokens(prompt, 4, plantest.ToyNoise(0.75, 5, 0.5, 1.25, -3)), runtime.FinishLength,
		},
	} {
		got, err := e.Generate(t.Context(), prompt, c.options)
		if must(t, err); !slices.Equal(got.IDs, c.ids) || got.Finish != c.finish || got.DecodeCaptures != 1 || got.Prefill <= 0 || got.Token <= 0 {
			t.Errorf("got %+v, want %v and %s", got, c.ids, c.finish)
		}
	}
	_, err := e.Generate(t.Context(), nil, nil)
	wantError(t, err, "the prompt is empty")
	if _, err = e.Generate(t.Context(), prompt, &runtime.GenerateOptions{TopP: new(0.0)}); fmt.Sprint(err) != "--top-p must be above 0" {
		t.Errorf("a top-p of 0 gave %v", err)
	}

	timing, err := e.BenchmarkGeneration(t.Context(), 10, 2, nil, time.Millisecond)
	// Each round prefills both rows, and steps them to the end of the context.
	if must(t, err); timing.Depth != 10 || timing.DecodeCaptures != 1 || timing.Decode.Median <= 0 || timing.Decode.Runs != timing.Prefill.Runs/2*13 {
		t.Errorf("BenchmarkGeneration gave %+v", timing)
	}
}

func TestOpenRefuses(t *testing.T) {
	dir := wrappertest.Write(t, wrappertest.Lookup(t, "refused", 1), "sm_80")
	_, err := open(t.Context(), t, dir, "cuda:first")
	wantError(t, err, "unknown device")

	t.Setenv("AOTPACK_CACHE", t.TempDir())
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := open(cancelled, t, dir, "cuda"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled build gave %v", err)
	}

	must(t, os.WriteFile(filepath.Join(dir, "src/refused.cpp"), nil, 0o666))
	_, err = open(t.Context(), t, dir, "cuda")
	wantError(t, err, "src/refused.cpp: changed")
}

// copiesIn lists the files below dir that hold data.
func copiesIn(t *testing.T, dir string, data []byte) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		contents, err := os.ReadFile(path)
		if bytes.Contains(contents, data) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
