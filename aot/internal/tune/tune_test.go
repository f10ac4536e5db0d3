package tune

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// inPlace is the plan that the compiler makes for x += y: it restores the kernel's x from the
// caller's, and then runs the kernel, which ends with the given statement.
func inPlace(restores bool, last string) *plantest.Plan {
	const n = 32
	p := plantest.New("add")
	x, y, z := p.Input("x", tensor.Float32, n), p.Input("y", tensor.Float32, n), p.Output("z", tensor.Float32, n)
	launch := func(name, body string, from any) {
		p.Kernel(name, fmt.Sprintf(`extern "C" __global__ void %s(const float* from, volatile float* to) { int i = threadIdx.x; %s }`, name, body))
		p.Launch(plantest.Launch{Kernel: name, Grid: []any{1}, Block: []uint32{n}, Args: []any{from, z}})
	}
	if restores {
		launch("restore", "to[i] = from[i];", x)
	}
	launch("add", "to[i] = (to[i] == to[i] ? to[i] : 0) + from[i]; "+last, y)
	return p
}

// job tunes over plans, the first of them first, on the GPU if there is one.
func job(t *testing.T, notices *strings.Builder, plans ...*plantest.Plan) Job {
	if testing.Short() {
		t.Skip("starts a process for each trial")
	}
	device, arch := plantest.Target("sm_80")
	choice, compiled := Choice{Key: Key{"add", "32", arch}}, map[string]*Compiled{}
	for i, p := range plans {
		m, files := p.Compile(t, arch)
		choice.Candidates = append(choice.Candidates, fmt.Sprint("config", i))
		compiled[choice.Candidates[i]] = &Compiled{m, files, map[Key][]string{choice.Key: {"add"}}}
	}
	return Job{
		Choices: []Choice{choice}, Base: plans[0].Write(t, arch), Device: device, Patience: 2 * time.Second,
		Compile: func(_ context.Context, picks Picks) (*Compiled, error) { return compiled[picks[choice.Key]], nil },
		Noticef: func(format string, args ...any) { fmt.Fprintf(notices, format+"\n", args...) },
	}
}

// A trial compares the outputs after all its timed runs with those of a single run.
func TestTrialsLeaveAMutatedArgumentAsOneRunWould(t *testing.T) {
	var notices strings.Builder
	restoring := job(t, &notices, inPlace(true, ""))
	restoring.Choices = append(restoring.Choices, Choice{Key{Kernel: "never launched"}, []string{"a", "b"}})
	if records, err := Run(t.Context(), restoring); err != nil || len(records) != 1 {
		t.Errorf("with restoring: %v, %v", records, err)
	}
	if _, err := Run(t.Context(), job(t, &notices, inPlace(false, ""))); err == nil || !strings.Contains(err.Error(), `output "z" disagrees`) {
		t.Errorf("without restoring: %v", err)
	}
}

func TestHangingCandidateIsDropped(t *testing.T) {
	var notices strings.Builder
	j := job(t, &notices, inPlace(true, ""), inPlace(true, "while (to[i] == to[i]) {}"))
	j.Device = "sim" // A GPU that others share is not the place for this.
	records, err := Run(t.Context(), j)
	if err != nil || records[0].Config != "config0" || !strings.Contains(notices.String(), "Dropped config1 for add (32): it did not finish") {
		t.Errorf("%v, %v\n%s", records, err, &notices)
	}
}

func TestFilesMergeByConcatenation(t *testing.T) {
	key, other := Key{"k", "float16[8]", "sm_90a"}, Key{"a", "float16[8]", "sm_80"}
	path := filepath.Join(t.TempDir(), "tuning.toml")
	var joined []byte
	for _, records := range [][]Record{
		{{Key: key, GPU: "H100", Config: "stale"}, {Key: other, GPU: "A100", Config: "kept"}, {Key: key, GPU: "H100", Config: "old"}},
		{{Key: key, GPU: "H200", Config: "new", Binary: Binary{"NVRTC 12.9", "ab"}}},
	} {
		path := filepath.Join(t.TempDir(), "tuning.toml")
		if _, err := Update(path, records); err != nil {
			t.Fatal(err)
		}
		data, _ := os.ReadFile(path)
		joined = append(joined, data...)
	}
	read := func(data []byte) (*File, error) {
		if err := os.WriteFile(path, data, 0o666); err != nil {
			t.Fatal(err)
		}
		return ReadFile(path)
	}
	f, err := read(joined)
	if err != nil {
		t.Fatal(err)
	}
	first, _ := f.Find(other)
	if last, _ := f.Find(key); len(f.Records) != 3 || first.Config != "kept" || last.Config != "new" || last.SHA256 != "ab" {
		t.Errorf("got %+v from\n%s", f.Records, joined)
	}
	for _, text := range []string{"<<<<<<< HEAD\n", "model = 'a.onnx'\n"} {
		if _, err := read([]byte(text)); err == nil {
			t.Errorf("%q was taken for a tuning file, which tuning would overwrite", text)
		}
	}
}

func TestOnlyTuningFilesAreRewritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mine")
	for _, text := range []string{"# Notes\n", "name = 'net'\n[[tuned]]\nkernel = 'k'\n", "plain text"} {
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		_, err := Update(path, []Record{{Config: "new"}})
		if left, _ := os.ReadFile(path); err == nil || string(left) != text {
			t.Errorf("%q became %q, with the error %v", text, left, err)
		}
	}
}

func TestBuildsThatShareAFileKeepEachOthersRecords(t *testing.T) {
	const builds = 8
	path := filepath.Join(t.TempDir(), "tuning.toml")
	var group sync.WaitGroup
	for i := range builds {
		group.Go(func() {
			if _, err := Update(path, []Record{{Key: Key{Kernel: fmt.Sprint(i)}}}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if f, err := ReadFile(path); err != nil || len(f.Records) != builds {
		t.Errorf("got %+v, %v", f, err)
	}
}

func TestFullDiskLeavesTheFileAsItWas(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "tuning.toml"), filepath.Join(dir, "link.toml")
	var usual unix.Rlimit
	if err := errors.Join(os.WriteFile(path, nil, 0o666), os.Symlink(path, link), unix.Getrlimit(unix.RLIMIT_FSIZE, &usual)); err != nil {
		t.Fatal(err)
	}
	const room = 1 << 20
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	_, fits := Update(link, []Record{{Config: "kept"}})
	_, overflows := Update(link, []Record{{Config: strings.Repeat("x", room)}})
	if err := errors.Join(unix.Setrlimit(unix.RLIMIT_FSIZE, &usual), fits); err != nil || !errors.Is(overflows, unix.EFBIG) {
		t.Fatalf("got %v and %v", err, overflows)
	}
	left, _ := os.ReadDir(dir)
	if f, err := ReadFile(path); err != nil || len(f.Records) != 1 || f.Records[0].Config != "kept" || len(left) != 2 {
		t.Errorf("got %v, and the folder holds %v", err, left)
	}
}
