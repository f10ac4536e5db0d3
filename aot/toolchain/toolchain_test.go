package toolchain

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o777); err != nil {
		t.Fatal(err)
	}
}

// bareMachine clears every setting, and returns the PATH's only folder.
func bareMachine(t *testing.T) string {
	t.Helper()
	for _, name := range strings.Fields("AOTPACK_NVRTC CUDA_HOME CUDA_PATH LD_LIBRARY_PATH VIRTUAL_ENV CONDA_PREFIX CONDA_EXE MAMBA_EXE CXX") {
		t.Setenv(name, "")
	}
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("AOTPACK_CACHE", t.TempDir())
	return bin
}

func fakeNVRTC(t *testing.T, folder string, major, minor int) (root, library string) {
	t.Helper()
	root = filepath.Join(t.TempDir(), "odd [name]")
	library = filepath.Join(root, folder, fmt.Sprintf("libnvrtc.so.%d", major))
	write(t, library, "")
	write(t, filepath.Join(root, folder, fmt.Sprintf("libnvrtc-builtins.so.%d.%d", major, minor)), "")
	return root, library
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestNVRTCIsFoundWhereUsersHaveIt(t *testing.T) {
	for variable, folder := range map[string]string{
		"AOTPACK_NVRTC":   "nvidia/cu13/lib",
		"CUDA_HOME":       "targets/x86_64-linux/lib",
		"LD_LIBRARY_PATH": ".",
		"VIRTUAL_ENV":     "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib",
		"CONDA_PREFIX":    "lib",
	} {
		bareMachine(t)
		tooOld, _ := fakeNVRTC(t, "lib64", 12, 4)
		t.Setenv("CUDA_HOME", tooOld)
		root, library := fakeNVRTC(t, folder, 12, 9)
		t.Setenv(variable, root)
		if files, err := NVRTC(t.Context(), "", Settings{Offline: true}); files.Library != library {
			t.Errorf("%s: got %+v, %v", variable, files, err)
		}
	}
}

func TestNVRTCSettingIsFinal(t *testing.T) {
	bareMachine(t)
	home, _ := fakeNVRTC(t, "lib64", 13, 0)
	t.Setenv("CUDA_HOME", home)
	_, library := fakeNVRTC(t, ".", 12, 4)
	files, err := NVRTC(t.Context(), library, Settings{})
	if err != nil || files.Minor != 4 {
		t.Fatalf("got %+v, %v", files, err)
	}
	if err := os.Remove(files.Builtins); err != nil {
		t.Fatal(err)
	}
	_, err = NVRTC(t.Context(), library, Settings{})
	wantError(t, err, "libnvrtc-builtins")
}

func TestMissingTools(t *testing.T) {
	bareMachine(t)
	_, err := CMake(t.Context(), Settings{Offline: true})
	wantError(t, err, "--offline forbids")
	_, err = CMake(t.Context(), Settings{})
	wantError(t, err, "no pip or conda")
	_, err = BuildTool(t.Context(), Settings{Offline: true})
	wantError(t, err, "install it or make")
	_, err = CXX()
	wantError(t, err, "no C++ compiler")
}

// fakeConda installs CMake and NVRTC, records the given hash, and ends with the given status.
func fakeConda(t *testing.T, bin, hash string, status int) {
	t.Helper()
	write(t, filepath.Join(bin, "conda"), fmt.Sprintf(`#!/bin/sh
PATH=/bin:/usr/bin
echo called >> "$0.calls"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" "$2/lib" "$2/conda-meta" && cd "$2"
touch bin/cmake lib/libnvrtc.so.12 lib/libnvrtc-builtins.so.12.9
echo '{"sha256": "%s"}' | tee conda-meta/cmake-%s-0.json > conda-meta/cuda-nvrtc-%s-0.json
echo last words
exit %d
`, hash, pinnedCMake.version, pinnedNVRTC.version, status))
}

func TestFetchIsWholeOrAbsentAndHappensOnce(t *testing.T) {
	bin := bareMachine(t)
	pinned := pinnedCMake.conda.sha256[0]
	fakeConda(t, bin, pinned, 1)
	_, err := CMake(t.Context(), Settings{})
	wantError(t, err, "last words")
	fakeConda(t, bin, "another", 0)
	_, err = CMake(t.Context(), Settings{})
	wantError(t, err, "pinned hash")
	if path, err := CMake(t.Context(), Settings{Offline: true}); err == nil {
		t.Fatalf("a failed fetch left %s", path)
	}

	fakeConda(t, bin, pinned, 0)
	var group errgroup.Group
	for range 3 {
		group.Go(func() error {
			_, err := CMake(t.Context(), Settings{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	if _, err := CMake(t.Context(), Settings{Offline: true}); err != nil {
		t.Errorf("the fetched copy is not used offline: %v", err)
	}
	if calls := condaCalls(bin); calls != 3 {
		t.Errorf("want two failures and one fetch, got %d calls", calls)
	}
}

func condaCalls(bin string) int {
	calls, _ := os.ReadFile(filepath.Join(bin, "conda.calls"))
	return bytes.Count(calls, []byte("called"))
}

func TestThePinnedNVRTCIsPreferred(t *testing.T) {
	bin := bareMachine(t)
	later, _ := fakeNVRTC(t, "lib64", 13, 0)
	t.Setenv("CUDA_HOME", later)
	want := func(when string, s Settings, major, calls int) {
		t.Helper()
		if files, err := NVRTC(t.Context(), "", s); err != nil || files.Major != major || condaCalls(bin) != calls {
			t.Errorf("%s: got %+v, %v after %d fetches", when, files, err, condaCalls(bin))
		}
	}
	fakeConda(t, bin, "", 1)
	pinned, _ := fakeNVRTC(t, "lib", 12, 9)
	t.Setenv("CONDA_PREFIX", pinned)
	want("with both installed", Settings{}, 12, 0)
	t.Setenv("CONDA_PREFIX", "")
	if files, _ := NVRTC(t.Context(), "", Settings{Offline: true}); files.Major == 12 {
		t.Skipf("the machine has the pinned NVRTC at %s", files.Library)
	}

	want("offline", Settings{Offline: true}, 13, 0)
	var log strings.Builder
	want("when the fetch fails", Settings{Log: &log}, 13, 1)
	if !strings.Contains(log.String(), "using NVRTC 13.0") {
		t.Errorf("the log is %q", log.String())
	}
	want("soon after", Settings{}, 13, 1)
	fakeConda(t, bin, pinnedNVRTC.conda.sha256[0], 0)
	t.Setenv("HTTPS_PROXY", "mended")
	want("with other settings", Settings{}, 12, 2)
	want("offline, once fetched", Settings{Offline: true}, 12, 2)
	t.Setenv("AOTPACK_NVRTC", later)
	want("when another is named", Settings{}, 13, 2)
}

func TestToolsThatAreTooOldArePassedOver(t *testing.T) {
	early, late := bareMachine(t), t.TempDir()
	t.Setenv("PATH", early+":"+late)
	script := func(dir, name, command string) string {
		write(t, filepath.Join(dir, name), "#!/bin/sh\n"+command)
		return filepath.Join(dir, name)
	}
	script(early, "cmake", "echo cmake version 3.9.6")
	script(early, "ninja", "echo 1.2.0")
	script(early, "c++", "exit 1")
	offline := Settings{Offline: true}
	_, err := CMake(t.Context(), offline)
	wantError(t, err, "3.18 or later")
	_, err = CXX()
	wantError(t, err, "cannot compile C++17")

	for want, find := range map[string]func() (string, error){
		script(late, "cmake", "echo cmake version 4.0.1"): func() (string, error) { return CMake(t.Context(), offline) },
		script(late, "make", ""):                          func() (string, error) { return BuildTool(t.Context(), offline) },
		script(late, "clang++", ""):                       CXX,
	} {
		if got, err := find(); got != want {
			t.Errorf("got %q, %v, want %s", got, err, want)
		}
	}
}

func TestDamagedToolIsFetchedAgain(t *testing.T) {
	fakeConda(t, bareMachine(t), pinnedCMake.conda.sha256[0], 0)
	path, err := CMake(t.Context(), Settings{})
	if err != nil {
		t.Fatal(err)
	}
	write(t, path, "damage")
	_, err = CMake(t.Context(), Settings{Offline: true})
	wantError(t, err, "--offline forbids")
	_, err = CMake(t.Context(), Settings{})
	if got, _ := os.ReadFile(path); err != nil || len(got) > 0 {
		t.Errorf("the tool is %q, %v", got, err)
	}
}

func TestPipChecksTheHashAndObeysOnlyWhereToLook(t *testing.T) {
	if testing.Short() {
		t.Skip("runs pip")
	}
	clients := findClients(t.Context())
	if len(clients) == 0 || clients[0].name != "pip" {
		if os.Getenv("CI") != "" {
			t.Fatal("pip is missing")
		}
		t.Skip("pip is missing")
	}
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for name, text := range map[string]string{
		"tool/file":                   "contents",
		"tool-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n",
		"tool-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"tool-1.0.dist-info/RECORD":   "",
	} {
		w, err := archive.Create(name)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(w, text)
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	wheels := t.TempDir()
	write(t, filepath.Join(wheels, "tool-1.0-py3-none-any.whl"), wheel.String())
	other, config := filepath.Join(wheels, "other.txt"), filepath.Join(wheels, "pip.conf")
	write(t, other, "tool==2.0")
	settings := map[string]string{
		"require-virtualenv": "1", "dry-run": "1", "user": "1", "no-binary": ":all:", "platform": "win_amd64", "python-version": "2.7",
		"prefix": t.TempDir(), "root": t.TempDir(), "target": t.TempDir(), "constraint": other, "requirement": other, "editable": wheels,
	}
	text := "[install]\nno-index = 1\nfind-links = " + wheels + "\n"
	for name, value := range settings {
		text += name + " = " + value + "\n"
		t.Setenv("PIP_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")), value)
	}
	write(t, config, text)
	t.Setenv("PIP_CONFIG_FILE", config)
	t.Setenv("PIP_FIND_LINKS", "")

	install := func(hashed []byte) (string, error) {
		p := pin{version: "1.0", pip: distribution{"tool", "tool/file", []string{fmt.Sprintf("%x", sha256.Sum256(hashed))}}}
		dir := t.TempDir()
		return filepath.Join(dir, p.pip.file), p.install(t.Context(), clients[0], dir)
	}
	_, err := install(nil)
	wantError(t, err, "Expected sha256")
	path, err := install(wheel.Bytes())
	if got, _ := os.ReadFile(path); string(got) != "contents" {
		t.Errorf("installed %q, %v", got, err)
	}
}
