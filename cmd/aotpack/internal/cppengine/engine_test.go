package cppengine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
