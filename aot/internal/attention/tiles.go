package attention

import (
	"math/bits"

	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/embed"
)

const (
	mmaWarps     = 4
	warpgroup    = 128
	groupQueries = 64 // of one warpgroup
	// What attention_wgmma.cuh keeps in shared memory beside its stages.
	queryStages, barrierBytes = 2, 256
)

// spareRegisters returns what a thread needs beyond its accumulators and weights. A score hook's
// loads are all in flight together.
func spareRegisters(p Problem, scores int) int {
	if p.ScoreLanes == 0 {
		return 30
	}
	return 30 + scores/2
}

// mmaConfigs returns the tiles of attention_mma.cuh. The largest takes 64 KiB of shared memory.
func mmaConfigs(p Problem) []Config {
	powerOfTwo := func(size int) int { return max(1<<bits.Len(uint(size-1)), 32) }
	var configs []Config
	for _, tile := range [][2]int{{128, 64}, {128, 32}, {64, 128}, {64, 64}} {
		c := newConfig(gemm.MMA, p, tile[0], tile[1], powerOfTwo)
		c.Q.Hook, c.K.Hook, c.V.Hook = gemm.Address, gemm.Address, gemm.Address
		c.Threads, c.SharedBytes = 32*mmaWarps, c.queryBytes()+c.stageBytes()
		scores, sums := c.tileQueries*c.tileKeys/c.Threads, c.tileQueries*c.valueSize/c.Threads
		const fragmentsAndAddresses = 50
		if c.SharedBytes <= 64<<10 && scores+sums+fragmentsAndAddresses+spareRegisters(p, scores) <= 255 {
			configs = append(configs, c)
		}
	}
	return configs
}

// wgmmaConfigs returns the tiles of attention_wgmma.cuh. Larger ones, which move fewer bytes, come first.
func wgmmaConfigs(p Problem, arch embed.Arch) []Config {
	// No tensor map describes an empty tensor.
	if !gemm.IsHopper(arch) || !p.Affine || !sym.LessEqual(sym.One, p.Keys) {
		return nil
	}
	var configs []Config
	for _, block := range []struct{ groups, perSM, registers int }{{3, 1, 160}, {2, 1, 232}, {1, 2, 216}} {
		for _, keys := range []int{128, 64} {
			c := newConfig(gemm.WGMMA, p, block.groups*groupQueries, keys, func(size int) int { return (size + 31) &^ 31 })
			c.Q, c.K, c.V = box(c.paddedHead, c.tileQueries), box(c.paddedHead, keys), box(c.paddedValue, keys)
			c.Threads, c.MinBlocks = (block.groups+1)*warpgroup, block.perSM

			fixed := queryStages*c.queryBytes() + barrierBytes
			c.stages = min((gemm.HopperSharedBytes(block.perSM)-fixed)/c.stageBytes(), 4)
			c.SharedBytes = fixed + c.stages*c.stageBytes()
			scores, weights, sums := keys/2, keys/4, c.paddedValue/2
			if c.stages < 2 || scores+weights+sums+spareRegisters(p, scores) > block.registers {
				continue
			}
			for _, c.persistent = range []bool{true, false} {
				configs = append(configs, c)
			}
		}
	}
	return configs
}

// box follows SharedTile in gemm_tile.cuh, whose lines are as wide as divides a row, up to 128 bytes.
func box(rowSize, rows int) gemm.Feed {
	inner := min(rowSize&-rowSize, 128/elementBytes)
	return gemm.Feed{Hook: gemm.Coordinates, BoxInner: inner, BoxOuter: rows, SwizzleBytes: inner * elementBytes, L2PromotionBytes: 128}
}
