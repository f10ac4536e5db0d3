package cuda

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// These bound the size of the code, and the registers that a line of taps needs.
const maxWindowTaps, maxWindowPixels, maxWindowRegisters = 11, 8, 128

// inRuns returns n with a run of neighbouring pixels in each row, or nil if n has no window that suits.
// The pixels' windows overlap, and the pool makes equal loads once, so they share those.
func (e *emitter) inRuns(n *loop.Nest) *loop.Nest {
	reduction, _ := n.Kind.(loop.Reduction)
	w := reduction.Window
	if !e.policy.Enabled(policy.Coarsen) || w.Taps < 2 || w.Taps > maxWindowTaps ||
		slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.Index.Uses(n.Inner) }) {
		return nil
	}
	passes := schedulePasses(nil, n.Stores, nil)
	if len(passes) != 1 {
		return nil
	}
	for pixels := runLength(w.Pixels); pixels > 0; pixels-- {
		if runs := e.runsOf(n, passes[0].folds, pixels); windowRegisters(runs) <= maxWindowRegisters {
			e.explainf(policy.Coarsen, "each thread takes a run of %d neighbouring pixels, and a line of taps at a time", pixels)
			return runs
		}
	}
	return nil
}

// window prints what inRuns returned.
func (e *emitter) window(runs *loop.Nest) (blocks sym.Expr) {
	defer func(limit int64) { e.laneLimit = limit }(e.laneLimit)
	e.laneLimit = windowLanes(runs)
	return e.nest(runs)
}

// windowLanes is few, since threads come more cheaply from narrow vectors than from short runs.
func windowLanes(runs *loop.Nest) int64 {
	if runs.Axes[0].Extent().Typical() < residentThreads {
		return 2
	}
	return 4
}

// windowRegisters counts those that hold the accumulators and what one line loads.
func windowRegisters(runs *loop.Nest) (registers int64) {
	for _, v := range runs.Values() {
		switch {
		case v.Op == loop.Reduce:
			registers += ceilDiv(windowLanes(runs)*int64(graph.Arithmetic(v.DType).Size()), 4)
		case v.Op == loop.Load && (runs.Inner.IsZero() || v.Uses(runs.Inner)):
			registers += ceilDiv(windowLanes(runs)*int64(v.Buffer.DType.Size()), 4)
		}
	}
	return registers
}

// runsOf returns n with so many pixels in each row, and a line of taps in each column.
func (e *emitter) runsOf(n *loop.Nest, folds []*loop.Value, pixels int64) *loop.Nest {
	w := n.Kind.(loop.Reduction).Window
	shape := []sym.Expr{w.Lines, w.Pixels.CeilDiv(pixels), w.Channels}
	row, line := sym.Index("row", sym.Product(shape...)), sym.Index("line", n.Inner.Extent().Div(sym.Const(w.Taps)))
	runs := &loop.Nest{Kind: loop.Reduction{}, Axes: []sym.Expr{row}, Inner: line, Origins: n.Origins}
	if line.IsZero() {
		runs.Kind = loop.Pointwise{}
	}
	at := sym.Unravel(row, shape)
	// A line's last run moves back over its neighbour, and leaves it the pixels that they share.
	own := at[1].Scale(pixels)
	start := sym.Min(own, w.Pixels.Offset(-pixels))
	for pixel := range pixels {
		x := start.Offset(pixel)
		rowOfPixel := sym.Linear([]sym.Expr{at[0], x, at[2]}, []sym.Expr{w.Lines, w.Pixels, w.Channels})
		for _, store := range e.storesOfRow(n, folds, rowOfPixel, line) {
			store.Mask = store.Mask.And(x.Sub(own))
			runs.Stores = append(runs.Stores, store)
		}
	}
	return runs
}

// runLength cuts a typical line into the fewest runs, of nearly one length that every line can hold.
func runLength(pixels sym.Expr) int64 {
	shortest, _ := pixels.Bounds()
	typical := max(pixels.Typical(), 1)
	return max(min(ceilDiv(typical, ceilDiv(typical, maxWindowPixels)), shortest), 1)
}

// storesOfRow returns n's stores for one row, whose folds take a line of taps at a time.
func (e *emitter) storesOfRow(n *loop.Nest, folds []*loop.Value, row, line sym.Expr) []loop.Store {
	pool := e.program.Pool
	r := pool.Rewriter(sym.Substitution{n.Axes[0]: row})
	for _, fold := range folds {
		term := func(tap int64) *loop.Value {
			return pool.Rewriter(sym.Substitution{n.Axes[0]: row, n.Inner: line.Scale(n.Kind.(loop.Reduction).Window.Taps).Offset(tap)}).Value(fold.Operands()[0])
		}
		total := term(0)
		for tap := int64(1); tap < n.Kind.(loop.Reduction).Window.Taps; tap++ {
			total = pool.Apply(fold.Fn, fold.DType, total, term(tap))
		}
		r.Replace(fold, pool.Reduce(fold.Fn, total, line))
	}
	return r.Stores(n.Stores)
}
