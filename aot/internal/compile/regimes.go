package compile

import (
	"fmt"
	"slices"
	"sort"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A regime is a range of sizes, away from the typical ones, that gets tiles of its own. Sizes are
// measured by the rows of the model's largest matrix product.
type regime struct {
	rows     sym.Expr
	from, to int64
	// focus gives each dimension the size that is typical of the regime.
	focus sym.Substitution
}

// The rows that regimes are chosen for. Each serves up to twice as many, and the last any number.
var regimeRows = []int64{32, 128, 512, 2048, 8192}

// minRegimeFlops is the work of a product that takes about as long as a launch, whatever its tiles.
const minRegimeFlops = 1 << 29

func findRegimes(g *graph.Graph, program *loop.Program) []*regime {
	var rows, flops sym.Expr
	for _, kernel := range program.Kernels() {
		if n := kernel[0]; loop.Is[loop.Contraction](n) && len(n.Axes[1].Extent().Vars()) > 0 {
			if work := n.Flops(); work.Typical() > flops.Typical() {
				rows, flops = n.Axes[1].Extent(), work
			}
		}
	}
	// A variant is chosen before anything is measured.
	isInRows := func(n *graph.Node) bool { return rows.Uses(n.Op.(graph.Measure).Size) }
	if _, most := flops.Bounds(); most < minRegimeFlops || slices.ContainsFunc(g.Measures(), isInRows) {
		return nil
	}
	var regimes []*regime
	fewest, most := rows.Bounds()
	for i, aim := range regimeRows {
		r := &regime{rows: rows, from: max(fewest, 0), to: most}
		if i > 0 {
			r.from = max(r.from, 2*regimeRows[i-1]+1)
		}
		if i < len(regimeRows)-1 {
			r.to = min(r.to, 2*aim)
		}
		if typical := rows.Typical(); r.from <= r.to && (typical < r.from || typical > r.to) {
			r.focus = focusOn(g.Dims, rows, aim)
			regimes = append(regimes, r)
		}
	}
	return regimes
}

// focusOn moves one dimension after another from its typical size until rows reaches aim.
func focusOn(dims []graph.Dim, rows sym.Expr, aim int64) sym.Substitution {
	sizes, focus := sym.Env{}, sym.Substitution{}
	for _, d := range dims {
		if !rows.Uses(d.Var) {
			continue
		}
		r := d.Var.Range()
		least := max(r.Min, 1)
		r.Typical = least + int64(sort.Search(int(r.Max-least), func(step int) bool {
			sizes[d.Var] = least + int64(step)
			return rows.Eval(sizes) >= aim
		}))
		sizes[d.Var], focus[d.Var] = r.Typical, sym.Dim(d.Var.Name(), r)
	}
	return focus
}

// suffix tells a regime's variant from the others of its architecture.
func (t *draft) suffix() string {
	if t.regime == nil {
		return ""
	}
	return fmt.Sprintf("_rows_%d_to_%d", t.regime.from, t.regime.to)
}

func (r *regime) conditions() []sym.Expr {
	return slices.DeleteFunc([]sym.Expr{r.rows.Offset(-r.from), sym.Const(r.to).Sub(r.rows)}, sym.Expr.NonNegative)
}

// withoutRepeats drops each regime that would launch the same kernels as the typical sizes do, or
// as the regime below it, which then takes its sizes.
func withoutRepeats(drafts []*draft) []*draft {
	var kept []*draft
	for _, t := range drafts {
		same := func(other *draft) bool {
			return other.entry == t.entry && other.Arch == t.Arch && slices.EqualFunc(t.launches, other.launches, func(a, b launch) bool { return a.source == b.source })
		}
		switch last := len(kept) - 1; {
		case t.regime != nil && slices.ContainsFunc(drafts, func(other *draft) bool { return other.regime == nil && same(other) }):
		case t.regime != nil && last >= 0 && same(kept[last]) && kept[last].regime.to+1 == t.regime.from:
			kept[last].regime.to = t.regime.to
		default:
			kept = append(kept, t)
		}
	}
	return kept
}
