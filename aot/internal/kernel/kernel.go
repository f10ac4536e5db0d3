// Package kernel is the compiler's third form: a launch in which everything has been decided.
// Packages schedule and template make it, and package cuda prints it.
package kernel

import (
	"math/bits"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// A Kernel is the work of one launch.
type Kernel struct {
	Block
	// Each part takes a range of the blocks.
	Parts []Part
	// WideIndices gives indices 64 bits, and not 32.
	WideIndices bool
	// Limits has slacks that a run must not make negative, or an index would outgrow its 32 bits.
	Limits []sym.Expr
	// Float8 is set if it has values of that type.
	Float8 bool
	// Approximate picks the GPU's approximate float32 functions over libdevice's.
	Approximate bool
}

// A Block is what each block of a launch takes.
type Block struct {
	Threads     int
	MinBlocks   int // that must fit on a multiprocessor, or 0 to leave it to the compiler
	Cluster     int // blocks along x; 1 means none
	SharedBytes int
	// PrefersShared asks for the multiprocessor's largest share of shared memory, and so the least L1.
	// Blocks of two kernels run side by side only where that does not have to change.
	PrefersShared bool
	// OnePerSM says that the grid has a block for each multiprocessor, and is slowed by any that gets two.
	OnePerSM bool
	// BusySM says that its arithmetic, and not the memory, would then set the time.
	BusySM bool
	// FewBlocks says that it has at most one for each, and releases the next grid as soon as it starts.
	FewBlocks bool
}

// SpreadOut asks for a multiprocessor to each of so many busy blocks, if t is sure to have enough. It reports whether it has.
func (b *Block) SpreadOut(blocks sym.Expr, t target.Target) bool {
	_, most := blocks.Bounds()
	if t.DependentLaunch && most <= t.Costs.Multiprocessors {
		b.PrefersShared, b.FewBlocks = true, true
	}
	return b.FewBlocks
}

// BlockThreads is the size of a block, unless a part that has its launch to itself chooses another.
const BlockThreads = 256

// A Part is the work of one nest.
type Part struct {
	Blocks sym.Expr
	Body   Body
}

// A Body is what a block does: a *Pointwise, *Coarsened, *Tiled, *Boxed, *Reduction, *RowCall or *Call.
// Its values and stores are already in terms of its splits' vectors and lanes.
type Body interface{ addIndices(*indices) }

// Blocks returns the size of the grid.
func (k *Kernel) Blocks() (blocks sym.Expr) {
	for _, p := range k.Parts {
		blocks = blocks.Add(p.Blocks)
	}
	return blocks
}

// CeilPowerOfTwo rounds n up to a size that a team of threads can have.
func CeilPowerOfTwo(n int64) int64 { return 1 << bits.Len64(uint64(max(n, 1)-1)) }
