// Package sim runs a package's kernels without a GPU. It compiles their sources with the host's
// C++ compiler, and puts them behind a stand-in for libcuda that either engine can open.
// docs/simulator.md says what it checks and what it cannot.
//
// It is not a supported API. It cannot be internal, since the command's C++ engine imports it as
// well as the runtime.
package sim

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/aotpack/aotpack/aot/plan"
)

// A Device is a stand-in for libcuda that can run one package. Within a process, devices for equal
// kernels are the same device.
type Device struct {
	// Architecture is the one of the package's architectures that engines pick for the device.
	Architecture string
	// Library is the path to open in place of libcuda.so.1.
	Library string
}

// Environ returns what to add to a program's environment so that its libcuda.so.1 is the device.
func (d *Device) Environ() []string {
	path := filepath.Dir(d.Library)
	if inherited := os.Getenv("LD_LIBRARY_PATH"); inherited != "" {
		path += string(filepath.ListSeparator) + inherited
	}
	return []string{"LD_LIBRARY_PATH=" + path}
}

// Prepare compiles the kernels that the package in fsys launches on arch. An empty arch stands for
// the package's most advanced one. All that it builds is cached by content.
func Prepare(ctx context.Context, fsys fs.FS, m *plan.Manifest, arch string) (*Device, error) {
	hardware, err := chooseHardware(m, arch)
	if err != nil {
		return nil, err
	}
	b, err := newBuilder()
	if err != nil {
		return nil, fmt.Errorf("the simulator cannot start: %w", err)
	}
	var kernels []*kernel
	sources := newSources(fsys)
	for _, k := range kernelsFor(m, hardware.name) {
		loaded, err := sources.kernel(k, hardware)
		if err != nil {
			return nil, fmt.Errorf("the simulator cannot read kernel %s: %w", k.Name, err)
		}
		kernels = append(kernels, loaded)
	}

	var driver string
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	group.Go(func() (err error) {
		driver, err = b.driver(groupCtx)
		return err
	})
	for _, k := range kernels {
		group.Go(func() (err error) {
			k.library, err = b.kernel(groupCtx, k)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	library, err := b.device(ctx, driver, hardware, kernels)
	if err != nil {
		return nil, err
	}
	return &Device{Architecture: hardware.name, Library: library}, nil
}
