package ops

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A ratio is an exact fraction whose denominator is positive.
type ratio struct{ num, den sym.Expr }

func whole(e sym.Expr) ratio { return ratio{e, sym.One} }

// over returns num / den, in lower terms where those are plain to see.
func over(num, den sym.Expr) ratio {
	if quotient, ok := num.Quotient(den); ok {
		return whole(quotient)
	}
	if quotient, ok := den.Quotient(num); ok && num.NonNegative() {
		return ratio{sym.One, quotient}
	}
	a, aOK := num.Const()
	b, bOK := den.Const()
	if !aOK || !bOK || b == 0 {
		return ratio{num, den}
	}
	gcd := b
	for rest := max(a, -a); rest != 0; {
		gcd, rest = rest, gcd%rest
	}
	return ratio{sym.Const(a / gcd), sym.Const(b / gcd)}
}

var half = ratio{sym.One, sym.Const(2)}

// simplest returns the fraction with the smallest terms, among the convergents of v, that rounds
// to the same float32: 7/10 for 0.7, which is what the model's author wrote.
func simplest(v float64) (ratio, bool) {
	const largest = 1 << 24
	num, den, lastNum, lastDen := 1.0, 0.0, 0.0, 1.0
	for rest := v; math.Abs(num) <= largest && den <= largest; rest = 1 / (rest - math.Floor(rest)) {
		if den > 0 && float32(num/den) == float32(v) {
			return ratio{sym.Const(int64(num)), sym.Const(int64(den))}, true
		}
		num, den, lastNum, lastDen = math.Floor(rest)*num+lastNum, math.Floor(rest)*den+lastDen, num, den
	}
	return ratio{}, false
}

func (r ratio) add(s ratio) ratio {
	if r.den == s.den {
		return over(r.num.Add(s.num), r.den)
	}
	return over(r.num.Mul(s.den).Add(s.num.Mul(r.den)), r.den.Mul(s.den))
}

func (r ratio) neg() ratio        { return ratio{r.num.Scale(-1), r.den} }
func (r ratio) sub(s ratio) ratio { return r.add(s.neg()) }
func (r ratio) mul(s ratio) ratio { return over(r.num.Mul(s.num), r.den.Mul(s.den)) }

// div divides by a positive s.
func (r ratio) div(s ratio) ratio { return r.mul(ratio{s.den, s.num}) }

func (r ratio) floor() sym.Expr {
	if r.den == sym.One {
		return r.num
	}
	return r.num.Div(r.den)
}

func (r ratio) ceil() sym.Expr { return ratio{r.num.Add(r.den).Offset(-1), r.den}.floor() }

// round gives the nearest whole number, or the even one of two.
func (r ratio) round() sym.Expr {
	if r.den == sym.One {
		return r.num
	}
	twice, quadruple := r.num.Scale(2), r.den.Scale(4)
	return ratio{twice.Add(r.den), quadruple}.floor().Add(ratio{twice.Sub(r.den), quadruple}.ceil())
}

// truncate rounds toward zero.
func (r ratio) truncate() sym.Expr {
	if r.den == sym.One {
		return r.num
	}
	return positivePart(r.num).Div(r.den).Sub(positivePart(r.num.Scale(-1)).Div(r.den))
}

func positivePart(e sym.Expr) sym.Expr { return sym.Max(e, sym.Expr{}) }
func absolute(e sym.Expr) sym.Expr     { return sym.Max(e, e.Scale(-1)) }

// isPositive is 1 where e > 0 and 0 elsewhere.
func isPositive(e sym.Expr) sym.Expr { return clamp(e, sym.Expr{}, sym.One) }

// clamp returns the value nearest to e from lo to hi, or hi if those cross.
func clamp(e, lo, hi sym.Expr) sym.Expr { return sym.Min(sym.Max(e, lo), hi) }
