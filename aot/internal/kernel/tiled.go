package kernel

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// TileSide is as in tile.cuh.
const TileSide = 64

// A Tiling sees a pointwise loop as (Outer, Y, X), and gives each block a square of Y and X.
type Tiling struct{ Outer, Y, X sym.Expr }

// Across returns how many tiles there are along X.
func (t Tiling) Across() sym.Expr { return t.X.Extent().CeilDiv(TileSide) }

// Down returns how many tiles there are along Y.
func (t Tiling) Down() sym.Expr { return t.Y.Extent().CeilDiv(TileSide) }

// A Tiled copies the loads that are contiguous along Y to shared memory, and then computes along X.
type Tiled struct {
	Tiling
	AlongY, AlongX Split
	Tiles          []Tile
	Loads          []StagedLoad
	Stores         []loop.Store
}

// A Tile is a square in shared memory.
type Tile struct {
	DType  tensor.DType
	Offset int
}

// A StagedLoad is one load in terms of each of a Tiled's splits, with the tile that it goes through.
type StagedLoad struct {
	AlongY, AlongX *loop.Value
	Tile           int
}

// A Boxed has TMA move every access that varies within a tile.
type Boxed struct {
	Tiling
	AlongX Split
	Boxes  []Box
	Stores []loop.Store // in the order of their boxes
}

// A Box is the part of one access that a tile covers: a square, or one line for a broadcast.
type Box struct {
	*TensorMap
	Load          *loop.Value // nil for a store
	Offset, Bytes int         // in shared memory
}

func (t Tiling) addIndices(x *indices) {
	x.addLoops(t.Outer, t.Y, t.X)
	x.add(t.Across().Mul(t.Down()))
}

func (t *Tiled) addIndices(x *indices) {
	t.Tiling.addIndices(x)
	for _, load := range t.Loads {
		x.addValues([]*loop.Value{load.AlongY}, nil)
	}
	x.addStores(t.Stores)
}

func (b *Boxed) addIndices(x *indices) {
	b.Tiling.addIndices(x)
	for _, box := range b.Boxes {
		x.addCoordinates(box.TensorMap)
	}
	x.addValues(loop.Stored(b.Stores), func(v *loop.Value) bool {
		return slices.ContainsFunc(b.Boxes, func(box Box) bool { return box.Load == v })
	})
}
