package gemm

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/template"
)

const (
	summaryCost = 6 // about the instructions that a summary takes for each element
	scoutTeam   = 2 // the lanes that share a row in gemm_wgmma_scouts.cuh
)

// chunkColumns follows kWidth in gemm_epilogue.cuh. It is 0 for a config with another epilogue, which
// does not take the hooks of gemm_rows.cuh.
func chunkColumns(config Config) int {
	ofWarp := config.warpColumns()
	return min(ofWarp&-ofWarp, 32)
}

// noteRowWork tells p what n's epilogue does along rows.
func (p *Problem) noteRowWork(n *loop.Nest) {
	if values := n.RowValues(); len(values) > 0 {
		p.Run, p.RowValues = loop.ShortestRun, len(values)
		p.EpilogueCost -= template.Instructions(values...) / int(n.ResultsPerPoint())
	}
	if summary := n.Kind.(loop.Contraction).Summary; summary != nil {
		p.Run = int(summary.Col.Extent().Typical())
		p.EpilogueCost += summaryCost
	}
}

// addRowWork completes the epilogue e of n.
func addRowWork(c *template.Context, n *loop.Nest, config Config, e *kernel.Epilogue) {
	if values := n.RowValues(); len(values) > 0 {
		all := loop.Reachable(values, nil)
		fold := &loop.Nest{
			Axes: n.Axes[1:2], Inner: all[slices.IndexFunc(all, func(v *loop.Value) bool { return v.Op == loop.Reduce })].Index,
			Stores: lists.Each(values, func(v *loop.Value) loop.Store { return loop.Store{Value: v} }),
		}
		team := chunkColumns(config) / config.common().Lanes
		if layoutOf(config).scouts > 0 {
			team = scoutTeam
		}
		e.OfRow = &kernel.RowValues{Values: values, Body: c.InTeam(fold, 1, int64(team))}
	}
	if summary := n.Kind.(loop.Contraction).Summary; summary != nil {
		fold := &loop.Nest{Axes: []sym.Expr{summary.Run}, Inner: summary.Col, Stores: summary.Stores}
		source := e.Stores[slices.IndexFunc(e.Stores, func(s loop.Store) bool { return s.Buffer == summary.Of })]
		e.Summary = &kernel.Summary{Of: source.Value, Body: c.InTeam(fold, e.Lanes, summary.Col.Extent().Typical()/e.Lanes)}
	}
}
