package sim

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/toolchain"
)

func TestChooseHardware(t *testing.T) {
	const defaults = "sm_75 sm_80 sm_90a sm_100 sm_120 compute_80"
	for _, test := range []struct{ archs, wanted, want string }{
		{defaults, "", "sm_90a as 9.0"},
		{defaults, "90", "sm_90a as 9.0"},
		{defaults, "sm_80", "sm_80 as 8.0"},
		{defaults, "compute_80", "compute_80 as 8.7"},
		{"sm_75 sm_86 compute_90", "", "sm_86 as 8.6"},
		{"compute_80", "", "compute_80 as 8.0"},
		{"sm_80 sm_90a", "sm_86", "the package has no sm_86 kernels to simulate; it was built for sm_80, sm_90a"},
	} {
		h, err := chooseHardware(&plan.Manifest{Architectures: strings.Fields(test.archs)}, test.wanted)
		got := fmt.Sprintf("%s as %d.%d", h.name, h.major, h.minor)
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%q of %s: got %q, want %q", test.wanted, test.archs, got, test.want)
		}
	}
}

func TestPrepareNamesWhatIsWrong(t *testing.T) {
	for want, spoil := range map[string]func(*testing.T, fstest.MapFS, *plan.Kernel){
		"kernel builtins comes from builtins.py":   func(_ *testing.T, _ fstest.MapFS, k *plan.Kernel) { k.SourcePath = "builtins.py" },
		"cannot read kernel builtins":              func(_ *testing.T, f fstest.MapFS, k *plan.Kernel) { delete(f, k.SourcePath) },
		"not of the sizes that the manifest gives": func(_ *testing.T, _ fstest.MapFS, k *plan.Kernel) { k.ParamSizes = []uint32{8, 8} },
		"kernels/builtins.cu:1":                    func(_ *testing.T, f fstest.MapFS, k *plan.Kernel) { f[k.SourcePath].Data = []byte("nonsense;") },
		`CXX is "no such compiler"`:                func(t *testing.T, _ fstest.MapFS, _ *plan.Kernel) { t.Setenv("CXX", "no such compiler") },
	} {
		t.Run(want, func(t *testing.T) {
			files, m := testPackage(t, "builtins", "sm_86")
			spoil(t, files, m.Kernels[0])
			if _, err := Prepare(t.Context(), files, m, ""); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheCacheFollowsContents(t *testing.T) {
	files, m := testPackage(t, "faults", "sm_80")
	library := func() string {
		device, err := Prepare(t.Context(), files, m, "")
		if err != nil {
			t.Fatal(err)
		}
		return device.Library
	}
	first := library()
	files["kernels/include/aotpack/unused.cuh"] = &fstest.MapFile{Data: []byte("nonsense;")}
	if library() != first {
		t.Error("a header that no kernel includes changed the device")
	}
	prelude := files["kernels/include/aotpack/prelude.cuh"]
	prelude.Data = append(prelude.Data, '\n')
	if library() == first {
		t.Error("a change to an included header was missed")
	}
}

func TestAnotherProgramIsSteeredByItsEnvironment(t *testing.T) {
	files, m := testPackage(t, "faults", "sm_80")
	device, err := Prepare(t.Context(), files, m, "")
	if err != nil {
		t.Fatal(err)
	}
	compiler, err := toolchain.CXX()
	if err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(t.TempDir(), "program")
	build := exec.Command(compiler, "testdata/program.cpp", "-o", program, "-L"+filepath.Dir(device.Library), "-l:libcuda.so.1")
	if log, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	for setting, want := range map[string]string{
		"AOTPACK_SIM_ORDER=reverse": "wrong\n",
		"AOTPACK_SIM_FAIL_CALL=5":   "no start\n",
		"AOTPACK_SIM_REPORT=1":      "right\nsimulator: 7 driver calls, 3 live objects\n",
	} {
		command := exec.Command(program)
		command.Env = append(append(os.Environ(), "AOTPACK_SIM_ORDER=", setting), device.Environ()...)
		if got, err := command.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("%s: got %q and %v, want %q", setting, got, err, want)
		}
	}
}
