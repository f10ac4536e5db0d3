package attention

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	// SurveyedQueries is kSurveyedQueries of attention.cuh.
	SurveyedQueries = 64
	// HidingPenalty is how far below the best of its row a key's penalty must lie to hide it.
	// Float16's minimum is the mildest that does: large inputs give scores that outweigh -10,000.
	HidingPenalty = -6e4
)

// A Mask is the part of an attention's scores that does not depend on the product.
type Mask struct {
	// Penalty is the float32 that is added to a score, or that stands in its place.
	Penalty *loop.Value
	// Clear holds where the mask at most adds a float16 to the score. If that is the same for a row's keys
	// it changes no weight, but for rounding. A wider type's minimum would swallow the scores.
	Clear *loop.Value

	bare *loop.Value // the score where Clear holds
}

// UnprovedMask returns the mask of the attention n, if a range of keys does not say all that it does.
func UnprovedMask(pool *loop.Pool, n *loop.Nest) (Mask, bool) {
	scores := analyzeScores(pool, n)
	if scores.causal && n.Kind.(loop.Attention).HasLength {
		return Mask{}, false // Most of the keys are a cache's empty room, which is skipped already.
	}
	whole, left := splitMask(pool, n.Operands[3]), splitMask(pool, scores.value)
	return whole, dependsOnResultAlone(whole.bare) && dependsOnResultAlone(left.bare) && left.Penalty.Uses(n.Inner)
}

// splitMask takes the additions, and the selections of a penalty, off the end of scores.
func splitMask(pool *loop.Pool, scores *loop.Value) Mask {
	zero := pool.Const(graph.Float(tensor.Float32, 0))
	unmasked := Mask{Penalty: zero, Clear: pool.Const(graph.Int(tensor.Bool, 1)), bare: scores}
	if scores.Op != loop.Apply || graph.Arithmetic(scores.DType) != tensor.Float32 {
		return unmasked
	}
	operands := scores.Operands()
	at := slices.IndexFunc(operands, usesResult)
	if at < 0 || slices.ContainsFunc(operands[at+1:], usesResult) {
		return unmasked
	}
	widened := func(v *loop.Value) *loop.Value {
		if v.DType == tensor.Float32 {
			return v
		}
		return pool.Apply(graph.Cast, tensor.Float32, v)
	}
	switch m := splitMask(pool, operands[at]); {
	case scores.Is(graph.Cast):
		m.bare = pool.Apply(graph.Cast, scores.DType, m.bare)
		return m
	case scores.Is(graph.Add):
		term := widened(operands[1-at])
		if scores.DType != tensor.Float16 {
			m.Clear = pool.Apply(graph.And, tensor.Bool, m.Clear, pool.Apply(graph.Equal, tensor.Bool, term, zero))
		}
		if m.Penalty != zero {
			term = pool.Apply(graph.Add, tensor.Float32, m.Penalty, term)
		}
		m.Penalty = term
		return m
	case scores.Is(graph.Select) && at > 0 && operands[3-at].Op == loop.Const && operands[3-at].Const.Float() < HidingPenalty:
		seen := operands[0]
		if at == 2 {
			seen = pool.Apply(graph.Not, tensor.Bool, seen)
		}
		m.Clear = pool.Apply(graph.And, tensor.Bool, m.Clear, seen)
		m.Penalty = pool.Apply(graph.Select, tensor.Float32, seen, m.Penalty, widened(operands[3-at]))
		return m
	}
	return unmasked
}

func usesResult(v *loop.Value) bool {
	return slices.ContainsFunc(loop.Reachable([]*loop.Value{v}, nil), func(part *loop.Value) bool { return part.Op == loop.Result })
}
