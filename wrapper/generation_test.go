package wrapper_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

// toy returns plantest.Toy with defaults that sample, and a decode that faults on one noise.
func toy(t *testing.T) *plantest.Plan {
	p := plantest.Toy()
	g := p.Manifest.Generation
	g.Temperature, g.TopK, g.TopP, g.RepetitionPenalty, g.MaxTokens, g.StopTokens = 0.5, 3, 0.25, 2, 6, []int64{plantest.ToyPoison}
	header := plantest.Buffer(p.Variant.Steps[0].GetLaunch().Args[1].GetBuffer())
	batch := p.Size(0)
	batch.Index = p.Entry.Inputs[0].Shape[0]
	p.Kernel("fault_on", readFile(t, "testdata/fault_on.cu"))
	p.Launch(plantest.Launch{Kernel: "fault_on", Args: []any{header, batch.Mul(2), int64(1 << 20), plantest.Status{}, p.Fault("noisy", "Toy", "a row is too noisy")}})
	return p
}

// playGenerator builds the program in testdata/generator, and runs its scenarios.
func playGenerator(t *testing.T, b bench, cxxFlags string, options []string, scenarios ...string) {
	program := filepath.Join(build(t, "testdata/generator", cxxFlags, append(options, "-DPACKAGE="+b.dir)...), "generator")
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) { t.Log(b.run(t, program, scenario, b.dir)) })
	}
}

// The program also links a package that an earlier release wrote.
func TestGeneratorUnderASan(t *testing.T) {
	slow(t)
	pkg, err := runtime.Open("../runtime/testdata/prices.aotpkg")
	must(t, err)
	plantest.CloseAtEnd(t, pkg)
	earlier := filepath.Join(t.TempDir(), "prices")
	must(t, os.CopyFS(earlier, pkg.FS()))
	playGenerator(t, simulated(t, toy(t), "sm_80"), addressSanitizer, []string{"-DEARLIER=" + earlier}, "states", "batches", "failures")
}

func TestGeneratorUnderTSan(t *testing.T) {
	slow(t)
	playGenerator(t, simulated(t, toy(t), "sm_80"), "-fsanitize=thread", nil, "threads")
}

func TestGeneratorOnTheGPU(t *testing.T) {
	if device, _ := plantest.Target("sm_80"); device == "sim" {
		t.Skip("there is no GPU")
	}
	slow(t)
	playGenerator(t, newBench(t, toy(t), "sm_80"), "", nil, "states", "batches", "threads")
}

func TestGeneratingProject(t *testing.T) {
	slow(t)
	b := newBench(t, toy(t), "sm_80")
	tree := build(t, b.dir, "", "-DBUILD_SHARED_LIBS=ON", "-DCMAKE_UNITY_BUILD=OFF")
	runner := filepath.Join(tree, "toy_run")

	t.Run("ctest", func(t *testing.T) {
		ctest := filepath.Join(filepath.Dir(cmakeProgram(t)), "ctest")
		wantText(t, b.run(t, ctest, "--test-dir", tree, "--verbose"), `ok: sample "1", output "next": equal`, "0 tests failed out of 2")
	})
	t.Run("exports only the C interface", func(t *testing.T) { checkExports(t, b, tree, "toy") })
	t.Run("the header is C99", func(t *testing.T) {
		run(t, "cc", "-std=c99", "-pedantic-errors", "-Wall", "-Werror", "-fsyntax-only", "-xc", filepath.Join(b.dir, "include/toy.h"))
	})
	t.Run("generate", func(t *testing.T) { checkGenerate(t, b, runner) })
	t.Run("commands", func(t *testing.T) { checkGeneratingCommands(t, b, runner) })
	t.Run("a step is queued ahead", func(t *testing.T) {
		simulator, log := b, filepath.Join(t.TempDir(), "log")
		simulator.environ = append(b.simulator(t), "AOTPACK_SIM_LOG="+log)
		simulator.run(t, runner, "generate", "--ids=1", "--max-tokens=5")
		// From the wait for the prefill to the clearing of the row.
		calls := regexp.MustCompile(`(?s)cuMemcpyDtoDAsync.*?cuStreamSynchronize\n(.*?)cuMemset`).FindStringSubmatch(readFile(t, log))[1]
		calls = strings.Join(regexp.MustCompile(`(?m)^cu(Graph|Mem|Stream|Event)\w+`).FindAllString(calls, -1), " ")
		const queue, wait = "cuGraphLaunch cuMemcpyDtoHAsync_v2 cuEventRecord cuEventRecord", "cuEventSynchronize"
		if want := strings.Join([]string{queue, queue, wait, queue, wait, queue, wait, wait}, " "); calls != want {
			t.Errorf("four steps made the calls\n%s\nand not\n%s", calls, want)
		}
	})
}

func checkGenerate(t *testing.T, b bench, runner string) {
	prompt := []int64{3, 1, 4, 1, 5, 9}
	greedy := plantest.ToyTokens(prompt, plantest.ToyContext-len(prompt), 0)
	const ids = "--ids=3,1,4,1,5,9"
	for _, c := range []struct {
		args   []string
		ids    []int64
		finish string
	}{
		{[]string{ids}, plantest.ToyTokens(prompt, 6, plantest.ToyNoise(0.5, 3, 0.25, 2, 0)), "length"},
		{
			[]string{ids, "--temperature=2", "--top-k=9", "--top-p=0.5", "--repetition-penalty=1.5", "--seed=42", "--max-tokens=3"},
			plantest.ToyTokens(prompt, 3, plantest.ToyNoise(2, 9, 0.5, 1.5, 42)), "length",
		},
		{[]string{ids, "--temperature=0", fmt.Sprint("--stop-tokens=100,", greedy[2])}, greedy[:3], "stop"},
		{[]string{writeTensors(t, plantest.ToyPrefill(prompt...)), "--temperature=0", "--max-tokens=0", "--stop-tokens="}, greedy, "context"},
		{[]string{"--ids=1" + strings.Repeat(",1", plantest.ToyContext-1)}, nil, "context"},
	} {
		var got struct {
			IDs      []int64 `json:"ids"`
			Finish   string  `json:"finish"`
			Captures int     `json:"decode_captures"`
			Prefill  float64 `json:"prefill_us"`
			Token    float64 `json:"token_us"`
		}
		must(t, json.Unmarshal([]byte(b.run(t, runner, append([]string{"generate", "--json"}, c.args...)...)), &got))
		if !slices.Equal(got.IDs, c.ids) || got.Finish != c.finish || got.Captures != 1 || got.Prefill <= 0 || (got.Token > 0) != (len(c.ids) > 1) {
			t.Errorf("%q: got %+v, want %v and %s", c.args, got, c.ids, c.finish)
		}
	}
}

func checkGeneratingCommands(t *testing.T, b bench, runner string) {
	next := func(history ...int64) string {
		return writeTensors(t, tensors{"next": plantest.ToyPrefill(plantest.ToyTokens(history, 1, 0)...)["ids"]})
	}
	first, second := writeTensors(t, plantest.ToyPrefill(1, 2)), writeTensors(t, plantest.ToyPrefill(3))
	step, result := writeTensors(t, tensors{"ids": plantest.ToyPrefill(4)["ids"]}), filepath.Join(t.TempDir(), "result")
	b.checkCommandLines(t, runner, []commandLine{
		{[]string{"validate", first, next(1, 2), second, next(1, 2, 3), "--entry", "decode", step, next(1, 2, 3, 4)}, 0, "equal"},
		{[]string{"run", first, os.DevNull, "--entry=decode", step, result}, 0, "kernels on"},
		{[]string{"validate", first, next(1, 2), "--entry=decode", step, result}, 0, `output "logits": equal`},
		{[]string{"run", "--entry=encode", step, result}, 1, `unknown entry "encode"; the model has "prefill", "decode"`},
		{[]string{"run", step, result, "--entry=decode"}, 2, "--entry must come before its files"},
		{[]string{"time", "--seconds=0.01", "--depth=9", "--batch=3", "--json"}, 0, `"depth": 9, "batch": 3, "decode_captures": 1, "prefill": {"median_us": `},
		{[]string{"time", "--seconds=0"}, 0, "prefill of 12 tokens: median"},
		{[]string{"time", "--depth=23"}, 1, "it must be from 1 to 22"},
		{[]string{"time", "--batch=5"}, 1, "at most 4 rows"},
		{[]string{"time", "--seconds=0.05", first}, 0, "later runs: median"}, // more than one state has room for
		{[]string{"generate", "--ids=1"}, 0, "finish: length"},
		{[]string{"generate", "--ids=1,101"}, 1, "outside the vocabulary of 101"},
		{[]string{"generate", "--ids=1", "--stop-tokens=101"}, 1, "token 0 of the stop tokens is 101"},
		{[]string{"generate", "--ids=1", "--temperature=-1"}, 1, "temperature is -1"},
		{[]string{"generate", "--ids=1,"}, 2, `--ids takes whole numbers`},
		{[]string{"generate", "--ids=1", "--top-p=0"}, 2, "--top-p must be above 0"},
		{[]string{"generate", writeTensors(t, tensors{"ids": tensor.New(tensor.Int64, 2, 2)})}, 1, "must hold one prompt"},
		{[]string{"generate"}, 2, "--max-tokens N"},
	})
}

func TestGeneratingFromFeatures(t *testing.T) {
	slow(t)
	b := newBench(t, plantest.ToyListener(), "sm_80")
	tree := build(t, "testdata/listener", "", "-DPACKAGE="+b.dir, "-Dtoy_RUNNER=ON")
	b.run(t, filepath.Join(tree, "listener"))

	prompt := [...]int64{2, 7, 1, 8, 2, 8}
	want := plantest.ToyTokens(plantest.ToyDigest(prompt[:]...), 2, 0)
	b.checkCommandLines(t, filepath.Join(tree, "toy/toy_run"), []commandLine{
		{[]string{"generate", "--max-tokens=2", writeTensors(t, tensors{"features": plantest.ToyFeatures(prompt)})}, 0, fmt.Sprintf("%d,%d\n", want[0], want[1])},
		{[]string{"generate", writeTensors(t, plantest.ToyPrefill(1))}, 1, `as the tensor "features"`},
		{[]string{"generate", "--ids=1"}, 1, "not token ids"},
		{[]string{"time", "--seconds=0", "--depth=22", "--batch=2"}, 0, "prefill of features: median"},
	})
}

func TestOnlyAGeneratingPackageCarriesGeneration(t *testing.T) {
	mentions := regexp.MustCompile(`lookup_(batch|sequence)|class Batch`)
	for name, contents := range generate(t, wrappertest.Lookup(t, "lookup", 1), "sm_80") {
		if strings.Contains(name, "generat") || mentions.Match(contents) {
			t.Errorf("a package that does not generate has %s, or generation in it", name)
		}
	}
}
