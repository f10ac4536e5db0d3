package kernel

import (
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A Pointwise gives each thread Repeats vectors, a block's width apart.
type Pointwise struct {
	Split
	Repeats int64
	Stores  []loop.Store
	// Tail has the stores for single elements, if the vectors may not cover the loop. Block 0 does those.
	Tail []loop.Store
}

// A Coarsened sees a pointwise loop as rows. A thread takes the same vector in several, and so makes
// once the loads that repeat from row to row.
type Coarsened struct {
	Split  // of the place in a row
	Row    sym.Expr
	Rows   int64 // for each thread
	Shared []*loop.Value
	Stores []loop.Store
}

// Across returns how many blocks cover a row.
func (c *Coarsened) Across() sym.Expr { return c.Vector.Extent().CeilDiv(BlockThreads) }

func (p *Pointwise) addIndices(x *indices) {
	x.addLoops(p.Of, p.Vector)
	x.addStores(p.Stores)
	x.addStores(p.Tail)
}

func (c *Coarsened) addIndices(x *indices) {
	x.addLoops(c.Row, c.Vector)
	x.addStores(c.Stores)
}
