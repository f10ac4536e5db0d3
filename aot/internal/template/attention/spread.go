package attention

import (
	"fmt"
	"math"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// stripQueries are the rows of an mma.sync.
const stripQueries = 16

// A spread is a config of attention_spread.cuh. Its tileKeys are those of one warp's step.
type spread struct{ tiles }

// spreadConfigs are for problems that are sure to be small, since each tile of so few queries reads all its keys anew.
// They make no use of a survey.
func spreadConfigs(p Problem, t target.Target) (configs []Config) {
	const mostKeys, mostStripsPerSM = 512, 4
	strips := sym.Product(p.Batch, p.Heads, p.Queries.CeilDiv(stripQueries))
	if !t.MMA || p.Surveyed || !sym.LessEqual(p.Keys, sym.Const(mostKeys)) || !sym.LessEqual(strips, sym.Const(mostStripsPerSM*t.Costs.Multiprocessors)) {
		return nil
	}
	for _, block := range []struct{ queries, keys, warps int }{{16, 32, 4}, {16, 16, 8}, {16, 32, 8}, {32, 32, 4}, {32, 32, 8}} {
		c := spread{newTiles(p, block.queries, block.keys, func(size int) int { return (size + 63) &^ 63 })}
		const sliceBytes, findingsBytes = 2 * 4 * 34 * 16, 2 * stripQueries * 4 // of a warp, in Parts
		c.Threads, c.SharedBytes = 32*block.warps, c.strips()*block.warps*(c.paddedValue/64*sliceBytes+findingsBytes)
		operands, scores, sums := (c.queryBytes()+c.stageBytes())/4/32, c.strips()*block.keys/2, c.strips()*c.paddedValue/2
		c.PrefersShared = t.DependentLaunch
		if c.SpreadOut(c.count(p), t) { // Then no more than two blocks fit together.
			c.SharedBytes = max(c.SharedBytes, t.SharedBytes(3)+1<<10)
		}
		const addresses = 30
		if c.SharedBytes <= t.SharedBytes(2) && operands+scores+sums+addresses+spareRegisters(p, scores) <= target.MaxThreadRegisters {
			configs = append(configs, c)
		}
	}
	return configs
}

func (c spread) strips() int { return c.tileQueries / stripQueries }
func (c spread) warps() int  { return c.Threads / 32 }

func (c spread) String() string { return fmt.Sprint(c.name("spread"), "_warps", c.warps()) }

func (spread) Function() string { return "attention_spread" }

func (c spread) Struct() string { return c.definition(fmt.Sprint("kWarps = ", c.warps())) }

func (c spread) Grid(p Problem, _ sym.Expr) sym.Expr { return c.count(p) }

func (c spread) microseconds(d *target.Costs, p Problem) float64 {
	const bytesPerMicrosecond, round, mergedWarp = 48e3, 0.3, 0.02 // of one multiprocessor
	blocks := math.Ceil(float64(max(c.count(p).Typical(), 1)) / float64(d.Multiprocessors))
	keys := float64(max(p.Keys.Typical(), 1))
	read := blocks * keys
	if p.Causal {
		read = max(keys, read-blocks*min(float64(p.Queries.Typical()), keys)/2)
	}
	return read*float64((c.headSize+c.valueSize)*elementBytes)/bytesPerMicrosecond +
		float64(c.strips())*(round*math.Ceil(keys/float64(c.warps()*c.tileKeys))+mergedWarp*blocks*float64(c.warps()))
}
