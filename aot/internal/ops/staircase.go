package ops

import "github.com/aotpack/aotpack/aot/internal/sym"

// asStaircase returns a long formula in one dimension n as (n + offset) / width + base, if it is
// that for every n in range, and otherwise as it is. Padding that a model computes to keep
// "the same" size makes such formulas, which would multiply in length with every layer.
func asStaircase(size sym.Expr) sym.Expr {
	const shortEnough, mostSizes, widestStep = 32, 1 << 16, 1 << 12
	vars := size.Vars()
	if len(vars) != 1 || len(size.String()) <= shortEnough {
		return size
	}
	n, r := vars[0], vars[0].Range()
	last := min(r.Max, r.Min+mostSizes) // that is tried
	original := size.Compile(vars, nil)
	nextStep := func(from int64) int64 {
		level := original([]int64{from})
		for from <= last && original([]int64{from}) == level {
			from++
		}
		return from
	}
	first := nextStep(r.Min)
	width := max(nextStep(first)-first, first-r.Min)
	staircase := n.Offset(width - first).Div(sym.Const(width)).Offset(original([]int64{r.Min}))
	candidate := staircase.Compile(vars, nil)
	for at := []int64{r.Min}; at[0] <= last; at[0]++ {
		if candidate(at) != original(at) {
			return size
		}
	}
	if last == r.Max {
		return staircase
	} else if width > widestStep {
		return size
	}
	// Beyond those sizes, the two are compared as formulas, for each remainder.
	steps := sym.Dim("steps", sym.Range{Min: last / width, Typical: last / width, Max: r.Max / width})
	for remainder := range width {
		if at := (sym.Substitution{n: steps.Scale(width).Offset(remainder)}); size.Subst(at) != staircase.Subst(at) {
			return size
		}
	}
	return staircase
}
