package gemm

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
)

// simtTiles lists the tiles of gemm_simt.cuh with each thread's part of them. The deep ones are for
// problems too small to hide a load's latency behind other blocks.
var simtTiles = []struct{ m, n, k, threadM, threadN int }{
	{128, 128, 8, 8, 8},
	{32, 32, 64, 4, 4},
	{4, 8, 256, 4, 1},
	{64, 4, 64, 4, 1},
	{64, 64, 16, 4, 4},
	{64, 64, 32, 8, 4},
	{32, 32, 16, 2, 2},
	{16, 16, 128, 4, 4},
}

const simtThreads = 256

// A simt is a config of gemm_simt.cuh, which uses ordinary cores.
type simt struct {
	tiles
	threadM, threadN int // what one thread computes
	splits           int // sets of threads that divide k
}

func simtConfigs(p Problem, _ target.Target) (configs []Config) {
	bytes := Accumulator(p.DType).Size()
	for _, t := range simtTiles {
		c := simt{newTiles(p, template.ByValue, t.m, t.n, t.k, 2), t.threadM, t.threadN, simtThreads * t.threadM * t.threadN / (t.m * t.n)}
		c.Lanes, c.Threads = min(c.Lanes, t.threadN), simtThreads
		c.SharedBytes = c.stages * t.k * (t.m + t.n + 8) * bytes
		// More than 64 registers of accumulators would crowd out the rest.
		if c.SharedBytes <= target.LeastSharedBytes && t.threadM*t.threadN*bytes <= 64*4 {
			configs = append(configs, c)
		}
	}
	return configs
}

func (c simt) String() string {
	if c.splits > 1 {
		return fmt.Sprint(c.name("simt"), "_split", c.splits)
	}
	return c.name("simt")
}

func (simt) Function() string { return "gemm_simt" }

func (c simt) Struct() string {
	return template.Struct(c.Block, template.Type("Accumulator", Accumulator(c.dtype)), c.majors(), c.extents(),
		template.Ints("kThreadM = %d, kThreadN = %d, kSplits = %d, kLanes = %d", c.threadM, c.threadN, c.splits, c.Lanes))
}

func (c simt) Grid(p Problem, _ sym.Expr) sym.Expr { return c.count(p, 1, 1) }

func (c simt) nanoseconds(d *target.Costs, p Problem) float64 {
	// A thread with few outputs waits for shared memory.
	unit := d.SIMT
	unit.Products /= 1 + float64(c.threadM+c.threadN)/float64(c.threadM*c.threadN)
	return c.plainPipeline(unit).nanoseconds(d, p)
}
