package attention

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
)

const (
	warpgroup    = 128
	groupQueries = 64 // of one warpgroup
	barrierBytes = 256
	// besideAccumulators is how many more registers a wgmma instruction takes.
	besideAccumulators = 30
	// A step has a multiple of stepUnit keys.
	stepUnit, largestStep = 16, 208
)

// A wgmma is a config of attention_wgmma.cuh.
type wgmma struct {
	tiles
	stages      int // of K, and of V
	queryStages int
	persistent  bool // a block takes one tile after another
}

// takesWGMMA needs a key, since no tensor map describes an empty tensor.
func (p Problem) takesWGMMA(t target.Target) bool {
	return t.WGMMA && p.Affine && sym.LessEqual(sym.One, p.Keys)
}

func newWGMMA(p Problem, queries, keys int) wgmma {
	c := wgmma{tiles: newTiles(p, queries, keys, func(size int) int { return (size + 31) &^ 31 })}
	c.Q, c.K, c.V = box(c.paddedHead, queries), box(c.paddedHead, keys), box(c.paddedValue, keys)
	return c
}

// wgmmaConfigs puts larger tiles, which move fewer bytes, first.
func wgmmaConfigs(p Problem, t target.Target) (configs []Config) {
	if !p.takesWGMMA(t) {
		return nil
	}
	for _, block := range []struct{ groups, perSM, registers int }{{3, 1, 160}, {2, 1, 232}, {1, 2, 216}} {
		for _, keys := range keyTiles(p) {
			c := newWGMMA(p, block.groups*groupQueries, keys)
			c.Threads, c.MinBlocks = (block.groups+1)*warpgroup, block.perSM

			room := t.SharedBytes(block.perSM) - barrierBytes
			if c.queryStages = 2; p.isWide() && 2*(c.queryBytes()+c.stageBytes()) > room {
				c.queryStages = 1
			}
			fixed := c.queryStages * c.queryBytes()
			c.stages = min((room-fixed)/c.stageBytes(), 4)
			if block.perSM > 1 && c.SpreadOut(c.count(p), t) {
				c.stages = min(c.stages, 2)
			}
			c.SharedBytes = fixed + c.stages*c.stageBytes() + barrierBytes
			scores, weights, sums := keys/2, keys/4, c.paddedValue/2
			if keys > 128 && !p.Causal && !p.Surveyed && sym.LessEqual(p.Keys, sym.Const(int64(keys))) {
				weights = 0 // With no second step, they take the scores' place.
			}
			// The assembler fits each instruction into the registers that a thread starts with.
			first := target.MaxBlockRegisters / c.Threads / block.perSM
			if c.stages < 2 || max(scores, sums)+besideAccumulators > first || scores+weights+sums+spareRegisters(p, scores) > block.registers {
				continue
			}
			for _, c.persistent = range []bool{true, false} {
				configs = append(configs, c)
			}
		}
	}
	return configs
}

// keyTiles returns the sizes of a step that are worth ranking. Beside the usual ones, they are those that
// cut a known number of keys evenly: 197 keys take 256 places in steps of 128, and 208 in one of their own.
func keyTiles(p Problem) []int {
	const usual = 128
	sizes := []int{usual, 64}
	if p.isWide() {
		sizes = []int{usual, 96, 80, 64}
	}
	if _, fixed := p.Keys.Const(); !fixed || p.HasLength {
		return sizes
	}
	for _, most := range []int64{largestStep, usual} {
		steps := p.Keys.CeilDiv(most).Typical()
		size := p.Keys.CeilDiv(steps).RoundUp(stepUnit).Typical()
		if size > 64 && size*steps < p.Keys.RoundUp(usual).Typical() && !slices.Contains(sizes, int(size)) {
			sizes = append(sizes, int(size))
		}
	}
	return sizes
}

// box follows SharedTile in gemm_tile.cuh, whose lines are as wide as divides a row, up to 128 bytes.
func box(rowSize, rows int) template.Feed {
	inner := min(rowSize&-rowSize, 128/elementBytes)
	return template.Feed{Route: template.ByTMA, BoxInner: inner, BoxOuter: rows, SwizzleBytes: inner * elementBytes, L2PromotionBytes: 128}
}

func (c wgmma) String() string {
	if c.persistent {
		return c.name("wgmma") + "_persistent"
	}
	return c.name("wgmma")
}

func (wgmma) Function() string { return "attention_wgmma" }

func (c wgmma) Struct() string {
	return c.definition(fmt.Sprintf("kQueryStages = %d, kStages = %d", c.queryStages, c.stages))
}

func (c wgmma) WGMMAWidths() []int { return slices.Compact([]int{c.tileKeys, c.paddedValue}) }

func (c wgmma) Grid(p Problem, sms sym.Expr) sym.Expr {
	if c.persistent {
		return sym.Min(c.count(p), sms.Scale(int64(c.MinBlocks)))
	}
	return c.count(p)
}

// wgmmaStep is a pace's step.
func wgmmaStep(keys int, groups, width float64) float64 {
	return float64(keys+24) / 152 * (0.58 + 0.42*width) * (0.57 + 0.31*groups)
}

func (c wgmma) microseconds(d *target.Costs, p Problem) float64 {
	own := pace{tiles: c.tiles, blocksPerSM: float64(c.MinBlocks), persistent: c.persistent, step: wgmmaStep}
	if !c.persistent {
		own.newBlock = 2
	}
	return own.microseconds(d, p)
}
