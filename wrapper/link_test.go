package wrapper_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

func TestSharedLibraryWithExternalWeights(t *testing.T) {
	slow(t)
	p := wrappertest.Lookup(t, "lookup", 1)
	p.Manifest.Weights.External = true
	b := newBench(t, p, "sm_80")
	spaced := filepath.Join(t.TempDir(), "my package, v2")
	must(t, os.Rename(b.dir, spaced))
	b.dir = spaced
	tree := build(t, b.dir, "", "-DBUILD_SHARED_LIBS=ON")

	t.Run("exports only the C interface", func(t *testing.T) { checkExports(t, b, tree, "lookup") })
	t.Run("installs for C", func(t *testing.T) { checkInstallation(t, b, tree, b.dir) })
	t.Run("runs no corrupted package", func(t *testing.T) { checkCorruptions(t, b, filepath.Join(tree, "lookup_run")) })
	t.Run("checks a resealed manifest", func(t *testing.T) { checkResealedManifests(t, b, filepath.Join(tree, "lookup_run")) })
	t.Run("checks the weights as it uploads them", func(t *testing.T) {
		file := filepath.Join(b.dir, "weights/lookup_weights.safetensors")
		flipByte(t, file, 1)
		out, _ := b.exit(t, filepath.Join(tree, "lookup_run"), "validate", "--no-verify")
		wantText(t, out, "lookup_weights.safetensors: changed since")
		must(t, os.Truncate(file, 5000))
		out, _ = b.exit(t, filepath.Join(tree, "lookup_run"), "validate", "--no-verify")
		wantText(t, out, "lookup_weights.safetensors: changed or truncated: it has 5000 bytes")
	})
}

func checkExports(t *testing.T, b bench, tree, name string) {
	library := filepath.Join(tree, "lib"+name+".so")
	checkLibraries(t, library)
	declared := regexp.MustCompile(`(?m)^\w.* (`+name+`_\w+)\(`).FindAllStringSubmatch(readFile(t, b.dir, "include", name+".h"), -1)
	var want []string
	for _, match := range declared {
		want = append(want, match[1])
	}
	if got := exported(t, library); len(got) == 0 || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the library exports %q, and the header declares %q", got, want)
	}
}

func exported(t *testing.T, library string) (names []string) {
	file, err := elf.Open(library)
	must(t, err)
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	must(t, err)
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF {
			names = append(names, symbol.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// checkInstallation installs the model "lookup", moves it, and builds a C99 program against it
// through both find_package and pkg-config.
func checkInstallation(t *testing.T, b bench, tree string, args ...string) {
	first, prefix := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "moved")
	run(t, cmakeProgram(t), "--install", tree, "--prefix", first)
	must(t, os.Rename(first, prefix))
	wantText(t, b.run(t, filepath.Join(prefix, "bin/lookup_run"), "validate", "--no-verify"), "equal")

	const want = "y[0][63] = 194"
	consumer := build(t, "testdata/consumer", "", "-DCMAKE_PREFIX_PATH="+prefix)
	wantText(t, b.run(t, filepath.Join(consumer, "consumer"), args...), want)

	found, err := filepath.Glob(filepath.Join(prefix, "lib*/pkgconfig/lookup.pc"))
	if err != nil || len(found) != 1 {
		t.Fatalf("the installation has these files for pkg-config: %q, %v", found, err)
	}
	program := filepath.Join(t.TempDir(), "consumer")
	flags := strings.Fields(run(t, "pkg-config", "--cflags", "--libs", found[0]))
	run(t, "cc", append([]string{"testdata/consumer/consumer.c", "-o", program, "-Wl,-rpath," + filepath.Dir(found[0]) + "/.."}, flags...)...)
	wantText(t, b.run(t, program, args...), want)
}
