package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/aot/toolchain/cache"
	"github.com/aotpack/aotpack/runtime"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:      "doctor",
		Usage:     "say what this machine can build and run, and whether it can run a given package",
		ArgsUsage: "[PKG]",
		Action:    doctor,
	}
}

// doctor fetches nothing. It fails only if it was asked about a package that cannot run on a GPU here.
func doctor(c *cli.Context) error {
	if c.NArg() > 1 {
		return usagef("doctor takes at most one argument, PKG, but got %q", c.Args().Slice())
	}
	table := newTable(c.App.Writer)
	line := func(what, found string, err error) {
		if missing, ok := errors.AsType[*toolchain.MissingError](err); ok {
			found = "not found; it is fetched when first needed, or " + missing.Remedy
		} else if err != nil {
			found = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
		fmt.Fprintf(table, "%s\t%s\n", what, found)
	}
	offline := toolchain.Settings{Offline: true}
	line("aotpack", aot.Version(), nil)
	cacheRoot, err := cache.Root()
	line("cache", cacheRoot, err)
	nvrtc, err := toolchain.NVRTC(c.Context, "", offline)
	found := fmt.Sprintf("%d.%d at %s", nvrtc.Major, nvrtc.Minor, nvrtc.Library)
	if nvrtc.StandsInFor != "" {
		found += fmt.Sprintf("; builds use it only if they cannot fetch %s", nvrtc.StandsInFor)
	}
	line("NVRTC", found, err)
	compiler, err := toolchain.CXX()
	line("C++ compiler", compiler, err)
	cmake, err := toolchain.CMake(c.Context, offline)
	line("CMake", cmake, err)
	tool, err := toolchain.BuildTool(c.Context, offline)
	line("build tool", tool, err)
	gpus, noGPU := runtime.Devices()
	if noGPU != nil {
		line("GPU", "", fmt.Errorf("%w; packages can still be built, and checked with --device sim", noGPU))
	}
	for _, gpu := range gpus {
		line(gpu.ID, fmt.Sprintf("%s, compute capability %d.%d, %d SMs, driver for CUDA %s",
			gpu.Name, gpu.Major, gpu.Minor, gpu.Multiprocessors, gpu.DriverVersion), nil)
	}
	if err := table.Flush(); err != nil || c.NArg() == 0 {
		return err
	}

	pkg, err := openVerified(c.Args().First())
	if err != nil {
		return err
	}
	defer pkg.Close()
	fmt.Fprintf(c.App.Writer, "\n%s is intact, and has kernels for %s\n", pkg.Name(), strings.Join(pkg.Architectures(), ", "))
	errs := []error{noGPU}
	for _, gpu := range gpus {
		model, err := pkg.Load(c.Context, gpu.ID)
		if err == nil {
			fmt.Fprintf(c.App.Writer, "It loads on %v with its %s kernels\n", gpu, model.Architecture())
			err = model.Close()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
