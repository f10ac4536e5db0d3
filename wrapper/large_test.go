//go:build large

package wrapper_test

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/weights"
	"github.com/aotpack/aotpack/wrapper"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

var gigabytes = flag.Float64("gigabytes", 4.5, "the size of the weights; the test needs four times that of disk")

// writeLarge returns the model "lookup" for host, with so many gigabytes of zeros before its weights.
func writeLarge(t *testing.T, host, arch string, gigabytes float64) string {
	padding := int64(gigabytes*1e9) &^ 255
	small, files := wrappertest.Lookup(t, "lookup", 1).Compile(t, arch)
	m := proto.CloneOf(small)
	m.Host = host
	w := m.Weights
	blob := files[w.Path][w.FileOffset:]
	w.Size += padding
	for _, slot := range w.Slots {
		slot.Offset += padding
	}
	zeros, err := os.Open("/dev/zero")
	must(t, err)
	defer zeros.Close()
	fill := func(out io.Writer) error {
		if _, err := io.CopyN(out, zeros, padding); err != nil {
			return err
		}
		_, err := out.Write(blob)
		return err
	}
	var blocks plan.BlockSums
	must(t, fill(&blocks))
	project, err := wrapper.Generate(m, files, blocks.Sums)
	must(t, err)
	maps.Copy(files, project)
	dir := plantest.Write(t, small, files)

	// Only the object and the manifest are still the small package's.
	file, err := os.Create(filepath.Join(dir, w.Path))
	must(t, err)
	digest, object := plan.NewDigest(), weights.Object{Host: host, Symbol: wrapper.WeightsSymbol(m), Size: w.Size}
	w.FileOffset, err = object.Write(io.MultiWriter(file, digest), fill)
	must(t, err)
	must(t, file.Close())
	m.Files = small.Files
	m.Files[slices.Index(m.Files, m.FileAt(w.Path))] = digest.File(w.Path)
	encoded, err := plan.Encode(m)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, plan.ManifestName), encoded, 0o666))
	return dir
}

// linkEachWay builds the package statically and shared, with GNU ld and with lld.
func linkEachWay(t *testing.T, dir string, check func(t *testing.T, runner string), options ...string) {
	lld, err := exec.LookPath("ld.lld")
	must(t, err)
	for _, linker := range []string{"bfd", "lld"} {
		for _, shared := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s shared=%t", linker, shared), func(t *testing.T) {
				flags := "-fuse-ld=" + linker
				if linker == "lld" {
					flags += " -B" + filepath.Dir(lld) // a cross compiler does not search the PATH for it
				}
				tree := build(t, dir, "", append(options, "-Dlookup_VERIFY=OFF", fmt.Sprint("-DBUILD_SHARED_LIBS=", shared),
					"-DCMAKE_EXE_LINKER_FLAGS="+flags, "-DCMAKE_SHARED_LINKER_FLAGS="+flags)...)
				check(t, filepath.Join(tree, "lookup_run"))
			})
		}
	}
}

func newLargeBench(t *testing.T, gigabytes float64) bench {
	device, arch := plantest.Target("sm_80")
	b := bench{dir: writeLarge(t, "", arch, gigabytes), arch: arch}
	if device == "sim" {
		b.environ = b.simulator(t)
	}
	return b
}

func TestLinkerScriptIsInstalled(t *testing.T) {
	b := newLargeBench(t, 0.55)
	spaced := filepath.Join(t.TempDir(), "my package")
	must(t, os.Rename(b.dir, spaced))
	b.dir = spaced
	tree := build(t, b.dir, "")
	wantText(t, readFile(t, tree, "lookup.pc"), "lookup_weights.ld")
	checkInstallation(t, b, tree)
}

// The sample reads the table's last row.
func TestLargeWeights(t *testing.T) {
	b := newLargeBench(t, *gigabytes)
	linkEachWay(t, b.dir, func(t *testing.T, runner string) {
		wantText(t, b.run(t, runner, "validate", "--no-verify"), `ok: sample "0"`)
	})
}

// This needs Debian's g++-aarch64-linux-gnu and qemu-user. The emulator has no driver, so the runner
// can only start.
func TestLargeWeightsForAArch64(t *testing.T) {
	b := bench{dir: writeLarge(t, weights.HostAArch64, "sm_80", *gigabytes)}
	linkEachWay(t, b.dir, func(t *testing.T, runner string) {
		out, _ := b.exit(t, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", runner, "validate", "--no-verify")
		wantText(t, out, "no NVIDIA driver was found")
	}, "-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++")
}
