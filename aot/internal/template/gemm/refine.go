package gemm

import "github.com/aotpack/aotpack/aot/internal/target"

// refined adds what only gemm_wgmma.cuh can do, of the main loops that share their work so.
func (c wgmma) refined(p Problem, t target.Target) wgmma {
	if c.MinBlocks > 1 {
		c.PrefersShared = true
		c.oneTile = c.SpreadOut(c.count(p, 1, 1).Scale(int64(c.Cluster)), t) || c.oneTile
	}
	// Two warpgroups have producers to spare. For one, more warps measured no faster.
	if p.RowValues > 0 && c.consumerWarps() == 8 && !c.fillsByThreads() {
		c.scouts, c.tableBytes = warpgroup-32, (c.teams+1)*c.tileM*p.RowValues*4
		c.fitStages(chunkBytes)
	}
	if c.canInterleave(p) {
		c.B.interleave(c.tileN)
	}
	return c
}

// canInterleave reports whether c can use gemm_epilogue_direct.cuh, whose code is unrolled whole. B then
// comes in four boxes, which are too many for a narrow tile or a small B.
func (c wgmma) canInterleave(p Problem) bool {
	const longestEpilogue, leastSide = 24, 64
	suitsB := p.MayInterleave && p.B.KMajor && !c.fillsByThreads() && c.splits == 1 && c.tileN%32 == 0 &&
		min(int64(c.tileN), p.N.Typical(), p.K.Typical()) >= leastSide
	return suitsB && c.Lanes == 8 && !p.Padded && p.EpilogueCost <= longestEpilogue && (p.RowValues == 0 || c.scouts > 0)
}

func (f *feed) interleave(rows int) { f.Interleaved, f.BoxOuter = true, rows/8 }
