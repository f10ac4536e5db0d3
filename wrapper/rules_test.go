package wrapper_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

func tableRows(t *testing.T, path string) (rows [][]string) {
	for line := range strings.Lines(readFile(t, path)) {
		if !strings.HasPrefix(line, "#") {
			rows = append(rows, strings.Split(strings.TrimSpace(line), "\t"))
		}
	}
	if len(rows) == 0 {
		t.Fatalf("%s is empty", path)
	}
	return rows
}

// The rules that both runtimes have must agree.
func TestRules(t *testing.T) {
	slow(t)
	b, rules := newBench(t, tiles(t), "sm_90a"), filepath.Join(t.TempDir(), "rules")
	run(t, compiler(t), "-std=c++17", "-D_GLIBCXX_ASSERTIONS", "-I", b.dir, "-I", filepath.Join(b.dir, "include"), "testdata/rules.cpp", "-o", rules, "-ldl")

	t.Run("architectures", func(t *testing.T) {
		for _, row := range tableRows(t, "../embed/testdata/pick.tsv") {
			got, want := run(t, rules, "pick", row[0], row[1], row[2], "0", "0"), row[3]
			if want == "none" {
				wantText(t, got, "the device is sm_"+row[1]+row[2], strings.ReplaceAll(row[0], ",", ", "))
			} else if got != want {
				t.Errorf("%q: got %s", row, got)
			}
		}
	})
	t.Run("needs", func(t *testing.T) {
		for _, row := range tableRows(t, "../embed/testdata/needs.tsv") {
			got, want := run(t, rules, append([]string{"pick"}, row[:5]...)...), row[5]
			if isError := strings.Contains(want, " "); got != want && (!isError || !strings.Contains(got, want)) {
				t.Errorf("%q: got %s", row, got)
			}
		}
	})
	t.Run("small tensor maps", func(t *testing.T) {
		for arch, want := range map[string]string{"sm_90a": "111", "sm_120": "001"} {
			device := simulated(t, wrappertest.Lookup(t, "lookup", 1), arch)
			var got string
			for _, rows := range []string{"1", "128", "129"} {
				got += device.run(t, rules, "bit85", rows)
			}
			if got != want {
				t.Errorf("%s: the bits are %s, want %s", arch, got, want)
			}
		}
	})
	t.Run("TMA", func(t *testing.T) {
		for _, row := range tableRows(t, "../runtime/testdata/tma_rules.tsv") {
			got, want := b.run(t, rules, append([]string{"tma"}, row[1:11]...)...), row[11]
			if named := strings.HasPrefix(got, "invalid TMA descriptor") && strings.Contains(got, want); got != want && (want == "ok" || !named) {
				t.Errorf("%s: got %q, want %q", row[0], got, want)
			}
		}
	})
	t.Run("damaged tensor files", func(t *testing.T) {
		good := writeTensors(t, tensors{"y": tensor.New(tensor.Int16, 2, 3), awkward: tensor.New(tensor.Bool)})
		data, damaged := readFile(t, good), filepath.Join(t.TempDir(), "damaged")
		for i := range len(data) - 1 {
			const replacements = "9\"\\-[}\xff"
			must(t, os.WriteFile(damaged, []byte(data[:i]+replacements[i%len(replacements):][:1]+data[i+1:len(data)-1]), 0o666))
			wantText(t, run(t, rules, "compare", damaged, good, "0"), "cannot read "+damaged)
		}
	})
	t.Run("comparison", func(t *testing.T) {
		pairs := [][2]float64{{1, 1}, {1, 1.001}, {1, 1.1}, {3, 2}, {0, 3e-8}, {6e-8, 1e-5}, {math.NaN(), math.NaN()}, {math.NaN(), 1}, {math.Inf(1), math.Inf(-1)}}
		for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64, tensor.Int64} {
			for _, pair := range pairs {
				got, want := tensor.New(dtype, 2), tensor.New(dtype, 2)
				got.SetFloat(1, pair[0])
				want.SetFloat(1, pair[1])
				difference, err := tensor.Compare(got, want, 0.01)
				must(t, err)
				verdict := run(t, rules, "compare", writeTensors(t, tensors{"y": got}), writeTensors(t, tensors{"y": want}), "0.01")
				if verdict != fmt.Sprint(difference.OK) {
					t.Errorf("%v %v: C++ says %s and Go says %v", dtype, pair, verdict, difference.OK)
				}
			}
		}
	})
}
