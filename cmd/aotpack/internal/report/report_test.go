package report

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
)

const productSource = `#include "aotpack/gemm_wgmma.cuh"

struct Config {
  using Element = bf16;
  static constexpr int kTileM = 128, kTileN = 64;
};
`

// example has a variant for n of 100 and more, and another for the rest. In the latter, a product of
// 2e9n FLOP and 1e6n bytes is followed by a copy that is always skipped, and a copy of 3e6n bytes.
func example() Package {
	p := plantest.New("example")
	n := p.Dim("n", 1, 10, 1000)
	p.Input("x", tensor.Float32, n)
	files := fstest.MapFS{"kernels/product.cu": {Data: []byte(productSource)}, "kernels/copy.cu": {Data: []byte("\x7fELF\x00")}}
	p.Kernel("product", "")
	p.Kernel("copy", "")
	launch := func(kernel string, grid any, flops, bytes int64) {
		l := p.Launch(plantest.Launch{Kernel: kernel, Grid: []any{grid}})
		l.Flops, l.BytesMoved = n.Mul(flops).Index, n.Mul(bytes).Index
	}
	launch("copy", n, 0, 1)
	p.Unless(n.Sub(100))
	launch("product", p.SMCount(), 2e9, 1e6)
	launch("copy", 0, 0, 1)
	launch("copy", n, 0, 3e6)

	m := p.Manifest
	m.Architectures, m.PlanSha256 = []string{"sm_90a"}, []byte{0xab}
	for _, v := range m.Main().Variants {
		v.Architectures = m.Architectures
	}
	for path, file := range files {
		digest := plan.NewDigest()
		_, _ = digest.Write(file.Data)
		m.Files = append(m.Files, digest.File(path))
	}
	return Package{Manifest: m, Files: files}
}

// exampleBench is made up: the product runs at 400 TFLOP/s and 200 GB/s, and the copy at 2.4 TB/s.
func exampleBench() *Bench {
	return &Bench{
		Name: "example", PlanSHA256: "ab", Device: "NVIDIA H200", DeviceID: "cuda:0", Multiprocessors: 100,
		Architecture: "sm_90a", Dims: map[string]int64{"n": 20},
		Profile: []BenchLaunch{{Kernel: "product", Median: 100, Flops: 4e10, Bytes: 2e7}, {Kernel: "copy", Median: 25, Bytes: 6e7}},
	}
}

func mustCollect(t *testing.T, pkg Package, b *Bench) *data {
	t.Helper()
	d, err := collect(pkg, b)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestEachVariantIsShownAtAShapeThatTakesIt(t *testing.T) {
	for _, c := range []struct {
		bench     *Bench
		n, blocks int64
	}{{nil, 10, TypicalMultiprocessors}, {exampleBench(), 20, 100}} {
		d := mustCollect(t, example(), c.bench)
		large, small := d.Variants[0], d.Variants[1]
		if d.First != 1 || small.Dims[0] != c.n || small.InputBytes[0] != 4*c.n || small.Launches[0].Grid[0] != c.blocks {
			t.Errorf("the page opens with variant %d, and the one for n=%d is %+v", d.First, c.n, small)
		}
		if !large.Taken || large.Dims[0] < 100 || large.Launches[0].Grid[0] != large.Dims[0] {
			t.Errorf("the variant for large n is %+v", large)
		}
	}
}

func TestSources(t *testing.T) {
	pkg := example()
	d := mustCollect(t, pkg, nil)
	settings := map[string]string{"Element": "bf16", "TileM": "128", "TileN": "64"}
	if k := d.Kernels[0]; k.Template != "gemm_wgmma" || k.Unit != tensor16 || !maps.Equal(k.Settings, settings) {
		t.Errorf("the product's config is %+v", k.config)
	}
	if s := d.Kernels[1].Source; s.Text != "" || !strings.Contains(s.Absent, "compiled") {
		t.Errorf("a cubin is shown as %+v", s)
	}
	if _, users, _ := strings.Cut(productSource, "\n"); readConfig(users).Settings != nil {
		t.Error("a struct Config of the user's is taken for a template's")
	}
	for team, want := range map[string]unit{"0": tensor16, "8": scalar32} {
		source := strings.NewReplacer("gemm_wgmma", "attention_split", "kTileN = 64", "kTeam = "+team).Replace(productSource)
		if c := readConfig(source); c.Template != "attention_split" || c.Unit != want {
			t.Errorf("attention for one query, in teams of %s, has the config %+v", team, c)
		}
	}
	for template, want := range map[string]unit{
		"gemm_stream": tensor16, "gemm_dot": scalar32, "gemm_bf16x6_wgmma": tensorBF16x6, "attention_bf16x6_mma": tensorBF16x6,
	} {
		if c := readConfig(strings.ReplaceAll(productSource, "gemm_wgmma", template)); c.Template != template || c.Unit != want {
			t.Errorf("%s has the config %+v", template, c)
		}
	}
	pkg.Files.(fstest.MapFS)["kernels/product.cu"].Data[0]++
	if _, err := collect(pkg, nil); err == nil || !strings.Contains(err.Error(), "product.cu") {
		t.Errorf("a damaged source gives %v", err)
	}
}

func TestSplitFloatsHaveASixthOfThePeak(t *testing.T) {
	if peak, ok := publishedPeak("NVIDIA A100-SXM4-80GB", tensorBF16x6); !ok || peak != 52*tera {
		t.Errorf("the peak is %g", peak)
	}
}

func TestRoofs(t *testing.T) {
	reached := map[unit]roof{memory: {2.4e12, false}, tensor16: {400e12, false}}
	for name, c := range map[string]struct {
		change        func(*Bench, fstest.MapFS)
		roofs         map[unit]roof
		product, copy float64
	}{
		"known GPU":   {func(*Bench, fstest.MapFS) {}, map[unit]roof{memory: {4.8e12, true}, tensor16: {989.4e12, true}}, 400 / 989.4, 0.5},
		"slice of it": {func(b *Bench, _ fstest.MapFS) { b.Device += " MIG 1g.18gb" }, reached, 1, 1},
		"simulator":   {func(b *Bench, _ fstest.MapFS) { b.Simulator = true }, reached, 1, 1},
		"no sources":  {func(_ *Bench, files fstest.MapFS) { clear(files) }, map[unit]roof{memory: {4.8e12, true}, otherUnit: {400e12, false}}, 1, 0.5},
	} {
		pkg, b := example(), exampleBench()
		c.change(b, pkg.Files.(fstest.MapFS))
		p := mustCollect(t, pkg, b).Profile
		if !maps.Equal(p.Roofs, c.roofs) {
			t.Errorf("%s: the roofs are %v, want %v", name, p.Roofs, c.roofs)
		}
		unit := p.Timings[0].Unit
		want := []timing{{100, unit, unit, c.product}, {}, {25, "", memory, c.copy}}
		if !slices.EqualFunc(p.Timings, want, func(a, b timing) bool {
			return a.Microseconds == b.Microseconds && a.Bound == b.Bound && math.Abs(a.Reached-b.Reached) < 1e-9
		}) {
			t.Errorf("%s: the timings are %v, want %v", name, p.Timings, want)
		}
	}
}

func TestRefusedProfiles(t *testing.T) {
	for want, change := range map[string]func(*Bench){
		"no launches' times":            func(b *Bench) { b.Profile = nil },
		`of the package "other"`:        func(b *Bench) { b.Name = "other" },
		"with a different plan":         func(b *Bench) { b.PlanSHA256 = "ac" },
		`"sm_80" kernels`:               func(b *Bench) { b.Architecture = "sm_80" },
		"0 multiprocessors":             func(b *Bench) { b.Multiprocessors = 0 },
		`unknown dimension "m"`:         func(b *Bench) { b.Dims["m"] = 1 },
		`no size for the dimension "n"`: func(b *Bench) { clear(b.Dims) },
		"outside its range":             func(b *Bench) { b.Dims["n"] = 1001 },
		"the plan has 1":                func(b *Bench) { b.Dims["n"] = 100 },
		"does not do the work":          func(b *Bench) { b.Dims["n"] = 21 },
		"the plan's is of product":      func(b *Bench) { slices.Reverse(b.Profile) },
		"took -1 µs":                    func(b *Bench) { b.Profile[1].Median = -1 },
	} {
		b := exampleBench()
		change(b)
		if _, err := ReadBench(bytes.NewReader(encode(t, b)), example().Manifest); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func encode(t testing.TB, b *Bench) []byte {
	text, err := json.Marshal(b)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// Whatever ReadBench accepts must make a page.
func FuzzReadBench(f *testing.F) {
	pkg := example()
	f.Add(encode(f, exampleBench()))
	f.Fuzz(func(t *testing.T, text []byte) {
		b, err := ReadBench(bytes.NewReader(text), pkg.Manifest)
		if err != nil {
			return
		}
		if _, err := json.Marshal(mustCollect(t, pkg, b)); err != nil {
			t.Fatal(err)
		}
	})
}
