package gemm

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/tensor"
)

// mmaTiles lists the tiles of gemm_mma.cuh with each warp's part of them. All fit in 99 KiB, the
// least shared memory that a device with mma.sync and cp.async gives a block.
var mmaTiles = []mmaTile{
	{128, 128, 64, 64, 64, 4},
	{128, 64, 64, 64, 32, 4},
	{64, 128, 64, 32, 64, 4},
	{64, 64, 128, 32, 32, 3},
	{64, 32, 128, 16, 32, 4},
	{32, 32, 128, 16, 16, 6},
	{16, 64, 128, 16, 16, 6},
}

// expandingTiles are for an operand that is computed. A thread waits for its loads at every step, so
// these take fewer, deeper steps.
var expandingTiles = []mmaTile{
	{128, 64, 128, 64, 32, 3},
	{32, 64, 256, 32, 16, 3},
	{16, 64, 256, 16, 16, 3},
}

type mmaTile struct{ m, n, kBytes, warpM, warpN, stages int }

// An mma is a config of gemm_mma.cuh, which uses mma.sync.
type mma struct {
	tiles
	warpM, warpN int // what one warp computes
	unroll       int // chunks of the epilogue in one turn of its loop
}

func mmaConfigs(p Problem, on target.Target) []Config {
	typed := suitsTensorCores(p) || p.DType == tensor.Float32 && p.TF32
	if !on.MMA || !typed || !fillsStages(p) {
		return nil
	}
	var configs []Config
	choices := mmaTiles
	if p.A.Computed || p.B.Computed {
		choices = slices.Concat(mmaTiles, expandingTiles)
	}
	for _, t := range choices {
		if p.DType == tensor.Float8E4M3 && t.warpM*t.warpN > 64*32 {
			continue // widening the operands takes registers
		}
		configs = append(configs, t.config(p))
	}
	return configs
}

func (t mmaTile) config(p Problem) mma {
	c := mma{newTiles(p, template.ByAddress, t.m, t.n, t.kBytes/p.DType.Size(), t.stages), t.warpM, t.warpN, epilogueUnroll(p)}
	c.Threads = t.m / t.warpM * (t.n / t.warpN) * 32
	c.SharedBytes = t.stages * (t.m + t.n) * t.kBytes
	return c
}

// fillsStages reports whether threads can bring both operands into shared memory.
func fillsStages(p Problem) bool {
	fills := func(o template.Layout) bool { return o.Aligned || o.Computed && p.DType != tensor.Float8E4M3 }
	return fills(p.A) && fills(p.B)
}

// suitsTensorCores reports whether they take the operands as they are. Only 16-bit elements can be
// transposed on the way.
func suitsTensorCores(p Problem) bool {
	isByte := p.DType == tensor.Float8E4M3 || p.DType == tensor.Int8
	return p.DType == tensor.Float16 || p.DType == tensor.BFloat16 || isByte && p.A.KMajor && p.B.KMajor
}

func (c mma) String() string { return c.name("mma") }

func (mma) Function() string { return "gemm_mma" }

func (c mma) Struct() string {
	members := []string{
		template.Type("Element", c.dtype), c.majors(), c.constants(), c.extents(),
		template.Ints("kWarpM = %d, kWarpN = %d, kStages = %d", c.warpM, c.warpN, c.stages), c.epilogue(c.unroll),
	}
	return template.Struct(c.Block, members...)
}

func (c mma) warpColumns() int { return c.warpN }

func (c mma) Grid(p Problem, _ sym.Expr) sym.Expr { return c.count(p, 1, 1) }

func (c mma) nanoseconds(d *target.Costs, p Problem) float64 {
	unit := target.Unit{Products: warpProducts(d.MMA, c.dtype, c.warpM, c.warpN), Latency: d.MMA.Latency}
	return c.plainPipeline(unit).nanoseconds(d, p)
}

// warpProducts returns the pace of mma.sync. A warp with few outputs waits for shared memory.
func warpProducts(unit target.Unit, dtype tensor.DType, warpM, warpN int) float64 {
	products := unit.Products / (max(1, float64(dtype.Size())/2) * (1 + 8*float64(warpM+warpN)/float64(warpM*warpN)))
	if dtype == tensor.Int8 {
		return 2 * products
	}
	return products
}
