package sym

import (
	"slices"
	"sync"
)

// Div returns e / d, rounded down. Where d is 0 the result is unspecified, and evaluates safely.
func (e Expr) Div(d Expr) Expr { return memoized(OpDiv, e, d, divide) }

// Mod returns e - d * (e / d).
func (e Expr) Mod(d Expr) Expr { return memoized(OpMod, e, d, modulo) }

// CeilDiv returns e / d, rounded up, for a positive d.
func (e Expr) CeilDiv(d int64) Expr { return e.Offset(d - 1).Div(Const(d)) }

// RoundUp returns the first multiple of d that is not below e.
func (e Expr) RoundUp(d int64) Expr { return e.CeilDiv(d).Scale(d) }

// Quotient returns e / d if d divides e term by term.
func (e Expr) Quotient(d Expr) (Expr, bool) {
	quotient, rest := e.split(d)
	return quotient, rest.IsZero() && !d.IsZero()
}

// MultipleOf reports whether e is provably a multiple of d.
func (e Expr) MultipleOf(d int64) bool {
	for _, t := range e.terms() {
		if t.coef%d != 0 {
			return false
		}
	}
	return true
}

type operation struct {
	op   Op
	a, b Expr
}

var results sync.Map // operation → Expr; a model's layers ask the same questions again and again

func memoized(op Op, a, b Expr, compute func(a, b Expr) Expr) Expr {
	result, ok := results.Load(operation{op, a, b})
	if !ok {
		result = compute(a, b)
		results.Store(operation{op, a, b}, result)
	}
	return result.(Expr)
}

// hasPositiveNegation is c < 0, but for the least int64, which is its own negation.
func hasPositiveNegation(c int64) bool { return -c > 0 }

func divide(e, d Expr) Expr {
	if e.IsZero() || d.IsZero() {
		return Expr{}
	}
	if c, ok := d.Const(); ok && hasPositiveNegation(c) {
		return e.Scale(-1).Div(Const(-c))
	}
	if !d.NonNegative() {
		return fromAtom(atom{op: OpDiv, a: e, b: d})
	}
	whole, rest := e.split(d)
	switch {
	case Within(rest, d):
		return whole
	case rest == Const(-1):
		return whole.Offset(-1)
	}
	if high, _, g, ok := commonFactor(rest, d); ok {
		return whole.plus(high.Div(d.Div(g))) // (g·x + r) / (g·n) = x / n
	}
	constant := Const(rest.constantTerm())
	if a := rest.minus(constant).atom(); a != nil && a.op == OpDiv && a.b.NonNegative() {
		return whole.plus(a.a.plus(constant.Mul(a.b)).Div(a.b.Mul(d))) // (x/m + c) / n = (x + c·m) / (m·n)
	}
	if a := rest.atom(); a != nil && a.op == OpMod && a.b.NonNegative() {
		if n, ok := a.b.Quotient(d); ok {
			return whole.plus(a.a.Div(d).Mod(n)) // x % (d·n) / d = x / d % n
		}
	}
	if bounds := rest.interval().div(d.interval()); bounds.lo == bounds.hi {
		return whole.Offset(bounds.lo)
	}
	return whole.plus(fromAtom(atom{op: OpDiv, a: rest, b: d}))
}

func modulo(e, d Expr) Expr {
	if c, ok := d.Const(); ok && (c == 0 || e.MultipleOf(c)) {
		return Expr{}
	} else if ok && hasPositiveNegation(c) {
		return e.Scale(-1).Mod(Const(-c)).Scale(-1)
	}
	if !d.NonNegative() {
		return fromAtom(atom{op: OpMod, a: e, b: d})
	}
	_, rest := e.split(d)
	if Within(rest, d) {
		return rest
	}
	if high, low, g, ok := commonFactor(rest, d); ok {
		return high.Mod(d.Div(g)).Mul(g).plus(low) // (g·x + r) % (g·n) = g·(x % n) + r
	}
	if a := rest.atom(); a != nil && a.op == OpMod {
		if _, ok := a.b.Quotient(d); ok {
			return a.a.Mod(d) // x % (d·n) % d = x % d
		}
	}
	if bare := rest.withoutRemainders(d); bare != rest && !rest.identity().indexed {
		if c, ok := bare.Mod(d).Const(); ok {
			return Const(c) // (x + -x % 4) % 4 = 0, as after padding to whole windows
		}
	}
	return fromAtom(atom{op: OpMod, a: rest, b: d})
}

// withoutRemainders returns what is congruent to e modulo d, with x for each term x % (d·n).
func (e Expr) withoutRemainders(d Expr) Expr {
	for _, t := range e.terms() {
		if len(t.atoms) == 1 && t.atoms[0].op == OpMod {
			if _, ok := t.atoms[0].b.Quotient(d); ok {
				e = e.minus(t.expr()).plus(t.atoms[0].a.Scale(t.coef))
			}
		}
	}
	return e
}

// split returns whole and rest such that e = whole·d + rest, where whole takes the terms that are
// multiples of d.
func (e Expr) split(d Expr) (whole, rest Expr) {
	rest = e
	if d.IsZero() {
		return whole, rest
	}
	for _, t := range e.terms() {
		if q, ok := t.quotient(d.terms()[0]); ok {
			if multiple := q.expr().Mul(d); rest.contains(multiple) {
				whole, rest = whole.plus(q.expr()), rest.minus(multiple)
			}
		}
	}
	if c, ok := d.Const(); ok && c > 0 {
		// Carry the constant too, unless that takes a proof of the sign away.
		carry := floorDiv(rest.constantTerm(), c)
		if reduced := rest.Offset(-carry * c); reduced.NonNegative() || !rest.NonNegative() {
			whole, rest = whole.Offset(carry), reduced
		}
	}
	return whole, rest
}

func (e Expr) constantTerm() int64 {
	if terms := e.terms(); len(terms) > 0 && len(terms[len(terms)-1].atoms) == 0 {
		return terms[len(terms)-1].coef
	}
	return 0
}

func (t term) quotient(d term) (term, bool) {
	if t.coef%d.coef != 0 {
		return term{}, false
	}
	t.coef /= d.coef
	for _, a := range d.atoms {
		i := slices.Index(t.atoms, a)
		if i < 0 {
			return term{}, false
		}
		t = t.without(i)
	}
	return t, true
}

// commonFactor looks for a factor g of d such that e = g·high + low with low in [0, g).
func commonFactor(e, d Expr) (high, low, g Expr, ok bool) {
	content := d.terms()[0]
	for _, t := range d.terms() {
		content = content.gcd(t)
	}
	primitive, _ := d.Quotient(content.expr())
	for _, t := range e.terms() {
		shared := content.gcd(t)
		for _, g := range []Expr{shared.expr().Mul(primitive), shared.expr(), Const(shared.coef)} {
			if g == One || g == d || !g.NonNegative() {
				continue
			}
			if high, low := e.split(g); !high.IsZero() && Within(low, g) {
				return high, low, g, true
			}
		}
	}
	return high, low, g, false
}

func (t term) gcd(other term) term {
	a, b := t.coef, other.coef
	for b != 0 {
		a, b = b, a%b
	}
	shared := term{coef: max(a, -a)}
	for _, x := range t.atoms {
		if i := slices.Index(other.atoms, x); i >= 0 {
			shared.atoms, other = append(shared.atoms, x), other.without(i)
		}
	}
	return shared
}

// recombine joins digits that a reshape took apart: d·(x/d) + x%d is x, and d·(x/d%n) + x%d is
// x % (d·n).
func recombine(e Expr) Expr {
	if len(e.terms()) < 2 {
		return e
	}
	for _, t := range e.terms() {
		for i, low := range t.atoms {
			if low.op != OpMod || !low.b.NonNegative() {
				continue
			}
			scale, quotient := t.without(i).expr(), low.a.Div(low.b)
			join := func(high, joined Expr) (Expr, bool) {
				part := scale.Mul(low.b).Mul(high)
				if high.IsZero() || !e.contains(part) {
					return e, false
				}
				return recombine(e.minus(part).minus(t.expr()).plus(scale.Mul(joined))), true
			}
			if result, ok := join(quotient, low.a); ok {
				return result
			}
			for _, s := range e.terms() {
				for _, high := range s.atoms {
					if high.op != OpMod || high == low || quotient.Mod(high.b) != high.expr() {
						continue
					}
					if joined := low.a.Mod(low.b.Mul(high.b)); joined.atom() != nil {
						if result, ok := join(high.expr(), joined); ok {
							return result
						}
					}
				}
			}
		}
	}
	return e
}

func floorDiv(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	q := a / b
	if a%b != 0 && (a < 0) != (b < 0) {
		q--
	}
	return q
}
