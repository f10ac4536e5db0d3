package cuda

import (
	"math/bits"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
)

// A reductionLayout spreads rows over a block. A team of threads, width apart, folds each row or
// vector of rows; thread = (group·team + member)·width + x.
type reductionLayout struct {
	// One of the two is split into lanes: cols for a row reduction and rows for a column reduction.
	rows, cols         split
	team, width, block int64
	// steps, if not 0, is a fixed number of vectors for each member that covers the longest row.
	steps int64
	// persistent means that what a later pass needs of an earlier one stays in registers.
	persistent bool
}

const (
	maxBlockThreads = 1024
	// maxHeld is the most elements of a row that a thread keeps. A full block has 64 registers each.
	maxHeld = 32
	// A row this short that is not made of vectors is a window, such as a pooling's.
	maxWindow = 32
	// maxUnrolled takes in a 3×3 window.
	maxUnrolled = 9
)

func ceilPowerOfTwo(n int64) int64 { return 1 << bits.Len64(uint64(max(n, 1)-1)) }

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

func (e *emitter) layOut(n *loop.Nest, passes int) reductionLayout {
	row, col := n.Axes[0], n.Inner
	accesses := slices.DeleteFunc(n.Accesses(), func(a loop.Access) bool { return !a.Index.Uses(col) && (a.Load == nil || !a.Load.Uses(col)) })
	_, alongCols := contiguousIn(accesses, col)
	_, alongRows := contiguousIn(accesses, row)
	l := reductionLayout{rows: splitLoop(row, 1), cols: e.chooseSplit(accesses, col, false), width: 1, block: blockThreads}
	limit := int64(blockThreads)
	if e.alone() {
		limit = maxBlockThreads
	}
	if alongRows > alongCols || (l.cols.lanes == 1 && col.Extent().Typical() <= maxWindow) {
		l.rows, l.cols = e.chooseSplit(accesses, row, false), splitLoop(col, 1)
		l.spreadColumns()
		if passes > 1 {
			e.explainf(policy.Persistent, "looped: neighbouring threads take neighbouring rows")
		}
	} else {
		l.spreadRows(limit)
		l.persistent = passes > 1 && e.mayHold(&l, limit)
	}
	if e.alone() {
		l.block = max(l.team*l.width, blockThreads/2)
	}
	// Unrolled whole, a longer loop would have all its loads in registers at once.
	if steps := ceilDiv(largest(l.cols.vector.Extent()), l.team); l.persistent || (passes == 1 && steps <= maxUnrolled) {
		l.steps = max(steps, 1)
	}
	return l
}

// spreadRows gives each thread a few vectors, and fewer while the device has threads to spare.
func (l *reductionLayout) spreadRows(limit int64) {
	vectors, rows := l.cols.vector.Extent().Typical(), l.rows.vector.Extent().Typical()
	l.team = ceilPowerOfTwo(max(ceilDiv(vectors, 4), min(vectors, 8)))
	for l.team < vectors && rows*l.team < residentThreads/4 {
		l.team *= 2
	}
	l.team = min(l.team, limit)
}

// spreadColumns gives each thread whole rows, and shares them out while there are too few.
func (l *reductionLayout) spreadColumns() {
	vectors, length := l.rows.vector.Extent().Typical(), l.cols.vector.Extent().Typical()
	l.team, l.width = 1, min(ceilPowerOfTwo(vectors), 32)
	// A block takes at least width vectors of rows, so it narrows where that would leave few blocks.
	switch {
	case vectors < 8*32:
		l.width = min(l.width, 2)
	case vectors < 32*128:
		l.width = min(l.width, 8)
	}
	for vectors*l.team < residentThreads/2 && 8*l.team < length && l.team*l.width < blockThreads {
		l.team *= 2
	}
}

// mayHold reports whether a team can keep the longest row in registers, and widens it if need be.
func (e *emitter) mayHold(l *reductionLayout, limit int64) bool {
	if !e.policy.Enabled(policy.Persistent) {
		return false
	}
	longest := largest(l.cols.of.Extent())
	switch needed := ceilPowerOfTwo(ceilDiv(longest, maxHeld)); {
	case needed > limit:
		e.explainf(policy.Persistent, "looped: a block's registers do not hold a row of %d", longest)
	case needed > max(4*l.team, 32):
		e.explainf(policy.Persistent, "looped: threads enough for a row of %d would idle at the typical %d", longest, l.cols.of.Extent().Typical())
	default:
		l.team, e.HoldsRows = max(l.team, needed), true
		e.explainf(policy.Persistent, "%d threads hold each row in registers, and read it once", l.team)
		return true
	}
	return false
}
