package userkernel

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/nvrtc/nvrtctest"
	"github.com/aotpack/aotpack/aot/internal/triton/tritontest"
)

func tritonCase(entry string) keys {
	return keys{"source": `"triton_cases.py"`, "entry": `"` + entry + `"`, "inputs": `["x"]`, "outputs": `["y: like(x)"]`, "grid": "3"}
}

func newTritonFixture(t *testing.T) *fixture {
	python := tritontest.Python(t)
	t.Parallel()
	f := newFixture(t)
	f.python = python
	return f
}

func TestTritonHeuristicsAndSpecialisation(t *testing.T) {
	f := newTritonFixture(t)
	table := tritonCase("heuristic").with(keys{"args": `["x", "y", "numel(x)", 1]`, "grid": `"cdiv(numel(x), BLOCK)"`})
	_, err := f.build("float32[n, 1000]", table, "sm_80")
	wantError(t, err, "the heuristic for EVEN cannot be resolved at build time")

	l := f.mustBuild("float32[n, 1000]", table.with(keys{"require": `["size(x, 0) % 2 == 0"]`}), "sm_80")
	wantEqual(t, "the constants", l.Options[:2], "[BLOCK=1024 EVEN=true]")
	wantEqual(t, "the parameters, without a step of 1 and with two hidden", paramSizes(l), "[8 8 4 8 8]")
	if !strings.Contains(l.Assembly, "ld.global.v4") || len(f.graph.Guards) == 0 {
		t.Error("the promise of divisibility must both vectorise the load and be guarded")
	}
}

func TestTritonScratchAndClusters(t *testing.T) {
	f := newTritonFixture(t)
	table := tritonCase("device_descriptor").with(keys{"inputs": `["x: [rows, 64]"]`, "options": "{ num_ctas = 2 }"})
	l := f.mustBuild("float32[n, 64]", table, "sm_90a")
	wantEqual(t, "the parameters", paramSizes(l), "[8 8 8 8 8]")
	wantEqual(t, "grid, cluster and scratch", []any{l.Grid[0], l.Cluster[0], l.ScratchBytes, l.Args[3].Buffer}, fmt.Sprint([]int{6, 2, 6 * 128, ScratchBuffer}))
}

func TestTritonDescriptors(t *testing.T) {
	f := newTritonFixture(t)
	table := tritonCase("five_dimensions").with(keys{
		"args": `{ y = { descriptor = "y", block = [1, 1, 2, 8, 128] }, x = { descriptor = "x", block = "1, 1, 2, 8, 128" } }`,
	})
	l := f.mustBuild("bfloat16[n, 2, 3, 8, 128]", table, "sm_90a")
	// Triton loads the 256 bytes of a block's row as two boxes.
	wantEqual(t, "the tensor map", *l.Args[0].Map, "{bfloat16 [128 8 3 2 n] [256 2048 6144 12288] [64 8 2 1 1] 128 128}")
	wantEqual(t, "the count with TMA", len(l.Args), fmt.Sprint(2*(1+2*5)+2))

	l = f.mustBuild("bfloat16[n, 2, 3, 8, 128]", table, "compute_80")
	flags := 2
	if l.Compiler < "Triton 3.7" {
		flags = 1
	}
	wantEqual(t, "the count without TMA", len(l.Args), fmt.Sprint(2*(1+flags+4*5)+2))
	if !bytes.Contains(l.Image, []byte(".target sm_80")) {
		t.Error("the image for compute_80 is not PTX")
	}
}

func TestTritonOptions(t *testing.T) {
	f := newTritonFixture(t)
	l := f.mustBuild("float32[4]", tritonCase("two_vendors"), "sm_80")
	if l.Block[0] != 64 || !strings.Contains(l.Assembly, ".maxnreg 32") || !strings.Contains(fmt.Sprint(f.notices), "waves_per_eu is for another vendor") {
		t.Errorf("%v threads with %v, and the notices %q", l.Block, l.Options, f.notices)
	}
}

func TestTritonMistakesAreNamed(t *testing.T) {
	for want, table := range map[string]keys{
		"a triton.Config has a pre_hook":          tritonCase("config_hook"),
		"@triton.autotune has a post_hook":        tritonCase("tuner_hook"),
		"no @triton.jit function named absent":    tritonCase("absent"),
		"triton_cases.py:51: arange's range must": tritonCase("mistaken"),
		"nothing gives the parameter rows":        tritonCase("device_descriptor"),
		"num_wraps is neither a parameter nor":    tritonCase("two_vendors").with(keys{"options": "{ num_wraps = 8 }"}),
		"launch_cooperative_grid":                 tritonCase("two_vendors").with(keys{"options": "{ launch_cooperative_grid = true }"}),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := newTritonFixture(t).build("float32[4]", table, "sm_80")
			wantError(t, err, want)
		})
	}
}

func TestTritonEarlyConfigPruneGetsKeywords(t *testing.T) {
	f := newTritonFixture(t)
	l := f.mustBuild("float32[4]", tritonCase("pruned").with(keys{"args": `["x", "y", 4]`, "constants": "{ SCALE = 8 }"}), "sm_80")
	wantEqual(t, "the block for all keywords", l.Options[0], "BLOCK=64")
	l = f.mustBuild("float32[4]", tritonCase("pruned_without_keywords"), "sm_80")
	wantEqual(t, "the block for none", l.Options[0], "BLOCK=32")
}

func TestUnsupportedTritonIsNamed(t *testing.T) {
	python := tritontest.Python(t)
	for _, version := range []string{"3.4.0", "3.10.0+git1234"} {
		f := newFixture(t)
		f.python = python
		f.write("triton.py", fmt.Appendf(nil, "__version__ = %q", version))
		t.Setenv("PYTHONPATH", f.dir)
		wantError(t, f.bind("float32[4]", tritonCase("two_vendors")), "it has Triton "+version+", and aotpack supports 3.5 to 3.9")
	}
}

func TestMissingPython(t *testing.T) {
	f := newFixture(t)
	f.python = "/absent/python"
	wantError(t, f.bind("float32[4]", tritonCase("two_vendors")), "--python")
}

func TestMatrixInstructionOptionReachesAMD(t *testing.T) {
	f := newTritonFixture(t)
	source, err := os.ReadFile("../../../examples/triton-tma/tma_kernels.py")
	f.must(err)
	f.write("matmul.py", source)
	for _, size := range []int{16, 32} {
		l := f.mustBuild("float16[256, 256]", keys{
			"source": `"matmul.py"`, "entry": `"matmul"`, "inputs": `["x: [M, N]"]`, "outputs": `["y: like(x)"]`, "grid": "1",
			"args":    `[{ descriptor = "x", block = [64, 64] }, { descriptor = "x", block = [64, 64] }, { descriptor = "y", block = [64, 64] }, "M", "N", "N"]`,
			"configs": fmt.Sprintf("[{ BLOCK_M = 64, BLOCK_N = 64, BLOCK_K = 64, matrix_instr_nonkdim = %d }]", size),
		}, "gfx942")
		instructions := regexp.MustCompile(`v_mfma_f32_(\d+)x`).FindAllStringSubmatch(l.Assembly, -1)
		if len(instructions) == 0 {
			t.Error("there is no matrix instruction")
		}
		for _, instruction := range instructions {
			wantEqual(t, "the size of an instruction", instruction[1], fmt.Sprint(size))
		}
	}
}

func TestTritonCubinDependsOnNeitherFolderNorCache(t *testing.T) {
	python, cache := tritontest.Python(t), t.TempDir()
	nvrtctest.Compiler(t) // keeps the usual cache
	t.Setenv("AOTPACK_CACHE", cache)
	build := func() []byte {
		f := newFixture(t)
		f.python = python
		f.write("mine.py", nil)
		cases, err := os.ReadFile(filepath.Join(f.dir, "triton_cases.py"))
		f.must(err)
		f.write("triton_cases.py", append(cases, "import mine\n"...))
		table := tritonCase("heuristic").with(keys{"args": `["x", "y", "numel(x)", 3]`, "options": "{ debug = true }"})
		l := f.mustBuild("float32[8, 16]", table, "sm_80")
		wantEqual(t, "the sources", f.set.Sources(), fmt.Sprintf("[%s/mine.py %[1]s/triton_cases.py]", f.dir))
		if bytes.Contains(l.Image, []byte(f.dir)) || strings.Contains(l.Assembly, f.dir) {
			t.Error("the kernel holds its folder's path")
		}
		return l.Image
	}
	first := build()
	cached, _ := filepath.Glob(filepath.Join(cache, "*/triton/*/*.cubin"))
	if len(cached) != 1 {
		t.Fatalf("the cache has %v", cached)
	}
	damaged := bytes.Clone(first)
	damaged[len(damaged)/2]++
	if err := os.WriteFile(cached[0], damaged, 0o666); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(build(), first) {
		t.Error("the second cubin differs")
	}
}
