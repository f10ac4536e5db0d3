package attention

import (
	"fmt"
	"math"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A split is a config of attention_split.cuh. Its tile is one query, and the run of keys that a warp has in flight.
type split struct {
	tiles
	group, heads int // of which a cluster takes so many
	team         int // lanes that share a key, or 0 on the tensor cores
	roundsAhead  int // that are prefetched
	guessesRange bool
	fixedSteps   bool
}

// splitRegisters is the most that a thread should take. A run that needs more measured slower than half of it.
const splitRegisters = 168

// FitsRow reports whether attention_split.cuh takes rows of this size, which a warp's vectors must cover.
func FitsRow(size sym.Expr, dtype tensor.DType) bool {
	n, fixed := size.Const()
	lanes := kernel.LanesOf(dtype)
	return fixed && n > 0 && n%lanes == 0 && n <= 32*lanes
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// splitConfigs puts those that split the least, and so take the least of the device, first.
func splitConfigs(p Problem, t target.Target) (configs []Config) {
	c, runs := newSplit(p, t)
	splits, aheads := []int{1}, []int{0}
	if t.Clusters {
		splits, aheads = []int{1, 2, 4, target.MaxClusterBlocks}, []int{0, 1, 2}
	}
	// A block that starts early must find room beside one of the kernel before it.
	if t.DependentLaunch {
		c.MinBlocks, c.PrefersShared = 2, true
	}
	for _, c.Cluster = range splits {
		for _, c.Threads = range []int{128, 256, 512} {
			for _, c.tileKeys = range runs {
				c.SharedBytes = c.mergeBytes()
				isLeast := c.Threads == 128 && c.tileKeys == runs[0]
				room := min(target.MaxBlockRegisters/c.MinBlocks/c.Threads, splitRegisters)
				if c.SharedBytes > target.LeastSharedBytes || (c.registers() > room && !isLeast) {
					continue
				}
				for _, c.roundsAhead = range aheads {
					configs = append(configs, c)
				}
			}
		}
	}
	return configs
}

// newSplit settles how a warp works, and returns the runs that it can take.
func newSplit(p Problem, t target.Target) (c split, runs []int) {
	c = split{tiles: newTiles(p, 1, 0, func(size int) int { return size }), group: max(p.Group, 1), guessesRange: p.GuessableRange && t.DependentLaunch}
	c.scoreLanes, c.fixedSteps = min(p.ScoreLanes, 1), p.FixedSteps
	share := func(most int) int { return ceilDiv(c.group, ceilDiv(c.group, most)) }
	if t.MMA && p.isHalf() {
		c.heads = share(8)
		return c, []int{16, 32}
	}
	c.heads, c.team = share(4), int(kernel.CeilPowerOfTwo(int64(max(p.HeadSize, p.ValueSize))/kernel.LanesOf(p.DType)))
	return c, []int{4 * 32 / c.team, 8 * 32 / c.team}
}

// registers estimates what a thread needs, from the members of the classes in attention_split_warps.cuh.
func (c split) registers() int {
	addresses := 32 + 12*c.scoreLanes
	if !c.fixedSteps {
		addresses += 4
	}
	if c.team > 0 {
		keys, vector := c.tileKeys*c.team/32, int(kernel.LanesOf(c.dtype))
		return addresses + keys*(8+vector+c.heads) + c.heads*(2*vector+2)
	}
	depths, panels := ceilDiv(c.headSize, 32), ceilDiv(c.valueSize, 64)
	return addresses + 4*depths + 16*panels + c.tileKeys*(2*depths+4*panels+1)/4
}

// mergeBytes follows Merge in attention_split_merge.cuh.
func (c split) mergeBytes() int {
	const softmaxBytes, partialBytes, mbarrierBytes = 16, 32, 8
	rows := c.Threads / 32 * c.heads * (4*c.valueSize + softmaxBytes)
	if c.Cluster == 1 {
		return rows
	}
	return rows + c.Cluster*ceilDiv(c.heads*c.valueSize/4, c.Cluster)*partialBytes + mbarrierBytes
}

func (c split) String() string {
	return fmt.Sprintf("split_%dx%dx%d_ahead%d", c.Cluster, c.Threads/32, c.tileKeys, c.roundsAhead)
}

func (split) Function() string { return "attention_split" }

func (c split) Struct() string {
	return template.Struct(c.Block, template.Type("Element", c.dtype),
		template.Ints("kHeadSize = %d, kValueSize = %d", c.headSize, c.valueSize),
		template.Ints("kScoreLanes = %d, kLanes = %d", c.scoreLanes, c.Lanes),
		template.Ints("kGroup = %d, kHeads = %d, kTeam = %d", c.group, c.heads, c.team),
		template.Ints("kSplits = %d, kRun = %d, kRoundsAhead = %d", c.Cluster, c.tileKeys, c.roundsAhead),
		template.Bools("kZeroMaskedRows = %t, kGuessesRange = %t", c.zeroMaskedRows, c.guessesRange))
}

func (c split) Grid(p Problem, _ sym.Expr) sym.Expr {
	groups := p.Heads.Div(sym.Const(int64(c.group)))
	return sym.Product(p.Batch, groups, p.Queries).Scale(int64(ceilDiv(c.group, c.heads) * c.Cluster))
}

// microseconds is a mean for a short sequence and a full one, since one kernel serves both.
func (c split) microseconds(d *target.Costs, p Problem) float64 {
	keys := float64(max(p.Keys.Typical(), 1))
	short := keys
	if p.HasLength {
		short = min(keys, shortSequence)
	}
	return math.Sqrt(c.timeFor(d, p, short) * c.timeFor(d, p, keys))
}

// timeFor takes a soft maximum of a warp's waits, its multiprocessor's loads and the device's. The
// constants are rough, and rank as BenchmarkOneQuery does on an H100.
func (c split) timeFor(d *target.Costs, p Problem, keys float64) float64 {
	const (
		start, clusterMerge = 1.0, 0.4
		l2Trip, memoryTrip  = 0.4, 1.1
		keyStep             = 0.004   // of a warp
		multiprocessorBytes = 50e3    // in a microsecond
		prefetchToll        = 0.06e-6 // the share of the time, for each byte that waits in L2
	)
	blocks, sms := float64(max(c.Grid(p, sym.One).Typical(), 1)), float64(d.Multiprocessors)
	if c.Cluster > 2 {
		sms = float64(d.InClusters)
	}
	keyBytes, round := float64((c.headSize+c.valueSize)*c.dtype.Size()), float64(c.Cluster*c.Threads/32*c.tileKeys)
	resident := sms * float64(target.MaxBlockRegisters/(c.Threads*c.registers()))
	waves, blockBytes := math.Ceil(blocks/resident), keys*keyBytes/float64(c.Cluster)

	waits := waves * math.Ceil(keys/round) * (max(l2Trip, memoryTrip/float64(1+c.roundsAhead)) + keyStep*float64(c.tileKeys))
	loads, memory := math.Ceil(blocks/sms)*blockBytes/multiprocessorBytes, blocks*blockBytes/d.MemoryBytes/1e3
	prefetched := min(blocks, resident) * min(float64(c.roundsAhead)*round, max(keys-round, 0)) * keyBytes / float64(c.Cluster)
	ends := start
	if c.Cluster > 1 {
		ends += clusterMerge
	}
	return waves*ends + math.Cbrt(waits*waits*waits+loads*loads*loads+memory*memory*memory)*(1+prefetched*prefetchToll)
}
