package schedule

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// maxNarrowIndex leaves room for the threads of a last block, which count past a loop's end.
const maxNarrowIndex = math.MaxInt32 - 1<<24

// keepNarrow reports whether 32 bits will do for the indices, and for each step on the way to
// them. Where the ranges do not prove that, it adds limits to the kernel if the policy lets it.
func (s *scheduler) keepNarrow(indices []sym.Expr) bool {
	var reaches []sym.Expr
	seen := map[sym.Expr]bool{}
	var fits func(x sym.Expr) bool
	fits = func(x sym.Expr) bool {
		if seen[x] {
			return true
		}
		seen[x] = true
		if lo, hi := x.Bounds(); lo < -maxNarrowIndex || hi > maxNarrowIndex {
			if !s.mayLimit(x) {
				return false
			}
			reaches = append(reaches, x.Reach())
		}
		op, a, b := x.Decompose()
		return op == sym.OpConst || op == sym.OpDim || op == sym.OpIndex || (fits(a) && fits(b))
	}
	if slices.ContainsFunc(indices, func(x sym.Expr) bool { return !fits(x) }) {
		return false
	}
	// The largest come first, since they tend to imply the others.
	slices.SortStableFunc(reaches, func(a, b sym.Expr) int { return cmp.Compare(b.Typical(), a.Typical()) })
	for _, reach := range reaches {
		s.limit(reach)
	}
	return true
}

func (s *scheduler) mayLimit(x sym.Expr) bool {
	return s.Policy.MayLimit != nil && s.Policy.MayLimit(x.Reach()) && x.Reach().Typical() <= maxNarrowIndex
}

func (s *scheduler) limit(size sym.Expr) {
	s.kernel.Limits = append(s.kernel.Limits, sym.Const(maxNarrowIndex).Sub(size))
}

// checkSizes refuses a problem that a main loop cannot count through, whatever its hooks' indices are.
func (s *scheduler) checkSizes(body kernel.Body) error {
	if call, ok := body.(*kernel.Call); ok {
		for _, size := range call.Sizes {
			switch {
			case kernel.Largest(size) <= math.MaxInt32:
			case s.mayLimit(size):
				s.limit(size)
			default:
				return fmt.Errorf("a matrix has %v rows or columns, which may be more than 2^31; narrow the range of its dimensions", size)
			}
		}
	}
	return nil
}
