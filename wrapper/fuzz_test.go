package wrapper_test

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/wrapper"
)

// FuzzManifest takes a manifest through all that reads one: the decoder, the checker, binding and both
// printers. The checksum would stop every mutation, so the fuzzer mutates what lies under it.
func FuzzManifest(f *testing.F) {
	read := func(name string) []byte {
		data, err := os.ReadFile("../aot/plan/testdata/" + name)
		must(f, err)
		return data
	}
	for _, name := range []string{"example.txtpb", "generation.txtpb"} {
		example := new(plan.Manifest)
		must(f, prototext.Unmarshal(read(name), example))
		encoded, err := plan.Encode(example)
		must(f, err)
		f.Add(plantest.Unseal(encoded))
	}
	f.Add(plantest.Unseal(read("format1.pb")))

	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := plan.Decode(plantest.Seal(body))
		if err != nil {
			return
		}
		_, err = plan.Encode(m)
		must(t, err)
		_ = m.Text()
		for _, e := range m.Entries {
			for _, size := range []func(*plan.Dim) int64{(*plan.Dim).GetMin, (*plan.Dim).GetTypical, (*plan.Dim).GetMax} {
				var dims []int64
				for _, d := range e.Dims {
					dims = append(dims, size(d))
				}
				bindAt(t, m, e, dims)
			}
		}
		generateFrom(t, m)
	})
}

func bindAt(t *testing.T, m *plan.Manifest, e *plan.Entry, dims []int64) {
	values := e.Evaluate(dims, 1)
	runs := e.CheckDims(dims) == nil
	for _, arch := range m.Architectures {
		v := e.VariantFor(arch, values)
		if v == nil {
			t.Fatalf("%s has no variant at %v", arch, dims)
		}
		runs = m.CheckRun(e, v, 0, values) == nil && runs
	}
	var shapes [][]int64
	for _, port := range e.Inputs {
		shapes = append(shapes, plan.Select(values, port.Shape))
	}
	_, _ = e.BindShapes(shapes)
	if large := func(p *plan.Port) bool { return p.Bytes(values) > 1<<10 }; runs && !slices.ContainsFunc(e.Inputs, large) {
		_, _ = e.Bind(e.RandomInputs(dims, 0))
	}
}

func generateFrom(t *testing.T, m *plan.Manifest) {
	images := map[string][]byte{}
	for _, f := range m.Files {
		images[f.Path] = []byte("image")
	}
	project, err := wrapper.Generate(m, images, nil)
	if err != nil {
		return
	}
	for path := range project {
		if !fs.ValidPath(path) {
			t.Errorf("the project has the file %q", path)
		}
	}
	// Either of these could take a user's text out of its comment or literal.
	source := project["src/"+m.Name+".cpp"]
	if i := bytes.IndexFunc(source, func(r rune) bool { return r < ' ' && r != '\n' }); i >= 0 || bytes.Contains(source, []byte("\\\n")) {
		t.Errorf("the source has a control character or a continued line:\n%s", source)
	}
}
