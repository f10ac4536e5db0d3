package wrapper_test

import (
	"crypto/sha256"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/toolchain"
	"github.com/aotpack/aotpack/runtime"
	"github.com/aotpack/aotpack/runtime/sim"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

var must = wrappertest.Must

// slow marks a test that builds the whole runtime.
func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a C++ project")
	}
	t.Parallel()
}

// A bench is a package, and the environment in which programs find a device for it.
type bench struct {
	dir     string
	arch    string
	environ []string
}

// newBench writes a package for the GPU if it can run arch, and otherwise for the simulator.
func newBench(t *testing.T, p *plantest.Plan, arch string) bench {
	t.Helper()
	device, arch := plantest.Target(arch)
	b := bench{dir: wrappertest.Write(t, p, arch), arch: arch}
	if device == "sim" {
		b.environ = b.simulator(t)
	}
	t.Logf("%s kernels on %s", arch, device)
	return b
}

// simulated writes a package for the simulator, even if there is a GPU.
func simulated(t *testing.T, p *plantest.Plan, arch string) bench {
	t.Helper()
	b := bench{dir: wrappertest.Write(t, p, arch), arch: arch}
	b.environ = b.simulator(t)
	return b
}

func (b bench) simulator(t *testing.T) []string { return b.simulatedDevice(t).Environ() }

func (b bench) simulatedDevice(t *testing.T) *sim.Device {
	t.Helper()
	device, err := sim.Prepare(t.Context(), os.DirFS(b.dir), b.manifest(t), b.arch)
	must(t, err)
	return device
}

// loadOnSimulator loads the package in the Go runtime until the test ends.
func (b bench) loadOnSimulator(t *testing.T) *runtime.Model {
	t.Helper()
	pkg, err := runtime.Open(b.dir)
	must(t, err)
	plantest.CloseAtEnd(t, pkg)
	model, err := pkg.Load(t.Context(), "sim")
	must(t, err)
	plantest.CloseAtEnd(t, model)
	return model
}

// exit runs a program, and returns its output and exit status.
func (b bench) exit(t testing.TB, program string, args ...string) (string, int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), b.environ...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// run is like exit for a program that must succeed.
func (b bench) run(t testing.TB, program string, args ...string) string {
	t.Helper()
	out, status := b.exit(t, program, args...)
	if status != 0 {
		t.Fatalf("%s %q: exit status %d\n%s", program, args, status, out)
	}
	return out
}

// A commandLine is a runner's arguments, with its exit status and a part of its output.
type commandLine struct {
	args   []string
	status int
	text   string
}

func (b bench) checkCommandLines(t *testing.T, runner string, lines []commandLine) {
	t.Helper()
	for _, c := range lines {
		out, status := b.exit(t, runner, c.args...)
		if wantText(t, out, c.text); status != c.status {
			t.Errorf("%q: exit status %d, want %d\n%s", c.args, status, c.status, out)
		}
	}
}

// run is like bench.run for a program that needs no device.
func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	return bench{}.run(t, program, args...)
}

func cmakeProgram(t *testing.T) string {
	t.Helper()
	cmake, err := toolchain.CMake(t.Context(), toolchain.Settings{})
	must(t, err)
	return cmake
}

func compiler(t testing.TB) string {
	t.Helper()
	cxx, err := toolchain.CXX()
	must(t, err)
	return cxx
}

// build builds a CMake project, unoptimised and with warnings as errors, and returns the build tree.
func build(t *testing.T, source, cxxFlags string, options ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "build tree")
	options = append(options, "--no-warn-unused-cli", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror "+cxxFlags)
	out := run(t, cmakeProgram(t), wrappertest.Configure(t, source, dir, options...)...)
	if out += run(t, cmakeProgram(t), "--build", dir); strings.Contains(strings.ToLower(out), "warning") {
		t.Errorf("the build has warnings:\n%s", out)
	}
	return dir
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

// flipByte changes a file's byte at an offset from its end.
func flipByte(t *testing.T, path string, fromEnd int) {
	t.Helper()
	data := []byte(readFile(t, path))
	data[len(data)-fromEnd] ^= 1
	must(t, os.WriteFile(path, data, 0o666))
}

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func sha256Of(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}
