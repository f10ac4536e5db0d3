package userkernel

import (
	"os"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// FuzzDeclaration reads its bytes as everything that a user's kernel comes with: a cubin, PTX, an
// expression, and an aotpack.toml, which it takes as far as a launch of compiled code.
func FuzzDeclaration(f *testing.F) {
	seeds := newFixture(f)
	compiled := seeds.mustBuild("float32[n, 64]", mapped, "sm_90a")
	f.Add(compiled.Image)
	f.Add([]byte(compiled.Assembly))
	f.Add([]byte("cdiv(numel(x), 64) * next_power_of_2(n) // stride(x, -1) % max(pads[0], 2)"))
	f.Add([]byte("float16(1 / sqrt(4.0))"))
	seeds.write("k.ptx", []byte(compiled.Assembly))
	f.Add([]byte(programText("float32[n, 64]", mapped.with(keys{
		"source": `"k.ptx"`, "entry": `"test_user_k"`, "scratch": `["s: int32[size(x, 0) + 1]"]`, "zeroed": `["s"]`,
		"attributes": "{ pads = [1, 2], on = true }", "constants": `{ C = "pads[0] * 2" }`, "configs": "[{ B = 32 }, { B = 64 }]",
		"require": `["size(x, 0) % 2 == 0"]`, "grid": `"2 * sm_count, C"`, "block": `"B"`, "cluster": "2", "shared": `"B * 4"`,
	}))))
	program, err := os.ReadFile("../../testdata/kernels/program.toml")
	seeds.must(err)
	f.Add([]byte(strings.ReplaceAll(string(program), "kernels.cu", "k.ptx")))

	n := sym.Dim("n", sym.Range{Min: 1, Typical: 10, Max: 1000})
	names := scope{"n": n, "pads": literal([]int64{5, 7}), "x": &operand{"x", tensor.Float32, graph.Shape{n, sym.Const(6)}}}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = readCubin(data, "test_user_k")
		_, _ = readPTX(string(data), "test_user_k")
		_ = graph.Catch(func() { names.value(string(data)) })
		_ = graph.Catch(func() { names.integers(string(data)) })
		if _, err := decode(data); err != nil {
			return
		}
		own := &fixture{TB: t, dir: seeds.dir, compiledOnly: true}
		if own.open(string(data), true) != nil {
			return
		}
		if err := own.graph.Check(); err != nil {
			t.Error(err)
		}
		own.graph.Release()
		for _, site := range own.set.Sites {
			site.Shape()
			_, _ = site.Candidates(t.Context(), "sm_90a")
		}
	})
}
