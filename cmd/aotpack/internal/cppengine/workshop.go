package cppengine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/aot/toolchain/cache"
	"github.com/aotpack/aotpack/wrapper"
)

// A workshop is a copy of a CMake project and its build tree. Packages of one name take turns in
// the same one, and since they differ in little but the plan, the runtime is compiled only once.
type workshop struct {
	dir             string
	compiler, cmake string
	buildType       string
	settings        toolchain.Settings
}

// buildRunner builds the package's runner in a workshop of the cache, and moves it to program.
func buildRunner(ctx context.Context, builds *cache.Cache, s source, program string, optimised bool, settings toolchain.Settings) (err error) {
	w := workshop{buildType: "None", settings: settings}
	if optimised {
		w.buildType = "Release"
	}
	if w.compiler, err = toolchain.CXX(); err != nil {
		return err
	}
	if w.cmake, err = toolchain.CMake(ctx, settings); err != nil {
		return err
	}
	// A build tree holds its own path, so it is of no use in a cache that was moved or copied.
	name := cache.Name(builds.Dir(), s.manifest.Name, w.compiler, w.cmake, w.buildType, os.Getenv("CXXFLAGS"), os.Getenv("LDFLAGS"))
	return builds.Update(ctx, name, func(dir string) error {
		w.dir = dir
		return w.build(ctx, s, program)
	})
}

func (w workshop) sourceDir() string { return filepath.Join(w.dir, "source") }
func (w workshop) buildDir() string  { return filepath.Join(w.dir, "build") }

// build leaves no weights in the workshop.
func (w workshop) build(ctx context.Context, s source, program string) error {
	if _, err := os.Stat(w.buildDir()); err != nil || w.make(ctx, s, false) != nil {
		if err := w.make(ctx, s, true); err != nil {
			return err
		}
	}
	if err := os.Rename(filepath.Join(w.buildDir(), filepath.Base(program)), program); err != nil {
		return err
	}
	// These hold further copies of the weights.
	object, archive := filepath.Join(w.sourceDir(), "weights"), filepath.Join(w.buildDir(), "lib"+s.manifest.Name+".a")
	return errors.Join(os.RemoveAll(object), os.RemoveAll(archive))
}

func (w workshop) make(ctx context.Context, s source, afresh bool) error {
	if afresh {
		if err := errors.Join(os.RemoveAll(w.sourceDir()), os.RemoveAll(w.buildDir())); err != nil {
			return err
		}
	}
	for _, file := range s.projectFiles() {
		if err := s.update(w.sourceDir(), file); err != nil {
			return err
		}
	}
	if afresh {
		if err := w.configure(ctx, s.manifest.Name); err != nil {
			return err
		}
	}
	return run(ctx, w.cmake, "--build", w.buildDir(), "--parallel", strconv.Itoa(runtime.GOMAXPROCS(0)))
}

func (w workshop) configure(ctx context.Context, name string) error {
	tool, err := toolchain.BuildTool(ctx, w.settings)
	if err != nil {
		return err
	}
	return run(ctx, w.cmake, append(wrapper.GeneratorFor(tool), "-S", w.sourceDir(), "-B", w.buildDir(),
		"-DCMAKE_CXX_COMPILER="+w.compiler, "-DCMAKE_BUILD_TYPE="+w.buildType, "-D"+name+"_VERIFY=OFF", "-D"+name+"_INSTALL=OFF")...)
}

// run returns the end of a program's output if it fails.
func run(ctx context.Context, program string, args ...string) error {
	const linesShown = 20
	cmd := exec.CommandContext(ctx, program, args...)
	// A cancelled build must take its compilers with it, or they would outlive the lock.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	out, err := cmd.CombinedOutput()
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	return fmt.Errorf("cannot build the package's C++ project (%w):\n  %s", err, strings.Join(lines[max(0, len(lines)-linesShown):], "\n  "))
}
