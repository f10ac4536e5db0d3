package attention

import (
	"fmt"
	"math"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// A short is a config of attention_wgmma_short.cuh.
type short struct{ wgmma }

// shortConfigs are for keys that are sure to fit in one step.
func shortConfigs(p Problem, t target.Target) (configs []Config) {
	keys := 32
	for keys <= largestStep && !sym.LessEqual(p.Keys, sym.Const(int64(keys))) {
		keys += stepUnit
	}
	if !p.takesWGMMA(t) || keys > largestStep || p.isWide() {
		return nil
	}
	for _, rounds := range []int{1, 2, 4} {
		if rounds > 1 && sym.LessEqual(p.Queries, sym.Const(int64(rounds/2*groupQueries))) {
			break
		}
		for perSM := 2; perSM <= 4; perSM++ {
			c := short{newWGMMA(p, groupQueries, keys)}
			c.stages, c.queryStages = 1, min(rounds, 2)
			needed := c.queryStages*c.queryBytes() + c.stageBytes() + barrierBytes
			// A launch starts on the multiprocessors that are free first, and would crowd them if it could.
			c.SharedBytes = max(needed, t.SharedBytes(perSM+1)&^1023+1024)
			c.tileQueries, c.Threads, c.MinBlocks = rounds*groupQueries, warpgroup, perSM
			scores, sums := keys/2, c.paddedValue/2
			if needed <= t.SharedBytes(perSM) && scores+sums+spareRegisters(p, scores) <= target.MaxBlockRegisters/warpgroup/perSM&^7 {
				configs = append(configs, c)
			}
		}
	}
	return configs
}

func (c short) String() string { return fmt.Sprint(c.name("short"), "_blocks", c.MinBlocks) }

func (short) Function() string { return "attention_wgmma_short" }

func (c short) microseconds(d *target.Costs, p Problem) float64 {
	blocks := math.Ceil(float64(max(c.count(p).Typical(), 1)) / float64(d.Multiprocessors))
	rounds := math.Ceil(float64(min(max(p.Queries.Typical(), 1), int64(c.tileQueries))) / groupQueries)
	round := func(sharers float64) float64 {
		return wgmmaStep(c.tileKeys, sharers, c.width())*(1+0.15*float64(p.ScoreCost)) + wgmmaStep(96, sharers, c.width())/2
	}
	wave := func(sharers float64) float64 {
		return 0.2*sharers*float64(c.tileKeys)/128*c.width() + rounds*round(sharers)
	}
	perSM := float64(c.MinBlocks)
	waves := math.Ceil(blocks / perSM)
	return (waves-1)*wave(perSM) + wave(blocks-(waves-1)*perSM)
}
