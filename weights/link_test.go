package weights

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/aotpack/aotpack/aot/toolchain"
)

func writeObject(t *testing.T, host string) string {
	t.Helper()
	var object bytes.Buffer
	if _, err := (Object{Host: host, Symbol: "w"}).Write(&object, func(io.Writer) error { return nil }); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "w.o")
	if err := os.WriteFile(path, object.Bytes(), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// linkedProtections links a shared library, and returns the bits of its first property.
func linkedProtections(t *testing.T, linker string, args ...string) uint32 {
	t.Helper()
	library := filepath.Join(t.TempDir(), "linked.so")
	if out, err := exec.CommandContext(t.Context(), linker, append(args, "-shared", "-o", library)...).CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("%s: %v\n%s", linker, err, out)
	}
	file, err := elf.Open(library)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	section := file.Section(".note.gnu.property")
	if section == nil {
		return 0
	}
	const bitsOffset = 24
	note, _ := section.Data()
	return binary.LittleEndian.Uint32(note[bitsOffset:])
}

func TestObjectKeepsAProgramsProtections(t *testing.T) {
	cxx, err := toolchain.CXX()
	if err != nil {
		t.Fatal(err)
	}
	protect := map[string]string{"amd64": "-fcf-protection=full", "arm64": "-mbranch-protection=standard"}[runtime.GOARCH]
	// The system's start files may themselves be unprotected.
	program := []string{protect, "-fPIC", "-nostdlib", "testdata/program.cpp"}
	alone, linked := linkedProtections(t, cxx, program...), linkedProtections(t, cxx, append(program, writeObject(t, ""))...)
	if alone == 0 || linked != alone {
		t.Errorf("the protections are %#b, and %#b with the object", alone, linked)
	}
}

func TestObjectClaimsEveryProtectionOfEachHost(t *testing.T) {
	lld, err := exec.LookPath("ld.lld")
	if err != nil {
		t.Skip("linking for another host needs ld.lld")
	}
	const ibt, shstk, bti, pac, gcs = 1, 2, 1, 2, 4
	for host, want := range map[string]uint32{HostX8664: ibt | shstk, HostAArch64: bti | pac | gcs} {
		if got := linkedProtections(t, lld, writeObject(t, host)); got != want {
			t.Errorf("%s: the protections are %#b, want %#b", host, got, want)
		}
	}
}
