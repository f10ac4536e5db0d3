package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

func randomProblem(random *rand.Rand) Problem {
	extent := func(name string) sym.Expr {
		typical := random.Int64N(1 << random.IntN(15))
		if random.IntN(2) == 0 {
			return sym.Const(typical)
		}
		return sym.Dim(name, sym.Range{Min: random.Int64N(typical + 1), Typical: typical, Max: typical << random.IntN(4)})
	}
	likely := func() bool { return random.IntN(4) > 0 }
	operand := func() template.Layout {
		return template.Layout{KMajor: likely(), Aligned: likely(), Affine: likely(), Constant: likely()}
	}
	dtypes := []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64, tensor.Float8E4M3, tensor.Int8, tensor.Uint64}
	return Problem{
		Batch: extent("batch"), M: extent("m"), N: extent("n"), K: extent("k"), DType: dtypes[random.IntN(len(dtypes))],
		TF32: likely(), SplitFloats: likely(), A: operand(), B: operand(), MaxLanes: 1 << random.IntN(4), EpilogueCost: random.IntN(50),
	}
}

func TestEveryCandidateIsLegal(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 400 {
		p := randomProblem(random)
		for arch, sharedLimit := range map[target.Target]int{
			turing: 64 << 10, target.For(embed.Arch{Major: 8, Minor: 6}): 99 << 10, hopper: 227 << 10, b200a: 227 << 10, geforce: 99 << 10,
		} {
			names := map[string]bool{}
			for _, c := range withTwins(specimens(p, arch)) {
				require := func(ok bool, rule string) {
					if !ok {
						t.Fatalf("%v for %+v on %v: %s", c, p, arch, rule)
					}
				}
				require(!names[c.String()], "the name is not unique")
				require(c.SharedBytes <= sharedLimit && c.Threads <= 1024 && c.stages >= 2, "the block does not fit")
				require(p.MaxLanes%c.Lanes == 0, "the epilogue cannot take so many lanes")
				require(c.Template == SIMT || suitsTensorCores(p) || p.TF32 || p.SplitFloats && p.DType == tensor.Float32, "the operands would be rounded")
				for feed, o := range map[*feed]template.Layout{&c.A: p.A, &c.B: p.B} {
					require(feed.Route != template.ByAddress || o.Aligned, "a gathered operand is not aligned")
					require(feed.Route != template.ByTMA || o.Affine && feed.BoxOuter >= 1 && feed.BoxOuter <= 256, "TMA cannot load an operand")
				}
				leastK, _ := p.K.Bounds()
				require(c.B.Route != template.ByTMA || ceilDiv(leastK, c.tileK) >= int64(c.splits), "a block may have no step of k")
				grid, empty := c.Grid(p, sym.One).Typical(), sym.Product(p.Batch, p.M, p.N).Typical() == 0
				require(grid%int64(c.Cluster) == 0 && (grid == 0) == empty, "the grid is wrong")
				time := c.nanoseconds(arch.Costs, p)
				require(time > 0 && !math.IsInf(time, 0), "the estimate is no time")
				names[c.String()] = true
			}
			if len(names) == 0 {
				t.Fatalf("no candidate for %+v on %v", p, arch)
			}
		}
	}
}

func TestChoices(t *testing.T) {
	blocks := func(c specimen, w workload) int64 {
		return c.Grid(w.problem(), sym.Const(hopper.Costs.Multiprocessors)).Typical()
	}
	for _, test := range []struct {
		name string
		workload
		arch  target.Target
		holds func(specimen, workload) bool
	}{
		{"a large product shares its operands", linear(8192, 8192, 8192, "bias"), hopper,
			func(c specimen, _ workload) bool { return c.tileM*c.tileN >= 128*128 && c.clusterM*c.clusterN == 2 }},
		{"a long epilogue is hidden", linear(16384, 4096, 512, "erff"), hopper,
			func(c specimen, _ workload) bool { return c.teams == 2 }},
		{"few rows still fill the device", linear(128, 2048, 1024, "bias"), hopper,
			func(c specimen, w workload) bool { return blocks(c, w) >= 96 && c.MinBlocks == 2 }},
		{"a deep product is split", linear(64, 512, 8192, "bias"), hopper,
			func(c specimen, _ workload) bool { return c.splits >= 4 }},
		{"one row loads one row", linear(1, 4096, 1024, "bias"), hopper,
			func(c specimen, _ workload) bool { return c.A.BoxOuter == 1 }},
		{"a convolution is gathered", convolution(16, 20, 192), hopper,
			func(c specimen, _ workload) bool {
				return c.A.Route == template.ByAddress && c.B.Route == template.ByTMA
			}},
		{"Ampere uses its tensor cores", linear(2048, 2048, 2048, "bias"), ampere,
			func(c specimen, _ workload) bool { return c.Template == MMA && c.tileM*c.tileN >= 128*64 }},
	} {
		if c := specimens(test.problem(), test.arch)[0]; !test.holds(c, test.workload) {
			t.Errorf("%s: chose %v", test.name, c)
		}
	}
}

func TestPTXSharesAmperesKernels(t *testing.T) {
	p := linear(300, 768, 768, "gelu").problem()
	for _, arch := range []embed.Arch{{Major: 8, PTX: true}, {Major: 9, PTX: true}, {Major: 10, PTX: true}} {
		if !slices.Equal(Candidates(p, target.For(arch)), Candidates(p, ampere)) {
			t.Errorf("%v has other candidates than %v", arch, ampere)
		}
	}
}

func TestBlackwellLoadsByTMA(t *testing.T) {
	for _, w := range workloads {
		if w.best != WGMMA || w.m < 512 || w.k < 256 || w.image != nil || w.float32 {
			continue
		}
		for _, arch := range []target.Target{b200, geforce} {
			if c := specimens(w.problem(), arch)[0]; c.Template != TMAMMA || c.Cluster != 1 {
				t.Errorf("%v on %v: chose %v", w, arch, c)
			}
		}
		if c := specimens(w.problem(), b200a)[0]; c.Template != TCGEN05 {
			t.Errorf("%v on %v: chose %v", w, b200a, c)
		}
		if slices.ContainsFunc(specimens(w.problem(), hopper), func(c specimen) bool { return c.Template == TMAMMA }) {
			t.Errorf("%v: %s is a rival of wgmma", w, TMAMMA)
		}
	}
}

func TestTwinsSpendWhatPartsFreeOnStages(t *testing.T) {
	configs := specimens(linear(4096, 4096, 4096, "bias").problem(), hopper)
	twins := configs[slices.IndexFunc(configs, func(c specimen) bool { return c.String() == "wgmma_128x256x64_stages4" })].Twins()
	if got, want := fmt.Sprint(twins), "[wgmma_128x256x64_stages4_tma32k wgmma_128x256x64_stages3_tma64k]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBoxesAreLegal(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	dtypes := []tensor.DType{tensor.Float8E4M3, tensor.Float16, tensor.Float32}
	for _, original := range specimens(linear(4096, 4096, 4096, "bias").problem(), hopper) {
		for _, twin := range slices.Repeat(original.Twins(), 20) {
			outputs, group := make([]Output, 1+random.IntN(3)), 1+random.IntN(2)
			for i := range outputs {
				outputs[i] = Output{dtypes[random.IntN(len(dtypes))], random.IntN(2) == 0}
			}
			c, boxes := twin.Stage(outputs, group)
			require := func(ok bool, rule string) {
				if !ok {
					t.Fatalf("%v has %+v of %+v for %v: %s", c, c.wgmma().parts, boxes, outputs, rule)
				}
			}
			require(boxes != nil || len(outputs) > 1 || group > 1, "one plain output does not fit")
			end := 0
			for _, b := range boxes {
				line, alignment := b.Inner*b.DType.Size(), max(8*b.SwizzleBytes, 128)
				require(line == max(b.SwizzleBytes, 16) && line <= 128, "a line is not as long as its swizzle")
				require(b.Inner*b.Outer*group == partRows*c.wgmma().parts.columns, "a box is not the size of a part")
				require(b.Offset >= end && b.Offset%alignment == 0 && c.wgmma().parts.bytes%alignment == 0, "a box is misplaced")
				end = b.Offset + b.Outer*line
			}
			require(end <= c.wgmma().parts.bytes && c.wgmma().parts.slots*c.wgmma().parts.bytes <= c.wgmma().staging, "the ring overflows")
		}
	}
}

// Fusion gives a product a prologue before any target is known, and only a stream takes that.
func TestRowsThatMayBeAPrologueAreStreamedEverywhere(t *testing.T) {
	finest := func(bits int) packing {
		return packing{bits: bits, scaleType: tensor.Float32, scales: table{32, loop.Slice}, zeros: table{bits, loop.Slice}}
	}
	plain := template.Layout{KMajor: true, Aligned: true, Affine: true}
	for _, arch := range []target.Target{ampere, target.For(embed.Arch{Major: 8, Minor: 6}), hopper, geforce} {
		for _, weights := range []packing{{bits: 16}, finest(8), finest(4)} {
			for rows := int64(1); rows <= loop.FewRows; rows++ {
				deepest := int64(loop.Slice)
				for loop.FitsPrologue(rows, deepest+loop.Slice) {
					deepest += loop.Slice
				}
				for _, k := range []int64{loop.Slice, deepest} {
					for _, n := range []int64{1, 1<<16 + 1} {
						p := Problem{
							Batch: sym.One, M: sym.Const(rows), N: sym.Const(n), K: sym.Const(k), DType: tensor.Float16,
							A: template.Layout{KMajor: true, Computed: true}, B: plain, Packing: weights, Prologue: true, MaxLanes: 1,
						}
						if len(Candidates(p, arch)) == 0 {
							t.Errorf("%v has no config for [%d, %d] by %d columns of %d bits", arch, rows, k, n, weights.bits)
						}
					}
				}
			}
		}
	}
}
