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

// A rows is a config of attention_rows.cuh, whose tile is one query.
type rows struct {
	tiles
	team  int // threads that share a key
	steps int // keys that a team has in flight
}

// FitsRow reports whether attention_rows.cuh takes rows of this size, which a warp's vectors must cover.
func FitsRow(size sym.Expr, dtype tensor.DType) bool {
	n, fixed := size.Const()
	lanes := kernel.LanesOf(dtype)
	return fixed && n > 0 && n%lanes == 0 && n <= 32*lanes
}

func rowsConfigs(p Problem) (configs []Config) {
	lanes := kernel.LanesOf(p.DType)
	team := int(kernel.CeilPowerOfTwo(int64(max(p.HeadSize, p.ValueSize)) / lanes))
	width := team * int(lanes)
	for _, block := range []struct{ threads, steps int }{{512, 8}, {1024, 4}, {256, 8}, {256, 4}, {128, 4}} {
		c := rows{newTiles(p, 1, block.threads/team*block.steps, func(int) int { return width }), team, block.steps}
		c.Threads, c.SharedBytes, c.scoreLanes = block.threads, block.threads/32*(width+2)*4, min(p.ScoreLanes, 1)
		if c.Lanes = min(c.Lanes, int(lanes)); c.Threads*c.Lanes >= p.ValueSize {
			configs = append(configs, c)
		}
	}
	return configs
}

func (c rows) String() string { return fmt.Sprintf("rows_%dx%d", c.Threads, c.steps) }

func (rows) Function() string { return "attention_rows" }

func (c rows) Struct() string {
	return template.Struct(c.Block, template.Type("Element", c.dtype),
		template.Ints("kHeadSize = %d, kValueSize = %d, kLanes = %d", c.headSize, c.valueSize, c.Lanes),
		template.Bools("kZeroMaskedRows = %t", c.zeroMaskedRows), template.Ints("kTeam = %d, kSteps = %d", c.team, c.steps))
}

func (c rows) Grid(p Problem, _ sym.Expr) sym.Expr { return c.count(p) }

// microseconds counts a block's waits for memory, in a cache that is a quarter full. Small blocks share a
// multiprocessor, and so wait side by side.
func (c rows) microseconds(d *target.Costs, p Problem) float64 {
	const wait, merge = 1.0, 1.5
	resident := float64(d.Multiprocessors) * 4096 / float64(c.Threads*c.steps)
	waves := math.Ceil(float64(c.count(p).Typical()) / resident)
	return waves * (merge + wait*math.Ceil(float64(p.Keys.Typical())/4/float64(c.tileKeys)))
}
