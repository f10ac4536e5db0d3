package schedule

import (
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// chooseSplit returns the widest vectors that at least half of the contiguous bytes can be moved in.
// Unless the caller sees to a tail, they must cover v's loop.
func (s *scheduler) chooseSplit(accesses []loop.Access, v sym.Expr, tail bool) kernel.Split {
	contiguous, bytes := kernel.ContiguousIn(accesses, v)
	lanes := s.laneLimit
	for _, a := range contiguous {
		// Two accesses a thread would each use half of every sector that they touch.
		if 4*kernel.Weight(a) >= bytes {
			lanes = min(lanes, kernel.LanesOf(a.Buffer.DType))
		}
	}
	for ; lanes > 1 && s.Policy.Enabled(policy.Vectorize); lanes /= 2 {
		if !v.Extent().MultipleOf(lanes) && (!tail || v.Extent().Typical() < kernel.BlockThreads*lanes) {
			continue
		}
		split, vectorized := kernel.SplitLoop(v, lanes), int64(0)
		for _, a := range contiguous {
			if split.Vectorizes(a) {
				vectorized += kernel.Weight(a)
			}
		}
		if vectorized > 0 && 2*vectorized >= bytes {
			return split
		}
	}
	return kernel.SplitLoop(v, 1)
}
