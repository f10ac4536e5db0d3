package ops

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// scaledLength returns the length that a Resize makes of n. ONNX multiplies in float32 and rounds
// down, so 0.7 of 10 is 7 but 0.53 of 100 is 52.
//
// The formula is (n·num + nudge) / den, where nudge is a step function of n that is nearly always 0.
func (c *call) scaledLength(n sym.Expr, scale ratio) sym.Expr {
	const mostSizes, mostSteps, leastGain = 1 << 24, 32, 100
	num, numFixed := scale.num.Const()
	den, denFixed := scale.den.Const()
	if !numFixed || !denFixed || (isExact(scale) && num < 1<<8) {
		return whole(n).mul(scale).floor()
	}
	factor := float32(float64(num) / float64(den))
	length := func(size int64) int64 { return int64(float32(size) * factor) }
	if size, fixed := n.Const(); fixed {
		return sym.Const(length(size))
	}
	// run returns the nudge nearest to 0 that suits the most sizes from first on, and the size after them.
	size, largest := n.Bounds()
	size = max(size, 0)
	last := min(largest, size+mostSizes)
	run := func(first int64) (nudge, end int64) {
		lo, hi := int64(math.MinInt64), int64(math.MaxInt64)
		for end = first; end <= last; end++ {
			least := length(end)*den - end*num
			if least > hi || least+den <= lo {
				break
			}
			lo, hi = max(lo, least), min(hi, least+den-1)
		}
		return min(max(0, lo), hi), end
	}
	c.symbolic.spend(float64(last - size))
	level, size := run(size)
	nudge := sym.Const(level)
	plain, plainEnd := nudge, size
	for step := 0; step < mostSteps && size <= last; step++ {
		next, end := run(size)
		nudge, level, size = nudge.Add(isPositive(n.Offset(1-size)).Scale(next-level)), next, end
	}
	// Steps lengthen every later formula, so they must reach the end of the range, or much further.
	if size <= last && size-plainEnd < plainEnd/leastGain {
		nudge, size = plain, plainEnd
	}
	c.Require(sym.Const(size-1).Sub(n), "%v must be below %d to be scaled by %g; give sizes instead of scales", n, size, factor)
	return positivePart(ratio{n.Scale(num).Add(nudge), scale.den}.floor())
}
