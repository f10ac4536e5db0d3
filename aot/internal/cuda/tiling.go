package cuda

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A tiling sees a pointwise loop as (outer, y, x), with x innermost as before, and y the digit in
// which the staged loads are contiguous. Those go through shared memory.
type tiling struct {
	outer, y, x sym.Expr
	staged      []loop.Access
	bytes       int64 // that it makes coalesced
}

const (
	tileSide = 64 // as in tile.cuh
	// Along a shorter axis a warp touches so few lines that the cache makes up for it.
	minTiledExtent = 16
	// Staging is worth its barrier for this share of a kernel's bytes, as a divisor.
	minTiledShare = 8
	maxTileBytes  = 48 << 10
)

func (t tiling) subst(i sym.Expr) sym.Substitution {
	return sym.Substitution{i: loop.Position([]sym.Expr{t.outer, t.y, t.x})}
}

// chooseTiling scores each way to cut n's loop by the bytes that it makes coalesced.
func (e *emitter) chooseTiling(n *loop.Nest) (best tiling, ok bool) {
	if !e.policy.Enabled(policy.Tiling) || n.IsScatter() {
		return best, false
	}
	i, total := n.Axes[0], int64(0)
	var candidates []tiling
	for _, a := range n.Accesses() {
		total += weight(a)
		// A step of 0 is a broadcast, which the cache serves.
		if a.Load == nil || len(a.Load.Args) > 0 || a.Step(i) <= 1 {
			continue
		}
		digits, _, _ := a.Index.Digits(i)
		d := slices.IndexFunc(digits, func(d sym.Digit) bool { return d.Stride == sym.One })
		if d < 0 {
			e.explainf(policy.Tiling, "%q is contiguous along no loop, so no tile would help it", a.Buffer.Name)
			continue
		}
		if side := min(digits[d].Unit.Typical(), digits[d].Extent.Typical()); side < minTiledExtent {
			e.explainf(policy.Tiling, "%q is transposed, but the cache serves a side of only %d", a.Buffer.Name, side)
			continue
		}
		outer, _ := i.Extent().Quotient(digits[d].Unit.Mul(digits[d].Extent))
		t := tiling{outer: sym.Index("outer", outer), y: sym.Index("y", digits[d].Extent), x: sym.Index("x", digits[d].Unit)}
		c := slices.IndexFunc(candidates, func(other tiling) bool { return other.x == t.x && other.y == t.y })
		if c < 0 {
			c, candidates = len(candidates), append(candidates, t)
		}
		if tileBytes(candidates[c].staged)+tileBytes([]loop.Access{a}) <= maxTileBytes {
			candidates[c].staged = append(candidates[c].staged, a)
			candidates[c].bytes += weight(a)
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
		e.explainf(policy.Tiling, "not tiled: only %d of its %d bytes are read across the grain", best.bytes, total)
	default:
		e.explainf(policy.Tiling, "tiled as %v by %v through shared memory, which coalesces %d of its %d bytes", best.y.Extent(), best.x.Extent(), best.bytes, total)
		return best, true
	}
	return best, false
}

func tileBytes(staged []loop.Access) int {
	bytes := 0
	for _, a := range staged {
		bytes += tileSide * tileSide * a.Buffer.DType.Size()
	}
	return bytes
}
