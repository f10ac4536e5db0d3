package cuda

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/sym"
)

// These bound the size of the code, and the registers that it needs.
const maxWindowTaps, maxWindowPixels = 11, 8

// slides reports whether n has a short window, which it folds once, and stores only whole pixels.
func (e *emitter) slides(n *loop.Nest) bool {
	return e.policy.Enabled(policy.Coarsen) && n.Window.Taps > 1 && n.Window.Taps <= maxWindowTaps &&
		!slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.Index.Uses(n.Inner) }) &&
		len(schedulePasses(nil, n.Stores, nil)) == 1
}

// window prints n with a run of neighbouring pixels in each row, and a line of taps in each column.
// The pixels' windows overlap, and the pool makes equal loads once, so most of the loads disappear.
func (e *emitter) window(n *loop.Nest) (blocks sym.Expr) {
	w, pixels := n.Window, runLength(n.Window.Pixels)
	shape := []sym.Expr{w.Lines, w.Pixels.CeilDiv(pixels), w.Channels}
	row, line := sym.Index("row", sym.Product(shape...)), sym.Index("line", n.Inner.Extent().Div(sym.Const(w.Taps)))
	runs := &loop.Nest{Kind: loop.Reduction, Axes: []sym.Expr{row}, Inner: line, Origins: n.Origins}
	if line.IsZero() {
		runs.Kind = loop.Pointwise
	}
	at := sym.Unravel(row, shape)
	// A line's last run moves back over its neighbour, and leaves it the pixels that they share.
	own := at[1].Scale(pixels)
	start := sym.Min(own, w.Pixels.Offset(-pixels))
	for pixel := range pixels {
		x := start.Offset(pixel)
		for _, store := range e.storesOfRow(n, sym.Linear([]sym.Expr{at[0], x, at[2]}, []sym.Expr{w.Lines, w.Pixels, w.Channels}), line) {
			store.Mask = store.Mask.And(x.Sub(own))
			runs.Stores = append(runs.Stores, store)
		}
	}
	// Threads come more cheaply from narrow vectors than from short runs.
	defer func(limit int64) { e.laneLimit = limit }(e.laneLimit)
	if e.laneLimit = 4; row.Extent().Typical() < residentThreads {
		e.laneLimit = 2
	}
	e.explainf(policy.Coarsen, "each thread takes %d neighbouring pixels, which share the loads of their windows", pixels)
	return e.nest(runs)
}

// runLength cuts a typical line into the fewest runs, of nearly one length that every line can hold.
func runLength(pixels sym.Expr) int64 {
	shortest, _ := pixels.Bounds()
	typical := max(pixels.Typical(), 1)
	return max(min(ceilDiv(typical, ceilDiv(typical, maxWindowPixels)), shortest), 1)
}

// storesOfRow returns n's stores for one row, whose folds take a line of taps at a time.
func (e *emitter) storesOfRow(n *loop.Nest, row, line sym.Expr) []loop.Store {
	pool := e.program.Pool
	r := pool.Rewriter(sym.Substitution{n.Axes[0]: row})
	for _, fold := range schedulePasses(nil, n.Stores, nil)[0].folds {
		term := func(tap int64) *loop.Value {
			return pool.Rewriter(sym.Substitution{n.Axes[0]: row, n.Inner: line.Scale(n.Window.Taps).Offset(tap)}).Value(fold.Operands()[0])
		}
		total := term(0)
		for tap := int64(1); tap < n.Window.Taps; tap++ {
			total = pool.Apply(fold.Fn, fold.DType, total, term(tap))
		}
		r.Replace(fold, pool.Reduce(fold.Fn, total, line))
	}
	return r.Stores(n.Stores)
}
