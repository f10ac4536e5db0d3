package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

func (s *scheduler) tiled(flat *loop.Nest, t tiling) kernel.Part {
	n, cut := s.rewritten(flat, t.subst(flat.Axes[0]), t.Outer, t.Y, t.X)
	part := kernel.Part{Blocks: sym.Product(t.Outer.Extent(), t.Down(), t.Across())}
	if boxes, ok := s.chooseBoxes(n, t); ok {
		part.Body = s.boxed(n, t, boxes)
	} else {
		part.Body = s.staged(n, t, cut)
	}
	return part
}

// staged has threads fill the tiles. cut is what made n of the nest that t was chosen for.
func (s *scheduler) staged(n *loop.Nest, t tiling, cut *loop.Rewriter) *kernel.Tiled {
	body, tileOf := &kernel.Tiled{Tiling: t.Tiling}, map[*loop.Value]int{}
	for i, a := range t.staged {
		tileOf[cut.Value(a.Load)] = i
		body.Tiles = append(body.Tiles, kernel.Tile{DType: a.Buffer.DType, Offset: tileBytes(t.staged[:i])})
	}
	s.useShared(tileBytes(t.staged))
	var staged, direct []loop.Access
	for _, a := range n.Accesses() {
		if _, ok := tileOf[a.Load]; ok {
			staged = append(staged, a)
		} else {
			direct = append(direct, a)
		}
	}
	along := s.chooseSplit(staged, t.Y, false)
	if slices.ContainsFunc(staged, func(a loop.Access) bool { return !along.Vectorizes(a) || along.Lanes > kernel.LanesOf(a.Buffer.DType) }) {
		along = kernel.SplitLoop(t.Y, 1)
	}
	body.AlongY, body.AlongX = along, s.chooseSplit(direct, t.X, false)
	y, x := s.Pool.Rewriter(body.AlongY.Subst()), s.Pool.Rewriter(body.AlongX.Subst())
	for _, a := range staged {
		body.Loads = append(body.Loads, kernel.StagedLoad{AlongY: y.Value(a.Load), AlongX: x.Value(a.Load), Tile: tileOf[a.Load]})
	}
	body.Stores = x.Stores(n.Stores)
	return body
}
