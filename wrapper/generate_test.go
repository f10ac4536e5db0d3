package wrapper_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/wrapper"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

var update = flag.Bool("update", false, "rewrite the snapshots")

// The text holds a quote, a comment's end, a trigraph, a reversal of direction and a last backslash.
const awkward = "say \"hi\" */ ${HOME} ??/ größe\n#error %s \u202e1 \\"

const tileRows, tileColumns = 8, 32

// tiles returns a model with awkward names that copies a matrix twice by TMA, in clusters that add
// their blocks' ranks, and reports which of two variants ran.
func tiles(t *testing.T) *plantest.Plan {
	const tileOffset = 100 << 10
	p := plantest.New("tiles")
	n := p.Dim("class", 0, 16, 1<<16)
	x := p.Input(awkward, tensor.Float32, n, tileColumns)
	p.Input("a/b", tensor.Bool)
	y, variant := p.Output("a:b", tensor.Float32, n, tileColumns), p.Output("0", tensor.Int32, 1)
	between := p.Scratch("a_b", tensor.Float32, n, tileColumns)
	p.Manifest.Main().Guards = []*plan.Guard{{Slack: n.Sub(n.CeilDiv(2 * tileRows).Mul(2 * tileRows)).Index, Message: "16 must divide " + awkward}}
	p.Manifest.Main().FixedInputs = []*plan.FixedInput{{Name: "fixed", Dtype: uint32(tensor.Uint8), Shape: []int64{70}, Sha256: sha256Of(make([]byte, 70))}}

	wrappertest.AddKernels(t, p, "load_tile", "fill")
	copyTiles := func(from, to plantest.Buffer, promotion uint32) {
		launch := p.Launch(plantest.Launch{
			Kernel: "load_tile", Grid: []any{n.CeilDiv(tileRows)}, Block: []uint32{tileRows * tileColumns}, Cluster: []uint32{2},
			SharedBytes: tileOffset + 4*tileRows*tileColumns, Programmatic: true,
			Args: []any{plantest.TensorMap{
				Buffer: from, DType: tensor.Float32, Dims: []any{tileColumns, n}, Strides: []any{4 * tileColumns},
				Box: []uint32{tileColumns, tileRows}, L2PromotionBytes: promotion,
			}, int32(tileOffset), to},
		})
		p.Manifest.Nodes[launch.Nodes[0]] = &plan.Node{OpType: "Op\\\n", Name: awkward}
	}
	for number := range int32(2) {
		copyTiles(x, between, 128)
		copyTiles(between, y, 0)
		p.Launch(plantest.Launch{Kernel: "fill", Grid: []any{1}, Args: []any{variant, number}})
		if number == 0 {
			p.Unless(n.Sub(64))
		}
	}
	return p
}

func generate(t *testing.T, p *plantest.Plan, archs ...string) map[string][]byte {
	t.Helper()
	m, files := p.Compile(t, archs...)
	// Snapshots must not depend on the compiler's version.
	m.PlanSha256 = []byte{0xab, 0xcd}
	for _, k := range m.Kernels {
		for _, image := range k.Images {
			image.MinDriver = 12000
		}
	}
	project, err := wrapper.Generate(m, files, wrappertest.WeightSums(m, files))
	must(t, err)
	return project
}

func TestSnapshots(t *testing.T) {
	lookup := generate(t, wrappertest.Lookup(t, "lookup", 2), "sm_80")
	for name, got := range map[string][]byte{
		"lookup.cpp": lookup["src/lookup.cpp"],
		"tiles.cpp":  generate(t, tiles(t), "sm_90a", "sm_100")["src/tiles.cpp"],
		"flow.cpp":   generate(t, flow(t, true), "sm_90")["src/flow.cpp"],
	} {
		path := filepath.Join("testdata", name+".snapshot")
		if *update {
			must(t, os.WriteFile(path, got, 0o666))
		}
		if string(got) != readFile(t, path) {
			t.Errorf("%s differs from %s; if that is meant, run with -update:\n%s", name, path, got)
		}
	}
	wantText(t, string(lookup["README.md"]), "| sm_80 | driver 525 (CUDA 12.0) |")
	for name := range lookup {
		if strings.Contains(name, "tma") {
			t.Errorf("a model without descriptors has %s", name)
		}
	}
}

func TestHopperPlanWithAwkwardNames(t *testing.T) {
	slow(t)
	b := newBench(t, tiles(t), "sm_90a")
	runner := filepath.Join(build(t, b.dir, ""), "tiles_run")
	inputs := func(rows int64) tensors {
		return tensors{awkward: tensor.New(tensor.Float32, rows, tileColumns), "a/b": tensor.New(tensor.Bool), "fixed": tensor.New(tensor.Uint8, 70)}
	}

	args := []string{"validate"}
	for rows := int64(0); rows < 40*16; rows += 16 { // more shapes than a session keeps graphs for
		in, y, variant := inputs(rows), tensor.New(tensor.Float32, rows, tileColumns), tensor.New(tensor.Int32, 1)
		for i := range y.Len() {
			in[awkward].SetFloat(i, float64(i)+float64(rows))
			y.SetFloat(i, in[awkward].Float(i)+float64(2*(i/(tileRows*tileColumns)%2)))
		}
		if rows < 64 {
			variant.SetInt(0, 1)
		}
		args = append(args, writeTensors(t, in), writeTensors(t, tensors{"a:b": y, "0": variant}))
	}
	if out := b.run(t, runner, args...); strings.Count(out, ": equal") != len(args)-1 {
		t.Errorf("not every output was compared:\n%s", out)
	}

	out, _ := b.exit(t, runner, "run", writeTensors(t, inputs(24)), os.DevNull)
	wantText(t, out, "16 must divide "+awkward+" (class=24)")
	changed := inputs(16)
	changed["fixed"].SetInt(69, 1)
	out, _ = b.exit(t, runner, "run", writeTensors(t, changed), os.DevNull)
	wantText(t, out, `input "fixed" was fixed when the package was built, as uint8[70]`)
}

// longPlan returns a model with three variants of so many launches, each with a descriptor.
func longPlan(t testing.TB, launches int) *plantest.Plan {
	p := plantest.New("long_plan")
	n := p.Dim("n", 0, 16, 1<<10)
	buffers := []plantest.Buffer{p.Input("x", tensor.Float32, n, tileColumns)}
	for i := range 8 {
		buffers = append(buffers, p.Scratch(fmt.Sprint("/layer/output_", i), tensor.Float32, n, tileColumns))
	}
	wrappertest.AddKernels(t, p, "load_tile")
	for variant := range 3 {
		if variant > 0 {
			p.Unless(n.Sub(512 / variant))
		}
		for i := range launches {
			p.Launch(plantest.Launch{Kernel: "load_tile", Grid: []any{n.CeilDiv(tileRows)}, Args: []any{plantest.TensorMap{
				Buffer: buffers[i%8], DType: tensor.Float32, Dims: []any{tileColumns, n}, Strides: []any{4 * tileColumns},
				Box: []uint32{tileColumns, tileRows},
			}, plantest.Int32(n), buffers[i%8+1]}})
		}
	}
	return p
}

// compilePlan compiles a package's plan as its CMake project does.
func compilePlan(t testing.TB, dir, name string) {
	run(t, compiler(t), "-std=c++17", "-Wall", "-Wextra", "-Werror", "-I", dir, "-I", filepath.Join(dir, "include"),
		"-c", filepath.Join(dir, "src", name+".cpp"), "-o", filepath.Join(t.TempDir(), "plan.o"))
}

func TestLongPlanIsSplit(t *testing.T) {
	dir := wrappertest.Write(t, longPlan(t, 101), "sm_90a")
	source := readFile(t, dir, "src/long_plan.cpp")
	wantText(t, source, "  launch_variant2_from_0(run, dims);\n  launch_variant2_from_100(run, dims);\n")
	if got := strings.Count(source, "run.launch("); got != 303 {
		t.Errorf("the source has %d launches, want 303", got)
	}
	compilePlan(t, dir, "long_plan")
}

// Functions take the trips that their launches need, however deep those lie.
func TestLongBodiesAreSplit(t *testing.T) {
	p := plantest.New("nested")
	flag, y := p.Input("flag", tensor.Bool), p.Output("y", tensor.Int32, 1)
	wrappertest.AddKernels(t, p, "fill")
	fills := func(count int, value any) func() {
		return func() {
			for range count {
				p.Launch(plantest.Launch{Kernel: "fill", Args: []any{y, value}})
			}
		}
	}
	p.Loop(0, nil)
	p.Loop(2, func() {
		p.While(flag, 3, func() { p.Loop(4, fills(101, plantest.Trip(2))) })
		p.If(flag, fills(101, plantest.Trip(0)), func() { p.Parallel(fills(60, int32(0)), fills(0, nil), fills(60, int32(0))) })
	})
	dir := wrappertest.Write(t, p, "sm_80")
	source := readFile(t, dir, "src/nested.cpp")
	wantText(t, source, "_from_100(run, trip_2, dims);", "_from_100(Run& run, int64_t trip_3, ", "_from_201(run, trip, dims);", "_from_302(run, dims);")
	if got := strings.Count(source, "run.launch("); got != 322 {
		t.Errorf("the source has %d launches, want 322", got)
	}
	compilePlan(t, dir, "nested")
}

func BenchmarkCompilePlanOf1200Launches(b *testing.B) {
	dir := wrappertest.Write(b, longPlan(b, 400), "sm_90a")
	for b.Loop() {
		compilePlan(b, dir, "long_plan")
	}
}

func TestPlanWithNoKernelsOrWeightsCompiles(t *testing.T) {
	p := plantest.New("nothing")
	p.Output("y", tensor.Float32, 0)
	compilePlan(t, wrappertest.Write(t, p, "sm_80"), "nothing")
}

func TestGenerateRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*plan.Manifest, map[string][]byte){
		`"test_model" can`: func(m *plan.Manifest, _ map[string][]byte) { m.Name = "test" },
		"NUL":              func(m *plan.Manifest, _ map[string][]byte) { m.Main().Inputs[0].Name = "a\x00b" },
		`host "sparc"`:     func(m *plan.Manifest, _ map[string][]byte) { m.Host = "sparc" },
		"in CMake":         func(m *plan.Manifest, _ map[string][]byte) { m.Weights.Path = "${x}.o" },
		"is missing": func(_ *plan.Manifest, files map[string][]byte) {
			maps.DeleteFunc(files, func(name string, _ []byte) bool { return strings.HasSuffix(name, ".cubin") })
		},
	} {
		m, files := wrappertest.Lookup(t, "lookup", 1).Compile(t, "sm_80")
		spoil(m, files)
		_, err := wrapper.Generate(m, files, nil)
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestIdentifier(t *testing.T) {
	for text, want := range map[string]string{
		"bert": "bert", "all-MiniLM-L6-v2": "all_MiniLM_L6_v2", "_a__b_": "a_b", "3d unet": "model_3d_unet", "模型": "model",
		"class": "class_model", "NULL": "NULL_model", "test": "test_model", "main": "main_model", "time": "time_model",
	} {
		if got := wrapper.Identifier(text); got != want || wrapper.Identifier(got) != got {
			t.Errorf("Identifier(%q) = %q, want %q, which is left unchanged", text, got, want)
		}
	}
}
