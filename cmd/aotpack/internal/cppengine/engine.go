// Package cppengine runs a package through its own C++: it builds the CMake project in aotpack's
// cache, and drives the runner.
package cppengine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/aot/toolchain/cache"
	"github.com/aotpack/aotpack/runtime"
	"github.com/aotpack/aotpack/runtime/sim"
)

// An Engine is a package's runner and a device. Each call starts the runner once.
type Engine struct {
	// The program lies beside any external weights, in a folder that lasts only until Close.
	program   string
	removeDir func()

	manifest *plan.Manifest
	ordinal  int
	environ  []string

	device       runtime.Device
	architecture string
}

// Open verifies the package at the root of fsys, whose manifest is m, and builds it.
// The device is "cuda", "cuda:N", "sim" or "sim:ARCH".
func Open(ctx context.Context, fsys fs.FS, m *plan.Manifest, device string, settings toolchain.Settings) (*Engine, error) {
	kind, which, _ := strings.Cut(device, ":")
	ordinal, err := strconv.ParseUint(which, 10, 16)
	simulated := kind == "sim"
	if !simulated && device != "cuda" && (kind != "cuda" || err != nil) {
		return nil, fmt.Errorf("unknown device %q; write cuda:N, sim or sim:ARCH", device)
	}
	source := source{fsys, m}
	if err := source.verify(); err != nil {
		return nil, err
	}

	builds, err := cache.Open(cache.CPP)
	if err != nil {
		return nil, err
	}
	dir, removeDir, err := builds.Scratch()
	if err != nil {
		return nil, err
	}
	e := &Engine{program: filepath.Join(dir, m.Name+"_run"), removeDir: removeDir, manifest: m}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// Next to simulated kernels, the runtime's own time is nothing, and its compile time is not.
		if err := buildRunner(ctx, builds, source, e.program, !simulated, settings); err != nil {
			return err
		}
		return source.copyExternalWeights(dir)
	})
	if simulated {
		group.Go(func() error {
			stand, err := sim.Prepare(ctx, fsys, m, which)
			if err == nil {
				e.environ, e.device.ID = stand.Environ(), "sim:"+stand.Architecture
			}
			return err
		})
	} else {
		e.ordinal, e.device.ID = int(ordinal), fmt.Sprintf("cuda:%d", ordinal)
	}
	if err := group.Wait(); err != nil {
		removeDir()
		return nil, err
	}
	return e, nil
}

// Close removes the runner, and with it the engine's copy of the weights.
func (e *Engine) Close() error {
	e.removeDir()
	return nil
}

// Device returns the device's ID and, once something has run, its name and whether it is the simulator.
func (e *Engine) Device() runtime.Device { return e.device }

// Architecture returns the architecture that the runner picked, once something has run.
func (e *Engine) Architecture() string { return e.architecture }

// A Call is the inputs of one run, and the name of its entry. No name means the first.
type Call struct {
	Entry  string
	Inputs map[string]*tensor.Tensor
}

// Run runs the first entry once, on a fresh state.
func (e *Engine) Run(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	outputs, err := e.RunEach(ctx, Call{Inputs: inputs})
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

// Validate runs the samples in order on one fresh state, and has pkg compare the outputs.
func (e *Engine) Validate(ctx context.Context, pkg *runtime.Package, samples ...runtime.Sample) (*runtime.Report, error) {
	if len(samples) == 0 {
		return nil, errors.New("there are no samples to validate")
	}
	calls := make([]Call, len(samples))
	for i, sample := range samples {
		calls[i] = Call{sample.Entry, sample.Inputs}
	}
	outputs, err := e.RunEach(ctx, calls...)
	if err != nil {
		return nil, fmt.Errorf("sample %q: %w", samples[min(len(outputs), len(samples)-1)].Name, err)
	}
	report := &runtime.Report{Device: e.device, Architecture: e.architecture}
	for i, sample := range samples {
		results, err := pkg.Compare(sample, outputs[i])
		if err != nil {
			return nil, err
		}
		report.Results = append(report.Results, results...)
	}
	return report, nil
}

// Benchmark times back-to-back runs of the first entry as runtime.Session.Benchmark does.
func (e *Engine) Benchmark(ctx context.Context, inputs map[string]*tensor.Tensor, duration time.Duration) (runtime.Timing, error) {
	return e.BenchmarkCall(ctx, Call{Inputs: inputs}, duration)
}

// BenchmarkCall is like Benchmark for any entry. Each run starts from a fresh state.
func (e *Engine) BenchmarkCall(ctx context.Context, c Call, duration time.Duration) (runtime.Timing, error) {
	r, err := e.callOn(ctx, c, "time", "--seconds", fmt.Sprint(duration.Seconds()))
	return r.timing(), err
}

// RunEach makes the calls in order, on one fresh state. With an error, it returns the outputs so far.
func (e *Engine) RunEach(ctx context.Context, calls ...Call) (outputs []map[string]*tensor.Tensor, err error) {
	dir, err := os.MkdirTemp("", "aotpack-run")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := func(role string, i int) string { return filepath.Join(dir, role+strconv.Itoa(i)) }
	args := []string{"run"}
	for i, c := range calls {
		inputs, err := e.stage(c, path("inputs", i))
		if err != nil {
			return nil, err
		}
		args = append(append(args, inputs...), path("outputs", i))
	}
	_, failure := e.call(ctx, args...)
	for i := range calls {
		tensors, err := readTensors(path("outputs", i))
		if err != nil {
			return outputs, cmp.Or(failure, err)
		}
		outputs = append(outputs, tensors)
	}
	return outputs, failure
}
