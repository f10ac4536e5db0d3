package gemm

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
)

// size holds a problem's typical extents.
type size struct{ batch, m, n, k int64 }

func typicalSize(p Problem) size {
	return size{max(p.Batch.Typical(), 1), max(p.M.Typical(), 1), max(p.N.Typical(), 1), p.K.Typical()}
}

// A pipeline is what the cost model knows of a config that takes tiles through stages of shared memory.
type pipeline struct {
	tiles
	target.Unit             // at this config's pace
	resident           int  // blocks that fit on a multiprocessor
	clusterM, clusterN int  // blocks of a cluster that share B, or A; the rest of it divide k
	boxM               int  // rows of A that TMA loads at once
	takesTurns         bool // one tile's epilogue runs beside the next one's products
	expands            bool // producers expand B, well ahead
}

// plainPipeline returns that of a main loop without clusters or TMA.
func (t tiles) plainPipeline(unit target.Unit) pipeline {
	return pipeline{tiles: t, Unit: unit, resident: 2, clusterM: 1, clusterN: 1}
}

func (c pipeline) blocksAlongK() int { return c.Cluster / (c.clusterM * c.clusterN) }

func (c pipeline) nanoseconds(d *target.Costs, p Problem) float64 {
	s := typicalSize(p)
	blocks := s.batch * ceilDiv(s.m, c.tileM*c.clusterM) * ceilDiv(s.n, c.tileN*c.clusterN) * int64(c.Cluster)
	sms := d.Multiprocessors
	if c.Cluster > 2 {
		sms = d.InClusters
	}
	waves := float64(ceilDiv(blocks, int(sms)))
	// Blocks that share a multiprocessor hide each other's waits.
	together := min(waves, float64(c.resident))
	if c.blocksAlongK() > 1 { // Such a block has one tile, so those that must wait for room take as long again.
		waves = together * math.Ceil(waves/together)
	}

	products := float64(ceilDiv(s.k, c.tileK*c.blocksAlongK())) * c.stepTime(d, s, float64(blocks)/waves, together)
	area := float64(min(int64(c.tileM), s.m+15) * int64(c.tileN))
	store := d.Store
	if c.B.Interleaved {
		store = d.DirectStore
	}
	epilogue := d.Tile + area/float64(c.blocksAlongK())*(float64(p.EpilogueCost)+store)/d.Instructions
	if c.blocksAlongK() > 1 {
		epilogue += area * d.PartialSums
	}
	busy := waves * (products + epilogue)
	if c.takesTurns || together > 1 {
		busy = products + epilogue + (waves-1)*slowest(products, (products+epilogue)/2)
	}

	// An A that is not affine is mostly a convolution's, which has each element many times over.
	elements := s.n * (s.k + s.m)
	if p.A.Affine {
		elements += s.m * s.k
	}
	time := d.Launch + slowest(busy, float64(s.batch*elements)*float64(c.dtype.Size())/d.MemoryBytes)
	if c.resident == 1 || waves > 1 {
		time += d.ColdStart
	}
	if c.FewBlocks && s.m > loop.FewestRows { // Below that its rival is a stream, whose estimate leaves out its own.
		time -= d.HeadStart
	}
	if c.Cluster > 1 {
		time += d.Cluster
		if c.resident == 1 && !c.takesTurns {
			time += d.ColdCluster
		}
	}
	return time
}

// stepTime returns a block's time for one step of k while so many multiprocessors are busy.
func (c pipeline) stepTime(d *target.Costs, s size, busySMs, together float64) float64 {
	multiply := float64(c.tileM*c.tileN*c.tileK) / c.Products

	rowBytes := float64(c.tileK * c.dtype.Size())
	loadBytes := [...]float64{template.ByValue: d.LoadBytes, template.ByAddress: d.CopyBytes, template.ByTMA: d.TMABytes}
	var loading, fromL2 float64
	operand := func(f feed, extent int64, tile, box, sharers int) {
		lines := float64(min(extent, int64(tile)))
		fromL2 += lines * rowBytes / float64(sharers)
		if f.Route == template.ByTMA {
			loading += lines*rowBytes/loadBytes[f.Route] + max(float64(box)-lines, 0)*d.EmptyLine
		} else {
			loading += float64(tile) * rowBytes / loadBytes[f.Route]
		}
	}
	operand(c.A, s.m, c.tileM, c.boxM, c.clusterN)
	if c.expands {
		const instructions = 5 // for each weight, at the pace of a single warpgroup
		loading = max(loading, float64(c.tileN*c.tileK)*instructions/d.Instructions)
	} else {
		operand(c.B, s.n, c.tileN, c.tileN, c.clusterM)
	}

	if s.k*int64(c.dtype.Size())%128 != 0 {
		fromL2 *= d.Straddle
	}

	wait := c.Latency / together
	if c.A.Route != template.ByValue && (c.B.Route != template.ByValue || c.expands) { // A value is waited for at once.
		wait = c.Latency / float64(c.stages-1) / together
	}
	// The weights of few rows come from memory, unless they are few enough to be prefetched.
	// For still fewer rows this would favour streaming each weight twice, which measured slower.
	const prefetchedBytes, mostRows = 8 << 20, 64
	if c.B.Route == template.ByTMA && c.B.constant && s.m > loop.FewRows && s.m <= mostRows && s.n*s.k*int64(c.dtype.Size()) >= prefetchedBytes {
		wait = d.MemoryLatency / float64(c.stages-1) / together
	}
	return slowest(multiply, loading, fromL2*busySMs/d.L2Bytes, wait) + fromL2*d.ByteToll + d.Step
}

// slowest returns a little more than the largest of times that overlap, which they never do perfectly.
func slowest(times ...float64) float64 {
	const sharpness = 6
	sum := 0.0
	for _, t := range times {
		sum += math.Pow(t, sharpness)
	}
	return math.Pow(sum, 1.0/sharpness)
}

func ceilDiv(a int64, b int) int64 { return (a + int64(b) - 1) / int64(b) }
