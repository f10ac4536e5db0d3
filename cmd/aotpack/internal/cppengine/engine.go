// Package cppengine runs a package through its own C++: it builds the CMake project in aotpack's
// cache, and drives the runner.
package cppengine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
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
	"github.com/aotpack/aotpack/weights"
)

// An Engine is a package's runner and a device. Each call starts the runner once.
type Engine struct {
	// The program lies beside any external weights, in a folder that lasts only until Close.
	program   string
	removeDir func()

	ordinal int
	environ []string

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
	e := &Engine{program: filepath.Join(dir, m.Name+"_run"), removeDir: removeDir}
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

// Run runs the model once.
func (e *Engine) Run(ctx context.Context, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	outputs, err := e.runEach(ctx, []map[string]*tensor.Tensor{inputs})
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

// Validate runs the samples in one session, and has pkg compare the outputs.
func (e *Engine) Validate(ctx context.Context, pkg *runtime.Package, samples ...runtime.Sample) (*runtime.Report, error) {
	if len(samples) == 0 {
		return nil, errors.New("there are no samples to validate")
	}
	inputs := make([]map[string]*tensor.Tensor, len(samples))
	for i, sample := range samples {
		inputs[i] = sample.Inputs
	}
	outputs, err := e.runEach(ctx, inputs)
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

// Benchmark times back-to-back runs as runtime.Session.Benchmark does.
func (e *Engine) Benchmark(ctx context.Context, inputs map[string]*tensor.Tensor, duration time.Duration) (runtime.Timing, error) {
	dir, err := os.MkdirTemp("", "aotpack-run")
	if err != nil {
		return runtime.Timing{}, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "inputs")
	if err := writeTensors(file, inputs); err != nil {
		return runtime.Timing{}, err
	}
	r, err := e.call(ctx, "time", file, "--seconds", fmt.Sprint(duration.Seconds()))
	fromMicroseconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Microsecond)) }
	return runtime.Timing{
		Median: fromMicroseconds(r.Median), Min: fromMicroseconds(r.Min), Max: fromMicroseconds(r.Max), Runs: r.Runs,
	}, err
}

// runEach runs the model on each set of inputs. With an error, it returns the outputs so far.
func (e *Engine) runEach(ctx context.Context, inputs []map[string]*tensor.Tensor) (outputs []map[string]*tensor.Tensor, err error) {
	dir, err := os.MkdirTemp("", "aotpack-run")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := func(role string, i int) string { return filepath.Join(dir, role+strconv.Itoa(i)) }
	args := []string{"run"}
	for i, tensors := range inputs {
		if err := writeTensors(path("inputs", i), tensors); err != nil {
			return nil, err
		}
		args = append(args, path("inputs", i), path("outputs", i))
	}
	_, failure := e.call(ctx, args...)
	for i := range inputs {
		tensors, err := readTensors(path("outputs", i))
		if err != nil {
			return outputs, cmp.Or(failure, err)
		}
		outputs = append(outputs, tensors)
	}
	return outputs, failure
}

// A reply is what the runner prints for --json.
type reply struct {
	Device       string  `json:"device"`
	Architecture string  `json:"architecture"`
	Median       float64 `json:"median_us"`
	Min          float64 `json:"min_us"`
	Max          float64 `json:"max_us"`
	Runs         int     `json:"runs"`
}

func (e *Engine) call(ctx context.Context, args ...string) (r reply, err error) {
	// Open has verified the package.
	args = append(args, "--no-verify", "--json", "--device", strconv.Itoa(e.ordinal), "--package", filepath.Dir(e.program))
	cmd := exec.CommandContext(ctx, e.program, args...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), e.environ...), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		name := filepath.Base(e.program)
		message := strings.TrimSpace(strings.TrimPrefix(stderr.String(), name+": "))
		if cmd.ProcessState.ExitCode() != 1 || message == "" {
			message = strings.TrimSpace(fmt.Sprintf("%s: %v\n%s", name, err, message))
		}
		return r, cmp.Or(ctx.Err(), errors.New(message))
	}
	// Kernels may print, too.
	lines := bytes.Split(bytes.TrimSpace(stdout.Bytes()), []byte("\n"))
	if err := json.Unmarshal(lines[len(lines)-1], &r); err != nil {
		return r, fmt.Errorf("cannot read the runner's reply: %w", err)
	}
	e.architecture, e.device.Name = r.Architecture, r.Device
	e.device.Simulator = strings.Contains(strings.ToLower(r.Device), "simulator")
	return r, nil
}

func writeTensors(path string, tensors map[string]*tensor.Tensor) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(weights.WriteSafetensors(file, tensors), file.Close())
}

func readTensors(path string) (map[string]*tensor.Tensor, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return weights.ReadSafetensors(data)
}
