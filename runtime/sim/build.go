package sim

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/cpu"

	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/aot/toolchain/cache"
)

// A builder makes the simulator's libraries with the host's compiler.
type builder struct {
	cache    *cache.Cache
	compiler string
	// identity changes when the compiler does.
	identity string
}

func newBuilder() (*builder, error) {
	compiler, err := toolchain.CXX()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(compiler)
	if err != nil {
		return nil, err
	}
	builds, err := cache.Open(cache.Simulator)
	if err != nil {
		return nil, err
	}
	return &builder{builds, compiler, fmt.Sprint(compiler, info.Size(), info.ModTime().Unix())}, nil
}

// commonFlags give C++ the arithmetic and the aliasing of CUDA, and let code change stacks.
func commonFlags() []string {
	flags := strings.Fields(`-std=c++17 -w -pipe -fPIC -fvisibility=hidden -fwrapv -fno-strict-aliasing -fsigned-char
		-ffp-contract=fast -fno-math-errno -fno-trapping-math -fno-stack-protector -U_FORTIFY_SOURCE`)
	if runtime.GOARCH == "amd64" {
		flags = append(flags, "-fcf-protection=none")
		if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
			flags = append(flags, "-mavx2", "-mfma", "-mf16c")
		}
	}
	return flags
}

// compile returns the path of the file called output that the compiler makes of files.
func (b *builder) compile(ctx context.Context, files tree, output string, flags ...string) (string, error) {
	flags = slices.Concat(commonFlags(), flags, []string{"-o", output})
	dir, err := b.cache.Make(ctx, files.digest(b.identity, fmt.Sprintf("%q", flags)), func(dir string) error {
		scratch := filepath.Join(dir, "scratch")
		if err := files.write(scratch); err != nil {
			return err
		}
		command := exec.CommandContext(ctx, b.compiler, flags...)
		command.Dir = scratch
		if log, err := command.CombinedOutput(); err != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return fmt.Errorf("%s: %w\n%s", b.compiler, err, firstErrors(string(log)))
		}
		if err := os.Rename(filepath.Join(scratch, output), filepath.Join(dir, output)); err != nil {
			return err
		}
		return os.RemoveAll(scratch)
	})
	return filepath.Join(dir, output), err
}

// firstErrors cuts a compiler's log down to its first few errors, without their context.
func firstErrors(log string) string {
	const most = 5
	lines := strings.Split(strings.TrimSpace(log), "\n")
	if errors := slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		return !strings.Contains(line, "error") && !strings.Contains(line, "undefined reference")
	}); len(errors) > 0 {
		lines = errors
	}
	return strings.Join(lines[:min(len(lines), most)], "\n")
}

func (b *builder) kernel(ctx context.Context, k *kernel) (string, error) {
	files := ownTree("kernel")
	maps.Copy(files, k.files)
	// GCC 12 vectorizes an index that comes from a comparison wrongly.
	library, err := b.compile(ctx, files, "kernel.so", "-O2", "-fno-tree-vectorize", "-fno-exceptions", "-fno-rtti", "-fno-asynchronous-unwind-tables",
		"-Ikernel", "-I"+includeFolder, unitFile, "-shared", "-nostdlib", "-s", "-Wl,-z,defs", "-lm", "-lc", "-lgcc")
	if err != nil {
		return "", fmt.Errorf("the simulator cannot compile kernel %s: %w", k.name, err)
	}
	return library, nil
}

// driver returns the stand-in for libcuda. Each device gets a copy, and so a state of its own, but
// all copies in a process share one machine, which owns the signal handlers and the stacks.
func (b *builder) driver(ctx context.Context) (library string, err error) {
	var machine, object string
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		machine, err = b.compile(groupCtx, wholeFolder("machine"), "machine.so", "-O2", "-I.", unitFile, "-shared", "-pthread")
		return err
	})
	group.Go(func() (err error) {
		object, err = b.compile(groupCtx, wholeFolder("driver"), "driver.o", "-I.", unitFile, "-c")
		return err
	})
	if err = group.Wait(); err == nil {
		// It has no soname, or a later search for the real libcuda.so.1 would find it.
		library, err = b.compile(ctx, tree{}, "driver.so", object, machine, "-shared", "-s", "-pthread", "-ldl")
	}
	if err != nil {
		return "", fmt.Errorf("the simulator cannot be built: %w", err)
	}
	return library, nil
}

// wholeFolder returns a unit of all of a folder's sources, so that their headers are parsed once.
func wholeFolder(folder string) tree {
	files := ownTree(folder, "machine/machine.h", "kernel/abi.h", "kernel/half.h")
	var unit strings.Builder
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Ext(name) == ".cpp" {
			fmt.Fprintf(&unit, "#include %q\n", name)
		}
	}
	files[unitFile] = unit.String()
	return files
}

// device returns the path of a copy of the driver that has its description beside it, in the form
// that driver/device.cpp reads.
func (b *builder) device(ctx context.Context, driver string, h hardware, kernels []*kernel) (string, error) {
	const library, description = "libcuda.so.1", "device"
	hasClusters := 0
	if h.arch.Major >= 9 {
		hasClusters = 1
	}
	files := tree{description: fmt.Sprintln(h.name, h.major, h.minor, h.sharedBytes(), hasClusters)}
	for _, k := range kernels {
		files[description] += fmt.Sprintln(k.name, path.Join("..", filepath.Base(filepath.Dir(k.library)), filepath.Base(k.library)))
		files[k.name+".image"] = string(k.image)
	}
	dir, err := b.cache.Make(ctx, files.digest(driver), func(dir string) error {
		code, err := os.ReadFile(driver)
		if err != nil {
			return err
		}
		files[library] = string(code)
		return files.write(dir)
	})
	return filepath.Join(dir, library), err
}
