package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// A tiling keeps a loop's innermost digits as X, and has as Y the digit in which the staged loads are
// contiguous. Those go through shared memory.
type tiling struct {
	kernel.Tiling
	staged []loop.Access
	bytes  int64 // that it makes coalesced
}

const (
	// Along a shorter axis a warp touches so few lines that the cache makes up for it.
	minTiledExtent = 16
	// Staging is worth its barrier for this share of a kernel's bytes, as a divisor.
	minTiledShare = 8
)

func (t tiling) subst(i sym.Expr) sym.Substitution {
	return sym.Substitution{i: loop.Position([]sym.Expr{t.Outer, t.Y, t.X})}
}

// chooseTiling scores each way to cut n's loop by the bytes that it makes coalesced.
func (s *scheduler) chooseTiling(n *loop.Nest) (best tiling, ok bool) {
	if !s.Policy.Enabled(policy.Tiling) || n.IsScatter() {
		return best, false
	}
	i, total := n.Axes[0], int64(0)
	var candidates []tiling
	for _, a := range n.Accesses() {
		total += kernel.Weight(a)
		// A step of 0 is a broadcast, which the cache serves.
		if a.Load == nil || len(a.Load.Args) > 0 || a.Step(i) <= 1 {
			continue
		}
		digits, _, _ := a.Index.Digits(i)
		d := slices.IndexFunc(digits, func(d sym.Digit) bool { return d.Stride == sym.One })
		if d < 0 {
			s.Explainf(policy.Tiling, "%q is contiguous along no loop, so no tile would help it", a.Buffer.Name)
			continue
		}
		if side := min(digits[d].Unit.Typical(), digits[d].Extent.Typical()); side < minTiledExtent {
			s.Explainf(policy.Tiling, "%q is transposed, but the cache serves a side of only %d", a.Buffer.Name, side)
			continue
		}
		outer, _ := i.Extent().Quotient(digits[d].Unit.Mul(digits[d].Extent))
		t := tiling{Tiling: kernel.Tiling{Outer: sym.Index("outer", outer), Y: sym.Index("y", digits[d].Extent), X: sym.Index("x", digits[d].Unit)}}
		c := slices.IndexFunc(candidates, func(other tiling) bool { return other.X == t.X && other.Y == t.Y })
		if c < 0 {
			c, candidates = len(candidates), append(candidates, t)
		}
		if tileBytes(candidates[c].staged)+tileBytes([]loop.Access{a}) <= target.PlainSharedBytes {
			candidates[c].staged = append(candidates[c].staged, a)
			candidates[c].bytes += kernel.Weight(a)
		}
	}
	for _, t := range candidates {
		if t.bytes > best.bytes {
			best = t
		}
	}
	switch {
	case best.bytes == 0:
	case best.bytes*minTiledShare < total:
		s.Explainf(policy.Tiling, "not tiled: only %d of its %d bytes are read across the grain", best.bytes, total)
	default:
		s.Explainf(policy.Tiling, "tiled as %v by %v through shared memory, which coalesces %d of its %d bytes", best.Y.Extent(), best.X.Extent(), best.bytes, total)
		return best, true
	}
	return best, false
}

func tileBytes(staged []loop.Access) int {
	bytes := 0
	for _, a := range staged {
		bytes += kernel.TileSide * kernel.TileSide * a.Buffer.DType.Size()
	}
	return bytes
}
