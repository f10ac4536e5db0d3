package embed

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
)

func TestPickByNeeds(t *testing.T) {
	for line := range strings.Lines(string(readFile(t, "testdata/needs.tsv"))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		row := strings.Split(strings.TrimSpace(line), "\t")
		var d Device
		scan(t, strings.Join(row[1:5], " "), &d.Major, &d.Minor, &d.Driver, &d.SharedBytes)
		var archs []string
		needs := map[string]Needs{}
		for offer := range strings.SplitSeq(row[0], ",") {
			var arch string
			var n Needs
			scan(t, strings.ReplaceAll(offer, ":", " "), &arch, &n.Driver, &n.SharedBytes)
			archs, needs[arch] = append(archs, arch), n
		}
		got, err := d.Pick(archs, func(arch string) Needs { return needs[arch] })
		if isError := strings.Contains(row[5], " "); got != row[5] && (!isError || !strings.Contains(fmt.Sprint(err), row[5])) {
			t.Errorf("%q: got %q, %v", row, got, err)
		}
	}
}

// Each file is an empty kernel, named for the release of ptxas that assembled it, and its target.
func TestCubinsOfEachRelease(t *testing.T) {
	for name, driver := range map[string]Version{
		"12.1-sm_90": 12000, "12.1-sm_90a": 12000, "12.9-sm_100": 12080, "12.9-sm_100a": 12080, "12.9-sm_100f": 12090,
		"13.0-sm_80": 13000, "13.0-sm_90a": 13000, "13.3-sm_120": 13000, "13.3-sm_120a": 13000, "13.3-sm_120f": 13000,
	} {
		c, err := ReadCubin(readFile(t, filepath.Join("testdata", name+".cubin")))
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasSuffix(name, "-"+c.Arch.String()) || c.Driver != driver {
			t.Errorf("%s is read as %v for CUDA %v, want CUDA %v", name, c.Arch, c.Driver, driver)
		}
	}
}

func TestDriverForPTX(t *testing.T) {
	for version, want := range map[string]string{
		"7.8": "driver 525 (CUDA 12.0)", "8.5": "driver 555 (CUDA 12.5)", "8.7": "driver 570 (CUDA 12.8)",
		"8.8": "driver 575 (CUDA 12.9)", "9.0": "driver 580 (CUDA 13.0)", "10.2": "a driver for CUDA 14.2",
	} {
		p, err := ReadPTX("// .version 1.0\n.version " + version + "\n.target sm_80\n")
		if err != nil || p.Driver.Driver() != want {
			t.Errorf("PTX %s gave %+v, %v; want %s", version, p, err, want)
		}
	}
}

func TestStaticSharedMemoryOfPTX(t *testing.T) {
	p, err := ReadPTX(string(readFile(t, "testdata/shared.ptx")))
	if err != nil {
		t.Fatal(err)
	}
	for entry, want := range map[string]int{"first": 1000 + 4 + 4 + 2*3*16, "second": 5000, "third": 0} {
		if got := p.StaticSharedBytes(entry); got != want {
			t.Errorf("%s has %d bytes, want %d", entry, got, want)
		}
	}
}

func TestNeedsThatAreNotRecorded(t *testing.T) {
	m := &plan.Manifest{
		Provenance: &plan.Provenance{NvrtcVersion: "12.9"},
		Kernels:    []*plan.Kernel{{Name: "second", Images: []*plan.Image{{Architecture: "compute_80", Path: "testdata/shared.ptx"}}}},
		Entries: []*plan.Entry{{
			Dims: []*plan.Dim{{Max: 700}}, Exprs: []*plan.Expr{{Op: plan.Expr_DIM}},
			Variants: []*plan.Variant{{Architectures: []string{"compute_80"}, Steps: []*plan.Step{new(plan.Launch).Step()}}},
		}},
	}
	absent := func(string) ([]byte, error) { return nil, fs.ErrNotExist }
	measured, guessed := NeedsOf(m, "compute_80", os.ReadFile), NeedsOf(m, "compute_80", absent)
	if err := RecordNeeds(m, map[string][]byte{"testdata/shared.ptx": readFile(t, "testdata/shared.ptx")}); err != nil {
		t.Fatal(err)
	}
	if recorded := NeedsOf(m, "compute_80", absent); measured != (Needs{13010, 5700}) || recorded != measured || guessed != (Needs{12090, 700}) {
		t.Errorf("measured %v, recorded %v, and guessed %v", measured, recorded, guessed)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func scan(t *testing.T, text string, values ...any) {
	t.Helper()
	if _, err := fmt.Sscan(text, values...); err != nil {
		t.Fatal(err)
	}
}
