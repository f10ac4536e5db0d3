package ops

import "github.com/aotpack/aotpack/aot/internal/sym"

// asStaircase returns a long formula in one dimension n as (n + offset) / width + base, if it is
// that for every n in range, and otherwise as it is. Padding that a model computes to keep
// "the same" size makes such formulas, which would multiply in length with every layer.
func asStaircase(size sym.Expr) sym.Expr {
	const shortEnough, mostSizes = 32, 1 << 16
	vars := size.Vars()
	if len(vars) != 1 || len(size.String()) <= shortEnough {
		return size
	}
	n, r := vars[0], vars[0].Range()
	if r.Max-r.Min > mostSizes {
		return size
	}
	original := size.Compile(vars, nil)
	nextStep := func(from int64) int64 {
		level := original([]int64{from})
		for from <= r.Max && original([]int64{from}) == level {
			from++
		}
		return from
	}
	first := nextStep(r.Min)
	width := max(nextStep(first)-first, first-r.Min)
	staircase := n.Offset(width - first).Div(sym.Const(width)).Offset(original([]int64{r.Min}))
	candidate := staircase.Compile(vars, nil)
	for at := []int64{r.Min}; at[0] <= r.Max; at[0]++ {
		if candidate(at) != original(at) {
			return size
		}
	}
	return staircase
}
