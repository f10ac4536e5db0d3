package cuda

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A coarsening sees a pointwise loop as rows of x. A thread takes the same place in several rows,
// and so makes once the strided loads that repeat from row to row.
type coarsening struct{ row, x sym.Expr }

const coarsenedRows = 16

func (e *emitter) chooseCoarsening(n *loop.Nest) (coarsening, bool) {
	i := n.Axes[0]
	if !e.policy.Enabled(policy.Coarsen) || n.IsScatter() || i.Extent().Typical() < coarsenedRows*residentThreads {
		return coarsening{}, false
	}
	for _, a := range n.Accesses() {
		if a.Load == nil || a.Step(i) <= 1 {
			continue
		}
		digits, _, ok := a.Index.Digits(i)
		if !ok || !digits[len(digits)-1].Stride.IsZero() {
			continue
		}
		rows, period := digits[len(digits)-1].Extent, digits[len(digits)-1].Unit
		if rows.Typical() < coarsenedRows || period.Typical() < blockThreads {
			e.explainf(policy.Coarsen, "not coarsened: the cache serves a strided load that repeats every %v elements", period)
			continue
		}
		e.explainf(policy.Coarsen, "each thread takes %d rows of %v, which share a strided load", coarsenedRows, period)
		return coarsening{sym.Index("row", rows), sym.Index("x", period)}, true
	}
	return coarsening{}, false
}

func (e *emitter) coarsened(flat *loop.Nest, c coarsening) (blocks sym.Expr) {
	n, _ := e.rewritten(flat, sym.Substitution{flat.Axes[0]: loop.Position([]sym.Expr{c.row, c.x})}, c.row, c.x)
	s := e.newScope(e.chooseSplit(n.Accesses(), c.x, false))
	n, _ = e.rewritten(n, s.subst(), c.row, s.vector, s.lane)
	across := s.vector.Extent().CeilDiv(blockThreads)
	e.declare(s.vector, "block %% %s * %d + thread", e.operand(across), blockThreads)
	e.when(e.below(s.vector, blockThreads), func() {
		s.keep(slices.DeleteFunc(n.Loads(), func(v *loop.Value) bool { return v.Uses(c.row) }))
		e.unrolled("j", coarsenedRows, func() {
			e.declare(c.row, "block / %s * %d + j", e.operand(across), coarsenedRows)
			s.inner(e.guardOf(e.below(c.row, coarsenedRows))).run(n.Stores, nil, nil)
		})
	})
	return across.Mul(c.row.Extent().CeilDiv(coarsenedRows))
}
