package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// A coarsening sees a pointwise loop as rows of x, in which a strided load repeats.
type coarsening struct{ row, x sym.Expr }

const coarsenedRows = 16

func (s *scheduler) chooseCoarsening(n *loop.Nest) (coarsening, bool) {
	i := n.Axes[0]
	if !s.Policy.Enabled(policy.Coarsen) || n.IsScatter() || i.Extent().Typical() < coarsenedRows*target.ResidentThreads {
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
		if rows.Typical() < coarsenedRows || period.Typical() < kernel.BlockThreads {
			s.Explainf(policy.Coarsen, "not coarsened: the cache serves a strided load that repeats every %v elements", period)
			continue
		}
		s.Explainf(policy.Coarsen, "each thread takes %d rows of %v, which share a strided load", coarsenedRows, period)
		return coarsening{sym.Index("row", rows), sym.Index("x", period)}, true
	}
	return coarsening{}, false
}

func (s *scheduler) coarsened(flat *loop.Nest, c coarsening) kernel.Part {
	n, _ := s.rewritten(flat, sym.Substitution{flat.Axes[0]: loop.Position([]sym.Expr{c.row, c.x})}, c.row, c.x)
	split := s.chooseSplit(n.Accesses(), c.x, false)
	n, _ = s.rewritten(n, split.Subst(), c.row, split.Vector, split.Lane)
	body := &kernel.Coarsened{
		Split: split, Row: c.row, Rows: coarsenedRows, Stores: n.Stores,
		Shared: slices.DeleteFunc(n.Loads(), func(v *loop.Value) bool { return v.Uses(c.row) }),
	}
	return kernel.Part{Blocks: body.Across().Mul(c.row.Extent().CeilDiv(coarsenedRows)), Body: body}
}
