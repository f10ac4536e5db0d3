package gemm

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	partRows      = 16   // of a warp's strip
	swizzlePeriod = 1024 // of the widest swizzle
	minTwinStages = 3
)

// layoutOf returns how config shares its work and its memory, or the zero value if its main loop
// cannot store by TMA.
func layoutOf(config Config) wgmma {
	if c, ok := config.(tcgen05); ok {
		return c.wgmma
	}
	w, _ := config.(wgmma)
	return w
}

// withLayout returns a config of the same main loop.
func withLayout(config Config, w wgmma) Config {
	if _, ok := config.(tcgen05); ok {
		return tcgen05{w}
	}
	return w
}

func twinsOf(config Config) (twins []Config) {
	for _, w := range layoutOf(config).Twins() {
		twins = append(twins, withLayout(config, w))
	}
	return twins
}

// Twins returns the configs that multiply as c, their original, does, but store by TMA. The first keeps c's
// stages, and holds as few parts of a tile at once as that leaves room for. The second, if it differs,
// gives up stages to hold a whole tile of 16-bit results.
//
// They are not Candidates, since they do not depend on the outputs, which may yet prove unfit: see Stage.
func (c wgmma) Twins() []wgmma {
	// The blocks of a split have too little to store, and a lane's accumulators come in pairs.
	if c.splits > 1 || c.Lanes < 2 || c.StoresByTMA() {
		return nil
	}
	// Busy producers leave too few registers for two strips of this width.
	if c.fillsByThreads() && c.groupM > 64 && c.tileN >= 128 {
		return nil
	}
	twin := func(staging int) wgmma {
		t := c
		t.Lanes, t.staging = 2, staging
		if t.B.Interleaved {
			t.B.useTMA(t.tileN, t.tileK, t.clusterM)
		}
		t.fitStages(staging)
		return t
	}
	spare := (c.sharedLimit - c.SharedBytes) / c.consumerWarps() / swizzlePeriod * swizzlePeriod
	whole := twin(max(roundUp(c.groupM/4*c.tileN*2, swizzlePeriod), chunkBytes))
	twins := []wgmma{twin(min(chunkBytes+spare, whole.staging))}
	if whole != twins[0] && whole.stages >= minTwinStages {
		twins = append(twins, whole)
	}
	return twins
}

// BeatsOriginal reports whether the twin c should be the faster at p. A twin saves the accumulators a trip through
// shared memory, unless interleaving does. It computes and loads a pair at a time, which costs more than that if it has
// more than one operation. And a block that shares its multiprocessor stores too little to gain,
// and warpgroups that take turns lose if a tile has only one step.
func (c wgmma) BeatsOriginal(original wgmma, p Problem) bool {
	return !original.B.Interleaved && p.EpilogueCost <= 1 && c.MinBlocks == 1 && (c.teams == 1 || p.K.Typical() > int64(c.tileK))
}

// StoresByTMA reports whether c is a twin, whose epilogue must be wrapped in store_by_tma.
func (c wgmma) StoresByTMA() bool { return c.staging > 0 }

// An Output is a matrix that a tensor map describes, and that an epilogue stores.
type Output struct {
	DType      tensor.DType // of at most 4 bytes
	Transposed bool         // m, and not n, is the map's dimension 0
}

// parts is how a twin cuts up a tile to store it: the arguments of PartRing in gemm_epilogue_tma.cuh.
type parts struct{ columns, bytes, slots int }

// An OutputBox is one output's share of a part. Its tensor map's box is Inner along dimension 0,
// Outer along the other axis of the matrix, and 1 along the rest.
type OutputBox struct {
	Output
	Inner, Outer, SwizzleBytes int
	Offset                     int // in the part

	columns int
}

// Stage completes a twin for its outputs, each of whose elements is made of group columns of the
// product, and returns a box for each. It returns none if they need more shared memory than the twin
// has, or if its tile is too narrow for them.
func (c wgmma) Stage(outputs []Output, group int) (wgmma, []OutputBox) {
	var boxes []OutputBox
	c.parts = parts{}
	// Narrow parts are for when a warp could not otherwise fill one while another is on its way.
	for _, columns := range []int{32, 16} {
		b, bytes := layOutPart(outputs, columns/group)
		if b == nil || c.tileN%columns != 0 || bytes > c.staging || c.parts.slots >= 2 {
			continue
		}
		inTile := c.groupM / 64 * c.tileN / columns
		boxes, c.parts = b, parts{columns, bytes, min(c.staging/bytes, max(inTile, 2))}
	}
	return c, boxes
}

// layOutPart returns no boxes if a line of one would be shorter than TMA allows.
func layOutPart(outputs []Output, columns int) (boxes []OutputBox, bytes int) {
	alignment := 1
	for _, o := range outputs {
		b := OutputBox{Output: o, Inner: columns, Outer: partRows, columns: columns}
		if o.Transposed {
			b.Inner, b.Outer = b.Outer, b.Inner
		}
		line := b.Inner * o.DType.Size()
		if line < 16 {
			return nil, 0
		} else if line > 16 {
			b.SwizzleBytes = line
		}
		period := 8 * line // of the swizzle
		b.Offset, alignment = roundUp(bytes, period), max(alignment, period)
		boxes, bytes = append(boxes, b), b.Offset+b.Outer*line
	}
	return boxes, roundUp(bytes, alignment)
}

// Type returns the box's C++ type, which is initialised with Offset.
func (b OutputBox) Type() string {
	return fmt.Sprintf("OutputBox<%s, %d, %t>", kernel.StoredType(b.DType), b.columns, b.Transposed)
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
