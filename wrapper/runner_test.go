package wrapper_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/weights"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

type tensors = map[string]*tensor.Tensor

func writeTensors(t *testing.T, contents tensors) string {
	t.Helper()
	var file bytes.Buffer
	must(t, weights.WriteSafetensors(&file, contents))
	path := filepath.Join(t.TempDir(), "tensors.safetensors")
	must(t, os.WriteFile(path, file.Bytes(), 0o666))
	return path
}

func TestStandaloneProject(t *testing.T) {
	slow(t)
	b := newBench(t, wrappertest.Lookup(t, "lookup", 1), "sm_80")
	tree := build(t, b.dir, "")
	runner := filepath.Join(tree, "lookup_run")

	t.Run("ctest", func(t *testing.T) {
		ctest := filepath.Join(filepath.Dir(cmakeProgram(t)), "ctest")
		wantText(t, b.run(t, ctest, "--test-dir", tree, "--verbose"), `ok: sample "0", output "y": equal`, "0 tests failed out of 2")
	})
	t.Run("needs only system libraries", func(t *testing.T) { checkLibraries(t, runner) })
	t.Run("defines no symbol that another model does", func(t *testing.T) {
		strong := regexp.MustCompile(`(?m)^\w+ [TDBRC] (.*)$`).FindAllStringSubmatch(run(t, "nm", filepath.Join(tree, "liblookup.a")), -1)
		if i := slices.IndexFunc(strong, func(match []string) bool { return !strings.Contains(match[1], "lookup_") }); i >= 0 || len(strong) == 0 {
			t.Errorf("symbol %d is not named for the model: %q", i, strong)
		}
	})
	t.Run("commands", func(t *testing.T) { checkCommands(t, b, runner) })
	t.Run("installs for C", func(t *testing.T) { checkInstallation(t, b, tree) })
	t.Run("finds changes to what is linked", func(t *testing.T) { checkLinkedDamage(t, b, runner) })
	t.Run("runs no corrupted package", func(t *testing.T) { checkCorruptions(t, b, runner) })
	t.Run("finds changed files", func(t *testing.T) {
		flipByte(t, filepath.Join(b.dir, "weights/lookup_weights.o"), 1)
		out, _ := b.exit(t, runner, "validate")
		wantText(t, out, "weights/lookup_weights.o: changed")
		out, _ = b.exit(t, cmakeProgram(t), "--build", tree)
		wantText(t, out, "weights/lookup_weights.o has changed")
		flipByte(t, filepath.Join(b.dir, "manifest.pb"), 100)
		out, _ = b.exit(t, runner, "verify")
		wantText(t, out, "manifest.pb: changed or truncated")
		must(t, os.WriteFile(filepath.Join(b.dir, "manifest.pb"), []byte{1 << 3, 3}, 0o666))
		out, _ = b.exit(t, runner, "verify")
		wantText(t, out, "format version 3, which is newer")
	})
}

func checkLibraries(t *testing.T, program string) {
	file, err := elf.Open(program)
	must(t, err)
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	must(t, err)
	system := regexp.MustCompile(`^(lib(c|m|dl|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi)\.so|ld-linux)`)
	for _, library := range libraries {
		if !system.MatchString(library) {
			t.Errorf("%s needs %s", program, library)
		}
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_GNU_STACK && segment.Flags&elf.PF_X != 0 {
			t.Errorf("%s has an executable stack", program)
		}
	}
}

func checkCommands(t *testing.T, b bench, runner string) {
	in, want := wrappertest.LookupSample(1, 5, 8999)
	_, other := wrappertest.LookupSample(2, 5, 8999)
	outOfRange, _ := wrappertest.LookupSample(1, wrappertest.Rows)
	none, noRows := wrappertest.LookupSample(1)
	good, result := writeTensors(t, in), filepath.Join(t.TempDir(), "result")
	runOn := func(inputs tensors) []string { return []string{"run", writeTensors(t, inputs), result} }
	runOnHeader := func(header string) []string {
		path := filepath.Join(t.TempDir(), "crafted")
		must(t, os.WriteFile(path, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"1234"...), 0o666))
		return []string{"run", path, result}
	}

	b.checkCommandLines(t, runner, []commandLine{
		{[]string{"run", good, result}, 0, b.arch + " kernels on cuda:0"},
		{[]string{"validate", good, result}, 0, "equal"},
		{[]string{"validate", good, writeTensors(t, want)}, 0, "equal"},
		{[]string{"validate", writeTensors(t, none), writeTensors(t, noRows)}, 0, "equal"},
		{[]string{"validate", good, writeTensors(t, other)}, 1, `FAILED: sample`},
		{[]string{"validate", good, writeTensors(t, noRows)}, 1, "got float32[2 64], want float32[0 64]"},
		{[]string{"validate", good, good}, 1, `unknown output "ids"`},
		{[]string{"time", "--seconds=0.01", "--json"}, 0, `"median_us": `},
		{runOn(outOfRange), 1, `node "Gather_rows"`},
		{runOn(tensors{"ids": tensor.New(tensor.Int32, 2)}), 1, `input "ids" must be int64, not int32`},
		{runOn(tensors{"ids": tensor.New(tensor.Int64, 2, 2)}), 1, "must have rank 1: [n]"},
		{runOn(tensors{"ids": tensor.New(tensor.Int64, 4097)}), 1, `dimension "n" is 4097, outside its range of 0 to 4096`},
		{runOn(want), 1, `unknown input "y"; the model takes "ids"`},
		{runOn(tensors{}), 1, `missing input "ids"`},
		{[]string{"run", "README.md", result}, 1, "not a safetensors file"},
		{runOnHeader(strings.Repeat(" ", 32<<20+1)), 1, "the limit is 33554432"},
		{runOnHeader(`{"ids":{"dtype":"U8","shape":[` + strings.Repeat("1,", 64) + `4],"data_offsets":[0,4]}}`), 1, "rank 65, and the limit is 64"},
		{runOnHeader(`{"x":{"dtype":"U8","shape":[4],"data_offsets":[0,4]},"y":{"dtype":"U8","shape":[1],"data_offsets":[3,4]}}`), 1, "overlap"},
		{[]string{"run", "absent", result}, 1, "absent: No such file"},
		{[]string{"run", good, result, "--device", "99"}, 1, "no device cuda:99"},
		{[]string{"verify", "--package", "src"}, 1, "src/manifest.pb: No such file"},
		{[]string{"generate", "--ids=1"}, 1, "the package does not generate"},
		{[]string{"run", good}, 2, "run takes pairs of files"},
		{[]string{"time", "--seconds", "soon"}, 2, "--seconds takes a number"},
		{[]string{"--fast"}, 2, `unknown option "--fast"`},
		{nil, 2, "usage: lookup_run"},
	})
}
