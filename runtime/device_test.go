package runtime_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/runtime"
	"github.com/aotpack/aotpack/runtime/internal/driver"
	"github.com/aotpack/aotpack/runtime/sim"
)

// installDriver makes sure that there is a cuda:0 for the package, and returns its library.
func installDriver(t *testing.T, pkg *runtime.Package) string {
	if device != "sim" {
		return driver.Library
	}
	m := must(plan.Decode(must(fs.ReadFile(pkg.FS(), plan.ManifestName))))
	library := must(sim.Prepare(t.Context(), pkg.FS(), m, "")).Library
	runtime.UseDriver(t, library)
	return library
}

func TestNoDriver(t *testing.T) {
	pkg := lookup{}.open(t)
	runtime.UseDriver(t, filepath.Join(t.TempDir(), driver.Library))
	for _, err := range []error{
		errorOf(runtime.Devices()), errorOf(pkg.Load(t.Context(), "cuda")), errorOf(pkg.LoadIn(t.Context(), 1)), errorOf(pkg.NewPool(t.Context(), nil)),
	} {
		wantError(t, err, runtime.ErrNoDriver, "no NVIDIA driver was found")
	}
}

func TestChoiceOfDevice(t *testing.T) {
	pkg := lookup{}.open(t)
	installDriver(t, pkg)
	devices := must(runtime.Devices())
	if first := devices[0]; first.ID != "cuda:0" || first.Major < 8 || first.Multiprocessors < 1 || first.Simulator != (device == "sim") {
		t.Errorf("implausible device %+v", first)
	}
	pool := must(pkg.NewPool(t.Context(), nil))
	plantest.CloseAtEnd(t, pool)
	lookup{}.check(t, pool, 3)
	if !slices.Equal(pool.Devices(), devices) {
		t.Errorf("the pool has %v of %v", pool.Devices(), devices)
	}
	wantError(t, errorOf(pkg.Load(t.Context(), "cuda:99")), runtime.ErrNoDevice, "there is no cuda:99")
	wantError(t, errorOf(pkg.Load(t.Context(), "cpu")), runtime.ErrInvalidInput, `unknown device "cpu"`)
	wantError(t, errorOf(pkg.NewPool(t.Context(), &runtime.PoolOptions{SessionsPerDevice: -1})), runtime.ErrInvalidInput)

	foreign := open(t, lookup{}.plan().Write(t, "sm_75"))
	wantError(t, errorOf(foreign.Load(t.Context(), "cuda")), runtime.ErrArchitecture, "the device is sm_", "built for sm_75")
}

// simulateGPU makes cuda:0 the simulator of one of a package's architectures.
func simulateGPU(t *testing.T, m *plan.Manifest, files map[string][]byte, arch string) *runtime.Package {
	pkg := open(t, plantest.Write(t, m, files))
	runtime.UseDriver(t, must(sim.Prepare(t.Context(), pkg.FS(), m, arch)).Library)
	return pkg
}

func TestDriverMustSuitTheImages(t *testing.T) {
	m, files := lookup{}.plan().Compile(t, "sm_80", "compute_80")
	image := m.Kernels[1].ImageFor("compute_80")
	files[image.Path] = regexp.MustCompile(`\.version \S+`).ReplaceAll(files[image.Path], []byte(".version 12.1"))
	image.MinDriver = 0 // as in a package that does not record it
	pkg := simulateGPU(t, m, files, "compute_80")
	wantError(t, errorOf(pkg.Load(t.Context(), "cuda")), runtime.ErrOldDriver, "compute_80 kernels need a driver for CUDA 16.1")

	pkg = simulateGPU(t, m, files, "sm_80")
	noError(t, must(pkg.Load(t.Context(), "cuda")).Close())
	m.Kernels[0].ImageFor("sm_80").MinDriver = 15000
	pkg = simulateGPU(t, m, files, "sm_80")
	wantError(t, errorOf(pkg.Load(t.Context(), "cuda")), runtime.ErrOldDriver, "sm_80 kernels need a driver for CUDA 15.0")
}

func TestImagesMustFitTheDevice(t *testing.T) {
	m, files := lookup{}.plan().Compile(t, "sm_86")
	simulateGPU(t, m, files, "sm_86")
	p := lookup{}.plan()
	p.Variant.Launches()[0].SharedBytes = p.Size(128 << 10).Index
	pkg := open(t, p.Write(t, "sm_80", "compute_80"))
	wantError(t, errorOf(pkg.Load(t.Context(), "cuda")), runtime.ErrArchitecture, "need 131072 bytes of shared memory", "--arch sm_86")
}

func TestLoadInProgramsContext(t *testing.T) {
	pkg := lookup{}.open(t)
	library := must(purego.Dlopen(installDriver(t, pkg), purego.RTLD_NOW))
	must(runtime.Devices()) // initialises the driver
	var retain func(*runtime.CUDAContext, int32) int32
	var release func(int32) int32
	var current func(*runtime.CUDAContext) int32
	purego.RegisterLibFunc(&retain, library, "cuDevicePrimaryCtxRetain")
	purego.RegisterLibFunc(&release, library, "cuDevicePrimaryCtxRelease_v2")
	purego.RegisterLibFunc(&current, library, "cuCtxGetCurrent")
	var own, before, after runtime.CUDAContext
	if code := retain(&own, 0); code != 0 {
		t.Fatalf("cuDevicePrimaryCtxRetain: %d", code)
	}
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	current(&before)
	calls := watch(t, pkg)
	model := must(pkg.LoadIn(t.Context(), own))
	lookup{}.check(t, must(model.NewSession()), 5, 6)
	noError(t, model.Close())
	if current(&after); after != before {
		t.Errorf("the thread's context changed from %#x to %#x", before, after)
	}
	if live := calls.live(); len(live) > 0 || calls.count("cuDevicePrimaryCtxRetain") > 0 || release(0) != 0 {
		t.Errorf("the model did not leave the context alone; it holds %v", live)
	}
	wantError(t, errorOf(pkg.LoadIn(t.Context(), 0)), runtime.ErrInvalidInput, "null")
}

func TestImportsNeitherCompilerNorCgo(t *testing.T) {
	const module = "github.com/aotpack/aotpack/"
	leaves := []string{"aot/plan", "aot/tensor", "aot/toolchain", "aot/toolchain/cache", "aot/toolchain/scratch", "embed", "weights", "weights/zipfile"}
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{.ImportPath}}", ".")
	list.Env = append(list.Environ(), "CGO_ENABLED=0")
	paths := strings.Fields(string(must(list.Output())))
	if !slices.Contains(paths, module+"runtime/internal/driver") {
		t.Errorf("go list gave %v", paths)
	}
	for _, path := range paths {
		own, ok := strings.CutPrefix(path, module)
		if ok && !strings.HasPrefix(own, "runtime") && !slices.Contains(leaves, own) || path == "runtime/cgo" || strings.HasPrefix(path, "gorgonia") {
			t.Errorf("the runtime imports %s", path)
		}
	}
}
