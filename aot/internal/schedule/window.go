package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// These bound the size of the code, and the registers that a line of taps needs.
const maxWindowTaps, maxWindowPixels, maxWindowRegisters = 11, 8, 128

// inRuns returns n with a run of neighbouring pixels in each row, or nil if n has no window that suits.
// The pixels' windows overlap, and the pool makes equal loads once, so they share those.
func (s *scheduler) inRuns(n *loop.Nest) *loop.Nest {
	reduction, _ := n.Kind.(loop.Reduction)
	w := reduction.Window
	if !s.Policy.Enabled(policy.Coarsen) || w.Taps < 2 || w.Taps > maxWindowTaps ||
		slices.ContainsFunc(n.Stores, func(store loop.Store) bool { return store.Index.Uses(n.Inner) }) {
		return nil
	}
	passes := schedulePasses(nil, n.Stores, nil)
	if len(passes) != 1 {
		return nil
	}
	for pixels := runLength(w.Pixels); pixels > 0; pixels-- {
		if runs := s.runsOf(n, passes[0].Folds, pixels); windowRegisters(runs) <= maxWindowRegisters {
			s.Explainf(policy.Coarsen, "each thread takes a run of %d neighbouring pixels, and a line of taps at a time", pixels)
			return runs
		}
	}
	return nil
}

// windowLanes is few, since threads come more cheaply from narrow vectors than from short runs.
func windowLanes(runs *loop.Nest) int64 {
	if runs.Axes[0].Extent().Typical() < target.ResidentThreads {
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
func (s *scheduler) runsOf(n *loop.Nest, folds []kernel.Fold, pixels int64) *loop.Nest {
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
		for _, store := range s.storesOfRow(n, folds, rowOfPixel, line) {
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
func (s *scheduler) storesOfRow(n *loop.Nest, folds []kernel.Fold, row, line sym.Expr) []loop.Store {
	pool, taps := s.Pool, n.Kind.(loop.Reduction).Window.Taps
	r := pool.Rewriter(sym.Substitution{n.Axes[0]: row})
	for _, f := range folds {
		fold := f.Value
		term := func(tap int64) *loop.Value {
			return pool.Rewriter(sym.Substitution{n.Axes[0]: row, n.Inner: line.Scale(taps).Offset(tap)}).Value(fold.Operands()[0])
		}
		total := term(0)
		for tap := int64(1); tap < taps; tap++ {
			total = pool.Apply(fold.Fn, fold.DType, total, term(tap))
		}
		r.Replace(fold, pool.Reduce(fold.Fn, total, line))
	}
	return r.Stores(n.Stores)
}
