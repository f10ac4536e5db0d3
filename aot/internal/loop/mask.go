package loop

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A Mask is a set of conditions on indices, held as their least slack: it holds where that is not
// negative. The zero value always holds.
type Mask struct{ slack sym.Expr }

// And returns m with the conditions that no slack is negative.
func (m Mask) And(slacks ...sym.Expr) Mask {
	for _, slack := range slacks {
		switch {
		case slack.NonNegative() || slices.Contains(m.Slacks(), slack):
		case m.Always():
			m.slack = slack
		default:
			m.slack = sym.Min(m.slack, slack)
		}
	}
	return m
}

// Always reports whether m has no conditions.
func (m Mask) Always() bool { return m.slack.IsZero() }

// Never reports whether m provably holds nowhere.
func (m Mask) Never() bool { return sym.LessEqual(m.slack, sym.Const(-1)) }

// Slacks returns m's conditions.
func (m Mask) Slacks() []sym.Expr {
	if op, a, b := m.slack.Decompose(); op == sym.OpMin {
		return append(Mask{a}.Slacks(), Mask{b}.Slacks()...)
	}
	if m.Always() {
		return nil
	}
	return []sym.Expr{m.slack}
}

// Subst applies s to each condition.
func (m Mask) Subst(s sym.Substitution) Mask { return Mask{}.And(sym.SubstAll(m.Slacks(), s)...) }

// Uniform returns m without the variable lane, if m is the same for all its values.
func (m Mask) Uniform(lane sym.Expr) (Mask, bool) {
	var uniform Mask
	for _, slack := range m.Slacks() {
		if slack.Uses(lane) {
			// Rounding down keeps the sign, and drops the lane where the edge is between vectors.
			if slack = slack.Div(lane.Extent()); slack.Uses(lane) {
				return m, false
			}
		}
		uniform = uniform.And(slack)
	}
	return uniform, true
}
