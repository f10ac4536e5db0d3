package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/cmd/aotpack/internal/cppengine"
	"github.com/aotpack/aotpack/runtime"
)

// An openPackage is a package together with the plan that the public API keeps to itself.
type openPackage struct {
	*runtime.Package
	path     string
	manifest *plan.Manifest
}

func (p *openPackage) hasState() bool { return len(p.manifest.Main().States) > 0 }

// open opens a folder or an archive, and checks only its manifest.
func open(path string) (*openPackage, error) {
	pkg, err := runtime.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := plan.Read(pkg.FS())
	if err != nil {
		return nil, errors.Join(err, pkg.Close())
	}
	return &openPackage{pkg, path, m}, nil
}

// openVerified also compares every file with its hash.
func openVerified(path string) (*openPackage, error) {
	pkg, err := open(path)
	if err != nil {
		return nil, err
	}
	if err := pkg.Verify(); err != nil {
		return nil, errors.Join(err, pkg.Close())
	}
	return pkg, nil
}

type (
	tensors = map[string]*tensor.Tensor
	call    = cppengine.Call
)

// An engine is one of the plan's two executors, with a package loaded on a device. Each method starts
// from a fresh state.
type engine interface {
	// Run makes the calls in order, and returns the outputs of the last. Benchmark times the last.
	Run(ctx context.Context, calls ...call) (tensors, error)
	Benchmark(ctx context.Context, duration time.Duration, calls ...call) (runtime.Timing, error)
	Validate(ctx context.Context, samples ...runtime.Sample) (*runtime.Report, error)
	// Generate also hands each token to each.
	Generate(ctx context.Context, prompt plan.Prompt, options *runtime.GenerateOptions, each func(id int64)) (cppengine.Generated, error)
	BenchmarkGeneration(ctx context.Context, duration time.Duration, w workload) (cppengine.GenerationTiming, error)
	// Device and Architecture are complete once something has run.
	Device() runtime.Device
	Architecture() string
	Close() error
}

// load starts the engine called "go" or "cpp".
func (p *openPackage) load(ctx context.Context, name, device string, tools toolchain.Settings) (engine, error) {
	if _, err := runtime.Devices(); err != nil && !isSimulator(device) {
		return nil, fmt.Errorf("%w\nWithout a GPU, --device sim runs the kernels on the simulator", err)
	}
	if name == "cpp" {
		e, err := cppengine.Open(ctx, p.FS(), p.manifest, device, tools)
		return cppEngine{e, p.Package}, err
	}
	model, err := p.Load(ctx, device)
	if err != nil {
		return nil, err
	}
	session, err := model.NewSession()
	if err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return goEngine{model, session}, nil
}

func deviceFlag(byDefault string) cli.Flag {
	return &cli.StringFlag{Name: "device", Usage: "run on `DEVICE`: cuda:N, sim or sim:ARCH", DefaultText: byDefault}
}

func engineFlag() cli.Flag {
	return &cli.StringFlag{Name: "engine", Usage: "use the `ENGINE` go (the Go runtime) or cpp (the package's CMake project)", DefaultText: "go"}
}

var deviceSyntax = regexp.MustCompile(`^(cuda(:\d{1,4})?|sim(:.+)?)$`)

// deviceChoice returns the value of --device.
func deviceChoice(c *cli.Context, byDefault string) (string, error) {
	if !c.IsSet("device") {
		return byDefault, nil
	}
	device := c.String("device")
	if !deviceSyntax.MatchString(device) {
		return "", usagef("--device is %q; it must be cuda:N, sim or sim:ARCH", device)
	}
	return device, nil
}

func isSimulator(device string) bool { return strings.HasPrefix(device, "sim") }

func toolSettings(c *cli.Context, offline bool) toolchain.Settings {
	return toolchain.Settings{Offline: offline, Log: c.App.ErrWriter}
}

// A target is what run, generate and bench take from the command line.
type target struct{ path, engine, device string }

func targetChoice(c *cli.Context) (t target, err error) {
	if t.path, err = argument(c); err != nil {
		return t, err
	}
	if t.engine, err = choice(c, "engine", "go", "cpp"); err != nil {
		return t, err
	}
	t.device, err = deviceChoice(c, "cuda:0")
	return t, err
}
