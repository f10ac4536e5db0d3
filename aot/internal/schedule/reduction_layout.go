package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/target"
)

const (
	// maxHeld is the most elements of a row that a thread keeps. A full block has 64 registers each.
	maxHeld = 32
	// A row this short that is not made of vectors is a window, such as a pooling's.
	maxWindow = 32
	// maxUnrolled takes in a 3×3 window.
	maxUnrolled = 9
)

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// layOut spreads n over threads. If it is persistent, what a later pass needs of an earlier one stays in registers.
func (s *scheduler) layOut(n *loop.Nest, passes int) (l *kernel.Reduction, persistent bool) {
	row, col := n.Axes[0], n.Inner
	accesses := slices.DeleteFunc(n.Accesses(), func(a loop.Access) bool { return !a.Index.Uses(col) && (a.Load == nil || !a.Load.Uses(col)) })
	_, alongCols := kernel.ContiguousIn(accesses, col)
	_, alongRows := kernel.ContiguousIn(accesses, row)
	l = &kernel.Reduction{Rows: kernel.SplitLoop(row, 1), Cols: s.chooseSplit(accesses, col, false), Width: 1, Threads: kernel.BlockThreads}
	limit := int64(kernel.BlockThreads)
	if s.alone {
		limit = target.MaxBlockThreads
	}
	if alongRows > alongCols || (l.Cols.Lanes == 1 && col.Extent().Typical() <= maxWindow) {
		l.Rows, l.Cols = s.chooseSplit(accesses, row, false), kernel.SplitLoop(col, 1)
		spreadColumns(l)
		if passes > 1 {
			s.Explainf(policy.Persistent, "looped: neighbouring threads take neighbouring rows")
		}
	} else {
		spreadRows(l, limit)
		persistent = passes > 1 && s.mayHold(l, limit)
	}
	if s.alone {
		l.Threads = max(l.Team*l.Width, kernel.BlockThreads/2)
	}
	// Unrolled whole, a longer loop would have all its loads in registers at once.
	if steps := ceilDiv(kernel.Largest(l.Cols.Vector.Extent()), l.Team); persistent || (passes == 1 && steps <= maxUnrolled) {
		l.Steps = max(steps, 1)
	}
	return l, persistent
}

// spreadRows gives each thread a few vectors, and fewer while the device has threads to spare.
func spreadRows(l *kernel.Reduction, limit int64) {
	vectors, rows := l.Cols.Vector.Extent().Typical(), l.Rows.Vector.Extent().Typical()
	l.Team = kernel.CeilPowerOfTwo(max(ceilDiv(vectors, 4), min(vectors, 8)))
	for l.Team < vectors && rows*l.Team < target.ResidentThreads/4 {
		l.Team *= 2
	}
	l.Team = min(l.Team, limit)
}

// spreadColumns gives each thread whole rows, and shares them out while there are too few.
func spreadColumns(l *kernel.Reduction) {
	vectors, length := l.Rows.Vector.Extent().Typical(), l.Cols.Vector.Extent().Typical()
	l.Team, l.Width = 1, min(kernel.CeilPowerOfTwo(vectors), 32)
	// A block takes at least width vectors of rows, so it narrows where that would leave few blocks.
	switch {
	case vectors < 8*32:
		l.Width = min(l.Width, 2)
	case vectors < 32*128:
		l.Width = min(l.Width, 8)
	}
	for vectors*l.Team < target.ResidentThreads/2 && 8*l.Team < length && l.Team*l.Width < kernel.BlockThreads {
		l.Team *= 2
	}
}

// mayHold reports whether a team can keep the longest row in registers, and widens it if need be.
func (s *scheduler) mayHold(l *kernel.Reduction, limit int64) bool {
	if !s.Policy.Enabled(policy.Persistent) {
		return false
	}
	longest := kernel.Largest(l.Cols.Of.Extent())
	switch needed := kernel.CeilPowerOfTwo(ceilDiv(longest, maxHeld)); {
	case needed > limit:
		s.Explainf(policy.Persistent, "looped: a block's registers do not hold a row of %d", longest)
	case needed > max(4*l.Team, 32):
		s.Explainf(policy.Persistent, "looped: threads enough for a row of %d would idle at the typical %d", longest, l.Cols.Of.Extent().Typical())
	default:
		l.Team, s.Hungry = max(l.Team, needed), policy.Persistent
		s.Explainf(policy.Persistent, "%d threads hold each row in registers, and read it once", l.Team)
		return true
	}
	return false
}
