package wrapper_test

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

var corruptions = flag.Int("corruptions", 12, "how many seeded corruptions each runner meets")

func (b bench) manifest(t *testing.T) *plan.Manifest {
	t.Helper()
	m, err := plan.Read(os.DirFS(b.dir))
	must(t, err)
	return m
}

// refuses requires that the runner fails with a message that has the text, and compares no output.
func (b bench) refuses(t *testing.T, text, runner string, args ...string) {
	t.Helper()
	if out, status := b.exit(t, runner, args...); status != 1 || !strings.Contains(out, text) || strings.Contains(out, "tolerance") {
		t.Errorf("%q: got exit status %d, want 1 and %q:\n%s", args, status, text, out)
	}
}

// checkLinkedDamage changes the runner itself, as a bad copy of a deployed program would.
func checkLinkedDamage(t *testing.T, b bench, runner string) {
	m, program := b.manifest(t), []byte(readFile(t, runner))
	damagedIn := func(contents string, offset int) string {
		start := bytes.Index(program, []byte(contents))
		if start < 0 {
			t.Fatal("the runner does not hold the file")
		}
		changed, path := bytes.Clone(program), filepath.Join(t.TempDir(), "damaged_run")
		changed[start+offset] ^= 1
		must(t, os.WriteFile(path, changed, 0o666))
		// The copy is made by another process, since one that this process has had open may be busy.
		run(t, "install", path, path+"_installed")
		return path + "_installed"
	}
	in, _ := wrappertest.LookupSample(1, 5)
	runArgs := []string{"run", writeTensors(t, in), os.DevNull}

	const changedWeights = "weights/lookup_weights.o: the linked copy has changed"
	blob := readFile(t, b.dir, m.Weights.Path)[m.Weights.FileOffset:]
	for _, offset := range []int{0, plan.BlockBytes, len(blob) - 1} {
		damaged := damagedIn(blob, offset)
		for _, args := range [][]string{runArgs, {"verify"}, {"validate"}, {"time", "--seconds=0.01"}} {
			b.refuses(t, changedWeights, damaged, append(args, "--no-verify")...)
		}
	}

	image := readFile(t, b.dir, m.Kernels[1].Images[0].Path)
	damaged := damagedIn(image, len(image)-1)
	b.refuses(t, "kernels/lookup_kernels.o: the linked copy has changed", damaged, "verify")
	b.refuses(t, b.arch+" image of kernel add_bias", damaged, append(runArgs, "--no-verify")...)
}

func checkCorruptions(t *testing.T, b bench, runner string) {
	m, random := b.manifest(t), rand.New(rand.NewPCG(8, 3))
	paths := []string{plan.ManifestName, m.Weights.Path}
	for _, file := range m.Files {
		paths = append(paths, file.Path)
	}
	for i := range *corruptions {
		path := paths[random.IntN([]int{2, len(paths)}[i%2])]
		damage := plantest.Corrupt(t, random, b.dir, path, paths)
		out, status := b.exit(t, runner, "validate")
		if named := strings.Contains(out, damage.Path+": ") || strings.Contains(out, damage.Other+": "); status != 1 || !named || strings.Contains(out, "kernels on") {
			t.Errorf("%v: exit status %d\n%s", damage, status, out)
		}
		damage.Undo(t)
	}
}

// checkResealedManifests loads external weights by manifests that are wrong but have the right checksum.
func checkResealedManifests(t *testing.T, b bench, runner string) {
	path, good := filepath.Join(b.dir, plan.ManifestName), b.manifest(t)
	original := []byte(readFile(t, path))
	defer func() { must(t, os.WriteFile(path, original, 0o666)) }()
	refuses := func(want string, encoded []byte) {
		t.Helper()
		must(t, os.WriteFile(path, encoded, 0o666))
		b.refuses(t, want, runner, "validate", "--no-verify")
	}
	marshal := func(m *plan.Manifest) []byte {
		body, err := proto.Marshal(m)
		must(t, err)
		return body
	}
	good.Checksum = nil
	for want, spoil := range map[string]func(*plan.Manifest){
		"weight 0 is misaligned or lies outside": func(m *plan.Manifest) {
			m.Weights.Slots[0].Shape, m.Weights.Slots[0].Offset = nil, m.Weights.Size-16
		},
		"weight 1 is misaligned":             func(m *plan.Manifest) { m.Weights.Slots[1].Offset = 4 },
		"the weights lie outside their file": func(m *plan.Manifest) { m.Weights.FileOffset = -1 },
		`"../w" is not a path inside`:        func(m *plan.Manifest) { m.Weights.Path = "../w" },
		"not among the package's files":      func(m *plan.Manifest) { m.Weights.Path = "w" },
		"it lists no files":                  func(m *plan.Manifest) { m.Files = nil },
		"its checksum is not the manifest's": func(m *plan.Manifest) { m.FileAt(m.Weights.Path).BlockChecksums = nil },
		"other kernels or another plan than": func(m *plan.Manifest) { m.Weights.Slots = m.Weights.Slots[:1] },
	} {
		m := proto.CloneOf(good)
		spoil(m)
		refuses(want, plantest.Seal(marshal(m)))
	}
	// A field may come twice, and its last value counts.
	refuses("lies outside the weights", plantest.Seal(append(marshal(good), marshal(&plan.Manifest{Weights: &plan.Weights{Size: 16}})...)))
	refuses("the limit is 33554432", append(bytes.Clone(original), make([]byte, plan.MaxManifestBytes)...))
	retagged := bytes.Clone(original)
	retagged[len(plantest.Unseal(original))+1] ^= 1
	refuses("the checksum does not match", retagged)
}
