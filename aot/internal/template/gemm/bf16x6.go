package gemm

import (
	"fmt"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
)

// bf16x6Tiles lists the tiles of gemm_bf16x6_mma.cuh. A warp has room for the parts of 64 × 32.
var bf16x6Tiles = []mmaTile{
	{128, 128, 128, 64, 32, 3},
	{128, 64, 128, 64, 32, 3},
	{64, 64, 128, 32, 32, 4},
	{32, 32, 128, 16, 16, 6},
}

// bf16x6Shapes lists those of gemm_bf16x6_wgmma.cuh. A warpgroup has room for two sums of 128 columns.
func bf16x6Shapes() (shapes []wgmmaShape) {
	add := func(m, clusterN, splits int, widths ...int) {
		for _, n := range widths {
			shapes = append(shapes, wgmmaShape{m: m, n: n, groupM: 64, teams: 1, clusterM: 1, clusterN: clusterN, splits: splits, blocks: 1})
		}
	}
	add(128, 1, 1, 128, 96, 64, 32)
	add(128, 2, 1, 128, 96)
	add(192, 1, 1, 64)
	add(128, 1, 2, 128, 64, 32)
	add(128, 1, 4, 128, 64, 32)
	add(64, 1, 1, 64, 32)
	add(64, 1, 4, 64, 32)
	add(64, 1, 8, 64)
	return shapes
}

// LeastSplitDepth is that of the shortest float32 product for tensor cores, and fills one stage.
const LeastSplitDepth = 32

const (
	// floatLanes fill one 16-byte access, so that neighbouring threads store whole sectors together.
	floatLanes = 4
	// bf16x6Cost is how many 16-bit products make one of float32.
	bf16x6Cost = 6
	// unfittedMargin is the nanoseconds by which these estimates must beat that of ordinary cores, which was fitted.
	unfittedMargin = 700
)

// splitsFloats reports whether p may be multiplied as bf16x6.cuh describes. A few rows would fill no tile.
func splitsFloats(p Problem) bool {
	return p.SplitFloats && p.DType == tensor.Float32 && fillsStages(p) && p.K.Typical() >= LeastSplitDepth && p.M.Typical() > loop.FewRows
}

func bf16x6WGMMAConfigs(p Problem, t target.Target) (configs []Config) {
	if !t.WGMMA || !splitsFloats(p) || !p.B.Affine || !p.B.KMajor {
		return nil
	}
	for _, s := range bf16x6Shapes() {
		if s.suits(p) {
			configs = append(configs, newBF16x6WGMMA(p, t, s))
		}
	}
	return configs
}

func bf16x6MMAConfigs(p Problem, t target.Target) (configs []Config) {
	if !t.MMA || !splitsFloats(p) {
		return nil
	}
	for _, tile := range bf16x6Tiles {
		c := bf16x6MMA{tile.config(p)}
		c.Lanes = min(c.Lanes, floatLanes)
		configs = append(configs, c)
	}
	return configs
}

// bf16x6Name leaves out the number of stages, which follows from the tile.
func bf16x6Name(name string, stages int) string {
	return "bf16x6_" + strings.Replace(name, fmt.Sprint("_stages", stages), "", 1)
}

// A bf16x6MMA is a config of gemm_bf16x6_mma.cuh.
type bf16x6MMA struct{ mma }

func (c bf16x6MMA) String() string { return bf16x6Name(c.mma.String(), c.stages) }

func (bf16x6MMA) Function() string { return "gemm_bf16x6_mma" }

func (c bf16x6MMA) nanoseconds(d *target.Costs, p Problem) float64 {
	// Each warp splits all that it reads, and one that is alone on its tensor core waits for its own results.
	unit := d.MMA
	unit.Products /= bf16x6Cost * (1 + 12*float64(c.warpM+c.warpN)/float64(c.warpM*c.warpN))
	return unfittedMargin + c.plainPipeline(unit).nanoseconds(d, p)
}

// A bf16x6WGMMA is a config of gemm_bf16x6_wgmma.cuh.
type bf16x6WGMMA struct{ wgmma }

func newBF16x6WGMMA(p Problem, t target.Target, s wgmmaShape) bf16x6WGMMA {
	const mostStages, moreBarrierBytes = 8, 1024 - barrierBytes
	c := bf16x6WGMMA{s.config(p, t)}
	c.Threads, c.Lanes = c.consumerWarps()*32+2*warpgroup, min(c.Lanes, floatLanes)
	// Stale rows could hold floats that are unfit for splitting.
	if c.boxM != s.m {
		c.boxM, c.A.BoxOuter = s.m, s.m
	}
	stage := (s.m + s.n) * lineBytes
	fixed := c.SharedBytes - c.stages*stage + moreBarrierBytes
	stage += s.n * lineBytes / 2 // the low parts
	c.stages = min((c.sharedLimit-fixed)/stage, mostStages)
	c.SharedBytes = c.stages*stage + fixed
	return c
}

func (c bf16x6WGMMA) String() string { return bf16x6Name(c.wgmma.String(), c.stages) }

func (bf16x6WGMMA) Function() string { return "gemm_bf16x6_wgmma" }

func (c bf16x6WGMMA) nanoseconds(d *target.Costs, p Problem) float64 {
	// These are counted in clocks for one run, and not fitted.
	groups, n := float64(c.tileM/c.groupM), float64(c.tileN)
	products := bf16x6Cost * n             // a warpgroup's, at the peak
	between := 400 + n/2                   // from its last product to its next
	issued := groups*(200+n/2) + 2.5*n     // by one scheduler, for the consumers and a splitter
	lines := (3*groups+3.5)*n + 128*groups // through shared memory: B for each product and for splitting, and A

	unit := d.WGMMA
	unit.Products *= groups * products / slowest(groups*products, products+between, issued, lines) / bf16x6Cost
	unit.Latency *= 2 // a stage is split before it is used
	return unfittedMargin + pipeline{tiles: c.tiles, Unit: unit, resident: 1, clusterM: 1, clusterN: c.clusterN, boxM: c.boxM}.nanoseconds(d, p)
}
