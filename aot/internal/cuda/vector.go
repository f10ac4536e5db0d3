package cuda

import (
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	vectorBytes = 16
	maxLanes    = 8
)

// A split cuts a loop into vectors: its variable becomes vector·lanes + lane.
type split struct {
	of, vector, lane sym.Expr
	lanes            int64
}

// splitLoop covers the whole vectors of v's loop. With one lane, vector is v and lane is 0.
func splitLoop(v sym.Expr, lanes int64) split {
	if lanes == 1 {
		return split{of: v, vector: v, lanes: 1}
	}
	return split{v, sym.Index(v.Name()+"_vec", v.Extent().Div(sym.Const(lanes))), sym.Index("lane", sym.Const(lanes)), lanes}
}

func (s split) subst() sym.Substitution {
	return sym.Substitution{s.of: s.vector.Scale(s.lanes).Add(s.lane)}
}

// asVector returns where and when an access of all lanes at once starts, if they are neighbours in
// memory, aligned, and masked alike.
func (s split) asVector(index sym.Expr, mask loop.Mask, dtype tensor.DType) (start sym.Expr, uniform loop.Mask, ok bool) {
	if stride, linear := index.Stride(s.lane); s.lanes == 1 || !linear || stride != sym.One {
		return start, uniform, false
	}
	start = index.Sub(s.lane)
	uniform, ok = mask.Uniform(s.lane)
	return start, uniform, ok && start.MultipleOf(min(s.lanes, lanesOf(dtype)))
}

// vectorizes reports whether splitting its loop makes a an access of whole vectors.
func (s split) vectorizes(a loop.Access) bool {
	_, _, ok := s.asVector(a.Index.Subst(s.subst()), a.Mask.Subst(s.subst()), a.Buffer.DType)
	return ok
}

// lanesOf returns how many elements the widest access moves.
func lanesOf(dtype tensor.DType) int64 { return vectorBytes / int64(dtype.Size()) }

// contiguousIn returns the accesses that step by one element with v, and their bytes.
func contiguousIn(accesses []loop.Access, v sym.Expr) (contiguous []loop.Access, bytes int64) {
	for _, a := range accesses {
		if a.Step(v) == 1 {
			contiguous, bytes = append(contiguous, a), bytes+weight(a)
		}
	}
	return contiguous, bytes
}

// weight is an access's say in a decision: its bytes at the typical shape, even if that is empty.
func weight(a loop.Access) int64 { return max(a.Bytes.Typical(), 1) }

// chooseSplit returns the widest vectors that at least half of the contiguous bytes can be moved in.
// Unless the caller sees to a tail, they must cover v's loop.
func (e *emitter) chooseSplit(accesses []loop.Access, v sym.Expr, tail bool) split {
	contiguous, bytes := contiguousIn(accesses, v)
	lanes := e.laneLimit
	for _, a := range contiguous {
		// Two accesses a thread would each use half of every sector that they touch.
		if 4*weight(a) >= bytes {
			lanes = min(lanes, lanesOf(a.Buffer.DType))
		}
	}
	for ; lanes > 1 && e.policy.Enabled(policy.Vectorize); lanes /= 2 {
		if !v.Extent().MultipleOf(lanes) && (!tail || v.Extent().Typical() < blockThreads*lanes) {
			continue
		}
		s, vectorized := splitLoop(v, lanes), int64(0)
		for _, a := range contiguous {
			if s.vectorizes(a) {
				vectorized += weight(a)
			}
		}
		if vectorized > 0 && 2*vectorized >= bytes {
			return s
		}
	}
	return splitLoop(v, 1)
}
