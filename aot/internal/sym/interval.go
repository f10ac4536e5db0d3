package sym

import (
	"math"
	"math/bits"
)

// An interval holds every value of an expression. An end at ±unbounded is infinite.
type interval struct{ lo, hi int64 }

const unbounded = math.MaxInt64

// Bounds returns values that e never goes below and above.
func (e Expr) Bounds() (lo, hi int64) { return e.interval().lo, e.interval().hi }

func (e Expr) interval() interval { return e.identity().bounds }

func (t term) interval() interval {
	coef := max(t.coef, -unbounded)
	bounds := interval{coef, coef}
	for _, a := range t.atoms {
		bounds = bounds.mul(a.bounds)
	}
	return bounds
}

func (a *atom) interval() interval {
	x, y := a.a.interval(), a.b.interval()
	if a.op != OpIndex && a.a.NonNegative() {
		x.lo = max(x.lo, 0)
	}
	switch a.op {
	case OpDim:
		return interval{a.sizes.Min, a.sizes.Max}
	case OpIndex:
		return interval{0, max(x.hi-1, 0)}
	case OpDiv:
		return x.div(y)
	case OpMod:
		return interval{min(y.lo+1, 0), max(y.hi-1, 0)}
	case OpMin:
		return interval{min(x.lo, y.lo), min(x.hi, y.hi)}
	}
	return interval{max(x.lo, y.lo), max(x.hi, y.hi)}
}

func (x interval) add(y interval) interval {
	return interval{-addUpperBounds(-x.lo, -y.lo), addUpperBounds(x.hi, y.hi)}
}

func addUpperBounds(a, b int64) int64 {
	switch {
	case a == unbounded || b == unbounded || (a > 0 && b > unbounded-a):
		return unbounded
	case a < 0 && b < -unbounded-a:
		return -unbounded
	}
	return a + b
}

func (x interval) mul(y interval) interval { return x.corners(y, saturatingMul) }

func (x interval) div(y interval) interval {
	if y.lo < 0 || x.lo == -unbounded || x.hi == unbounded {
		reach := max(-x.lo, x.hi)
		if x.lo >= 0 && y.lo >= 0 {
			return interval{0, reach}
		}
		return interval{-reach, reach}
	}
	quotient := x.corners(interval{max(y.lo, 1), max(y.hi, 1)}, floorDiv)
	if y.lo == 0 {
		return interval{min(quotient.lo, 0), max(quotient.hi, 0)}
	}
	return quotient
}

func (x interval) corners(y interval, f func(a, b int64) int64) interval {
	a, b, c, d := f(x.lo, y.lo), f(x.lo, y.hi), f(x.hi, y.lo), f(x.hi, y.hi)
	return interval{min(a, b, c, d), max(a, b, c, d)}
}

func saturatingMul(a, b int64) int64 {
	if high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b))); high == 0 && low < unbounded {
		return a * b
	}
	if (a < 0) != (b < 0) {
		return -unbounded
	}
	return unbounded
}
