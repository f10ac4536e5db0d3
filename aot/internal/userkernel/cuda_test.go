package userkernel

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

var scale = keys{
	"source": `"scale.cu"`, "entry": `"scale"`, "inputs": `["x: float32[size]"]`, "outputs": `["y: like(x)"]`,
	"args": `["x", "y", "int32(size)", "float32(1 / sqrt(4))"]`, "grid": `"cdiv(size, 128)"`, "block": "128",
}

var mapped = scale.with(keys{
	"entry": `"mapped"`, "inputs": `["x"]`, "grid": "1",
	"args": `[{ descriptor = "x", block = "[8, 32]", swizzle = 128 }, "y", "bool(true)"]`,
})

func TestExpressions(t *testing.T) {
	n := sym.Dim("n", sym.Range{Min: 1, Typical: 10, Max: 1000})
	names := scope{"n": n, "pads": literal([]int64{5, 7}), "x": &operand{"x", tensor.Float32, graph.Shape{n, sym.Const(6), sym.Const(4)}}}
	for text, want := range map[string]string{
		"2 + 3 * (4 - 5)": "-1", "-7 // 2": "-4", "7 / 2": "3", "-7 % 4": "1", "7 / 2.0": "3.5", "1e-3": "0.001",
		"cdiv(9, 4)": "3", "min(n, 2000)": "n", "max(n, 0)": "n", "next_power_of_2(n)": "1024", "next_power_of_2(64)": "64",
		"numel(x) / 24": "n", "size(x, -1)": "4", "stride(x, 0)": "24", `"gelu"`: "gelu", "true": "true", "pads[1]": "7",
	} {
		wantEqual(t, text, names.value(text), want)
	}
	for text, want := range map[string]string{
		"m": "the names are n, pads, x", "pads[2]": "outside the list", "1 +": "not an expression", "n / 0": "must be positive", "n << 1": "not allowed",
		"0.5 * n": "must be known at build time", "size(x, 3)": "x has rank 3", "numel(n)": "not a tensor",
		"cdiv(n)": "takes 2", "ceil(n)": "one of the functions", "x.shape": "not allowed", "int32(0.5)": "not an integer",
	} {
		wantError(t, graph.Catch(func() { names.value(text) }), want)
	}
}

func TestCUDALaunch(t *testing.T) {
	f := newFixture(t)
	l := f.mustBuild("float32[n]", scale, "sm_80")
	wantEqual(t, "the grid", l.Grid[0].Eval(sym.Env{f.graph.Dims[0].Var: 129}), "2")
	wantEqual(t, "the factor", math.Float32frombits(uint32(l.Args[3].Bits)), "0.5")
	wantEqual(t, "the buffers", []int{l.Args[0].Buffer, l.Args[1].Buffer}, "[0 1]")
	if l.Files["kernels/include/twice.cuh"] == nil {
		t.Error("the header is not packaged")
	}

	l = f.mustBuild("float32[n, 64]", mapped, "sm_90a")
	wantEqual(t, "the tensor map", *l.Args[0].Map, "{float32 [64 n] [256] [32 8] 128 128}")
}

// The cubin's own records must say what its PTX and the compiler's report do.
func TestCompiledSources(t *testing.T) {
	f := newFixture(t)
	for _, arch := range []string{"sm_90a", "sm_120"} {
		original := f.mustBuild("float32[n, 64]", mapped, arch)
		reported, err := f.set.NVRTC.Compile(t.Context(), nvrtc.Job{
			Name: "k.cu", Source: string(original.Files[original.SourcePath]), Arch: arch,
			Headers: map[string]string{"twice.cuh": string(original.Files["kernels/include/twice.cuh"])},
		})
		f.must(err)
		wantEqual(t, "the resources", original.Resources, fmt.Sprint(Resources{reported.Registers, reported.SharedBytes, reported.SpillBytes}))
		f.write("k.cubin", original.Image)
		f.write("k.ptx", []byte(original.Assembly))
		for _, source := range []string{`"k.cubin"`, `"k.ptx"`, `["k.ptx", "k.cubin"]`} {
			l := f.mustBuild("float32[n, 64]", mapped.with(keys{"source": source, "entry": `"test_user_k"`}), arch)
			wantEqual(t, source+" parameters", paramSizes(l), "[128 8 1]")
			wantEqual(t, source+" shared memory", l.StaticSharedBytes, "4096")
			if l.IsPTX != (source == `"k.ptx"`) || !l.IsPTX && l.Resources != original.Resources {
				t.Errorf("%s for %s: PTX is %t, with %+v; its source gave %+v", source, arch, l.IsPTX, l.Resources, original.Resources)
			}
		}
	}
	cubin := mapped.with(keys{"source": `"k.cubin"`, "entry": `"test_user_k"`})
	_, err := f.build("float32[n, 64]", cubin, "sm_90a")
	wantError(t, err, "compiled only for sm_120")
	_, err = f.build("float32[n, 64]", cubin.with(keys{"entry": `"other"`}), "sm_120")
	wantError(t, err, "no kernel named other")
	_, err = f.build("float32[n, 64]", cubin.with(keys{"args": `["x", "y", "bool(1)"]`}), "sm_120")
	wantError(t, err, "argument 1, x, has 8 bytes, but the kernel's parameter has 128")
	f.write("k.cubin", []byte("<html>"))
	_, err = f.build("float32[n, 64]", cubin, "sm_120")
	wantError(t, err, "not a cubin")
}

func TestMistakesAreNamed(t *testing.T) {
	f := newFixture(t)
	f.write("typo.cu", []byte("\n\nextern \"C\" __global__ void scale() { missing(); }\n"))
	for want, change := range map[string]keys{
		`unknown key "gird"`:                          {"gird": "1"},
		"the value has the wrong form":                {"inputs": "3"},
		"block is missing":                            {"block": ""},
		"absent.cu: no such file":                     {"source": `"absent.cu"`},
		"typo.cu(3): error":                           {"source": `"typo.cu"`},
		"twice.cuh(4)":                                {"constants": "{ BROKEN = 1 }"},
		`extern "C"`:                                  {"entry": `"mangled"`},
		"declared as float16":                         {"inputs": `["x: float16[size]"]`},
		"another rank":                                {"inputs": `["x: [size, other]"]`},
		"axis 0 of x is n, but must be 2000":          {"inputs": `["x: [2000]"]`},
		"it declares 2 inputs":                        {"inputs": `["x", "z"]`},
		"y needs a type":                              {"outputs": `["y"]`},
		"argument 3 needs a type":                     {"args": `["x", "y", "size", "float32(1)"]`},
		"3 arguments, but the kernel has 4":           {"args": `["x", "y", "int32(size)"]`},
		"has 8 bytes, but the kernel's parameter":     {"args": `["x", "y", "int64(size)", "float32(1)"]`},
		"int32(1), is not floating-point":             {"args": `["x", "y", "int32(size)", "int32(1)"]`},
		"float32(1), is floating-point":               {"args": `["x", "y", "float32(1)", "float32(1)"]`},
		"block must be known at build time":           {"block": `"size"`},
		"limit of 1024 threads":                       {"block": "[64, 32]"},
		"a block can have 166912":                     {"shared": `"size * 200"`},
		"unknown option num_warps":                    {"options": "{ num_warps = 4 }"},
		"mutates names y, which is not an input":      {"mutates": `["y"]`},
		"zeroed names x":                              {"zeroed": `["x"]`},
		"the kernel requires size > 1000":             {"require": `["size > 1000"]`},
		"clusters need compute capability 9.0":        {"cluster": "2"},
		"size is given twice":                         {"constants": "{ size = 1 }"},
		"descriptor of x must lie within it":          {"args": `[{ descriptor = "x", shape = 2000, block = 4 }]`},
		"inner size must be a multiple of 16 bytes":   {"args": `[{ descriptor = "x", block = 3 }]`},
		"does not have the rank of the descriptor's ": {"args": `[{ descriptor = "x", block = [4, 4] }]`},
	} {
		_, err := f.build("float32[n]", scale.with(change), "sm_80")
		wantError(t, err, want)
	}
}

func TestWhatIsNotProvedIsGuarded(t *testing.T) {
	f := newFixture(t)
	f.must(f.bind("float32[8, n]", mapped.with(keys{"require": `["size(x, 1) <= 64"]`})))
	for n, want := range map[int64]string{64: "", 68: "requires size(x, 1) <= 64", 62: "must be a multiple of 16"} {
		var broken string
		for _, guard := range f.graph.Guards {
			if guard.Slack.Eval(sym.Env{f.graph.Dims[0].Var: n}) < 0 {
				broken += guard.Message
			}
		}
		if (broken == "") != (want == "") || !strings.Contains(broken, want) {
			t.Errorf("n = %d breaks %q; want %q", n, broken, want)
		}
	}
}

func TestNarrow(t *testing.T) {
	f := newFixture(t)
	f.must(f.bind("float32[n, 64]", mapped))
	served, err := f.set.Narrow(t.Context(), []string{"sm_80", "sm_90a"}, false)
	f.must(err)
	wantEqual(t, "the set", served, "[sm_90a]")
	wantEqual(t, "the notice", f.notices, "[The package leaves out sm_80, which kernel k cannot serve: descriptors and clusters need compute capability 9.0]")
	_, err = f.set.Narrow(t.Context(), []string{"sm_80", "sm_90a"}, true)
	wantError(t, err, "kernel k, for sm_80: descriptors")
}

func TestFirstConfigThatFitsIsTheDefault(t *testing.T) {
	table := scale.with(keys{"shared": `"BYTES"`, "configs": "[{ BYTES = 100000 }, { BYTES = 16, maxnreg = 24 }]"})
	for arch, want := range map[string]string{"sm_80": "[BYTES=100000]", "sm_75": "[BYTES=16 maxnreg=24]"} {
		wantEqual(t, "the config for "+arch, newFixture(t).mustBuild("float32[n]", table, arch).Options, want)
	}
}

func TestDefaultConfigFitsEveryDeviceThatDependsOnIt(t *testing.T) {
	both := scale.with(keys{"shared": `"KIB * 1024"`, "configs": "[{ KIB = 128 }, { KIB = 64 }]"})
	for _, c := range []struct {
		table       keys
		archs, want string
	}{
		{both, "sm_80", "[KIB=64 KIB=128]"},
		{both, "sm_80 sm_86", "[KIB=128 KIB=64]"},
		{both, "sm_87", "[KIB=128 KIB=64]"},
		{both, "sm_100", "[KIB=128 KIB=64]"},
		{both, "compute_80 sm_86 sm_120", "[KIB=64 KIB=128]"},
		{both, "compute_90", "[KIB=64 KIB=128]"},
		{both.with(keys{"configs": "[{ KIB = 200 }, { KIB = 128 }]"}), "sm_80", "[KIB=128]"},
		{both.with(keys{"source": `"staged.cu"`, "configs": "[{ KIB = 64 }, { KIB = 32 }]"}), "compute_80", "[KIB=32 KIB=64]"},
	} {
		f, archs := newFixture(t), strings.Fields(c.archs)
		f.must(f.bind("float32[n]", c.table))
		_, err := f.set.Narrow(t.Context(), archs, true)
		f.must(err)
		candidates, err := f.set.Sites[0].Candidates(t.Context(), archs[0])
		f.must(err)
		wantEqual(t, "the order for the first of "+c.archs, candidates, c.want)
	}
}

func TestCubinServesOnlyDevicesThatRunIt(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct{ cubin, serves, refuses string }{
		{"sm_100a", "sm_100a", "sm_100"}, {"sm_100a", "sm_100a", "sm_103"}, {"sm_100f", "sm_103", "sm_101"}, {"sm_80", "sm_89", "sm_87"},
	} {
		f.write("k.cubin", f.mustBuild("float32[n]", scale, c.cubin).Image)
		compiled := scale.with(keys{"source": `"k.cubin"`, "entry": `"test_user_k"`})
		f.mustBuild("float32[n]", compiled, c.serves)
		_, err := f.build("float32[n]", compiled, c.refuses)
		wantError(t, err, "compiled only for "+c.cubin)
	}
}
