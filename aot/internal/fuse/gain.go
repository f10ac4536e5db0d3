package fuse

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

const (
	// launchBytes is the traffic that takes as long as a launch, which is about a microsecond.
	launchBytes = 2 << 20
	// sectorBytes is the least that the memory system moves.
	sectorBytes = 32
)

// gain returns the bytes of traffic saved by running merged in place of a and b.
func gain(a, b, merged *loop.Nest) int64 { return traffic(a) + traffic(b) - traffic(merged) }

// traffic returns the bytes that n moves at the typical shape, counting the unused parts of sectors.
func traffic(n *loop.Nest) int64 {
	waste := wasted(n, n.Axes[len(n.Axes)-1])
	if loop.Is[loop.Reduction](n) {
		if along := wasted(n, n.Inner); along < waste || n.Axes[0].IsZero() {
			waste = along
		}
	}
	return n.BytesMoved().Typical() + waste
}

// wasted returns the bytes that are moved in vain when neighbouring threads differ in v.
func wasted(n *loop.Nest, v sym.Expr) int64 {
	var waste int64
	for _, a := range n.Accesses() {
		// A pointwise kernel can transpose its loads, and a main loop looks after its own.
		if a.Load != nil && (loop.Is[loop.Pointwise](n) || slices.Contains(n.Operands, a.Load)) {
			continue
		}
		if step := min(a.Step(v), sectorBytes/int64(a.Buffer.DType.Size())); step > 1 {
			waste += a.Bytes.Typical() * (step - 1)
		}
	}
	return waste
}
