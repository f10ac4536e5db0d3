package main

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

func (b packageBench) wantRefusal(want string, args ...string) {
	b.Helper()
	if message := b.refusal(args...); !strings.Contains(message, want) || len(message) > 2000 {
		b.Errorf("%q said %.2000q, want %q", args, message, want)
	}
}

// writeSparse writes a file of 4 GiB, with zeros after its start.
func (b packageBench) writeSparse(name string, start []byte) {
	b.write(name, start)
	wrappertest.Must(b, os.Truncate(b.path(name), 4<<30))
}

// writeZIP writes entries without contents, whatever sizes they state, and an archive's checksum.
func (b packageBench) writeZIP(name string, count int, entry zip.FileHeader) {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for i := range count {
		header := entry
		header.Name = fmt.Sprint(i, entry.Name)
		_, err := w.CreateRaw(&header)
		wrappertest.Must(b, err)
	}
	wrappertest.Must(b, w.SetComment("aotpack archive 1, crc32c 00000000"))
	wrappertest.Must(b, w.Close())
	body, sum := file.Bytes()[:file.Len()-8], plan.NewChecksum()
	sum.Write(body)
	b.write(name, fmt.Appendf(body, "%08x", sum.Sum32()))
}

func TestPackageLimitsHoldInTwoGigabytes(t *testing.T) {
	if testing.Short() {
		t.Skip("decodes the largest manifest")
	}
	t.Parallel()
	b := newPackageBench(t)

	// The package is of format 1, so these go through the migration as well.
	const manifest, entriesField, variantsField, nameField, buffersField, launchesField = "pkg/manifest.pb", 21, 15, 1, 5, 6
	body := plantest.Unseal(b.read(b.path(manifest)))
	field := func(number protowire.Number, contents ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(contents...))
	}
	empties := func(number protowire.Number, count int) []byte { return bytes.Repeat(field(number), count) }
	startsBranch := field(launchesField, protowire.AppendTag(nil, 12, protowire.VarintType), []byte{1})
	for want, added := range map[string][]byte{
		"records, and the limit is 4194304": field(variantsField, empties(launchesField, 16_000_000)),
		// Launches are the largest records in memory, and in a branch they need no step each.
		`"" is not a C identifier`:        field(variantsField, startsBranch, empties(launchesField, 1<<22-1000)),
		"entries, and the limit is 64":    empties(entriesField, 1<<22-1000),
		"variants, and the limit is 4096": empties(variantsField, 300_000),
		"name, and the limit is 1024":     field(variantsField, field(nameField, make([]byte, 4<<20)), empties(buffersField, 500_000)),
	} {
		b.write(manifest, plantest.Seal(append(body, added...)))
		b.wantRefusal(want, "inspect", "pkg")
	}
	b.writeSparse(manifest, body)
	b.wantRefusal("the limit is 33554432", "inspect", "pkg")

	comment := strings.Repeat("c", 60_000)
	b.writeZIP("directory.aotpkg", 1000, zip.FileHeader{Comment: comment})
	b.wantRefusal("directory is past the limit", "inspect", "directory.aotpkg")
	b.writeZIP("many.aotpkg", plan.MaxFiles+2, zip.FileHeader{})
	b.wantRefusal("the limit is 65536", "inspect", "many.aotpkg")
	b.writeZIP("deep.aotpkg", 100, zip.FileHeader{Name: strings.Repeat("/a", 30_000)})
	b.wantRefusal("512 bytes and 16 levels", "inspect", "deep.aotpkg")
	b.writeZIP("large.aotpkg", 1, zip.FileHeader{UncompressedSize64: 3 << 30})
	b.wantRefusal("1024 times the archive's size", "archive", "large.aotpkg", "-o", "out")

	b.writeZIP("directory.npz", 1000, zip.FileHeader{Comment: comment})
	b.writeZIP("large.npz", 20, zip.FileHeader{UncompressedSize64: 200 << 20})
	b.writeSparse("header.safetensors", binary.LittleEndian.AppendUint64(nil, 3<<30))
	b.writeSparse("header.npy", binary.LittleEndian.AppendUint32([]byte("\x93NUMPY\x02\x00"), 3<<30))
	wrappertest.Must(t, os.Symlink("/dev/zero", b.path("endless.safetensors")))
	for inputs, want := range map[string]string{
		"directory.npz": "directory is past the limit", "large.npz": "limit of 256 MiB plus 32 times",
		"header.safetensors": "the limit is 33554432", "header.npy": "the limit is 65536", "endless.safetensors": "not a regular file",
	} {
		b.wantRefusal(want, "run", "pkg.aotpkg", "--device", "sim", "--inputs", inputs, "-o", "out")
	}
}
