package sym

import "slices"

// NonNegative reports whether e ≥ 0 is proved. False means only that no proof was found.
func (e Expr) NonNegative() bool { return e.nonNegative(maxCases) }

// maxCases is how many minima and maxima one proof may take apart. Each doubles its cost.
const maxCases = 6

func (e Expr) nonNegative(cases int) bool {
	if bounds := e.interval(); bounds.lo >= 0 || bounds.hi < 0 {
		return bounds.lo >= 0
	}
	// An index may be bounded by a whole maximum, which taking that apart would hide.
	if e.identity().indexed && e.hasExtremumOfDims() {
		if negated, ok := e.Scale(-1).upperBound(); ok && negated.interval().hi <= 0 {
			return true
		}
	}
	// A minimum or maximum is one of its operands, so argue by cases.
	for _, t := range e.terms() {
		if cases > 0 && len(t.atoms) == 1 && (t.atoms[0].op == OpMin || t.atoms[0].op == OpMax) {
			a, others := t.atoms[0], e.minus(t.expr())
			holds := func(operand Expr) bool { return others.plus(operand.Scale(t.coef)).nonNegative(cases - 1) }
			if (a.op == OpMax) == (t.coef > 0) {
				return holds(a.a) || holds(a.b)
			}
			return holds(a.a) && holds(a.b)
		}
	}
	if e.holdsAtExtremes() {
		return true
	}
	if !e.identity().indexed {
		return false
	}
	negated, ok := e.Scale(-1).upperBound()
	return ok && negated.Scale(-1).nonNegative(cases)
}

func (e Expr) hasExtremumOfDims() bool {
	return slices.ContainsFunc(e.terms(), func(t term) bool {
		return len(t.atoms) == 1 && !t.indexed() && (t.atoms[0].op == OpMin || t.atoms[0].op == OpMax)
	})
}

// holdsAtExtremes proves e ≥ 0 where an atom's terms differ in sign but their sum does not, as i's
// in i·n - i: it sets the atom to the end of its range where e is least. Indices go first, since
// their ranges depend on the dimensions.
func (e Expr) holdsAtExtremes() bool {
	const maxTerms, maxDegree = 24, 5 // bound the search
	bounds := e.interval()
	if bounds.lo >= 0 || bounds.hi < 0 || len(e.terms()) > maxTerms || e.Typical() < 0 {
		return bounds.lo >= 0
	}
	var atoms []*atom
	for _, t := range e.terms() {
		if len(t.atoms) > maxDegree {
			return false
		}
		for _, a := range t.atoms {
			if a.bounds.lo >= 0 && !slices.Contains(atoms, a) {
				atoms = append(atoms, a)
			}
		}
	}
	for _, a := range atoms {
		if a.indexed != e.identity().indexed {
			continue
		}
		switch factor, rest := e.split(a.expr()); {
		case factor.identity().indexed:
		case factor.holdsAtExtremes():
			return rest.plus(factor.Scale(a.bounds.lo)).holdsAtExtremes()
		case a.indexed:
			most, ok := a.upperBound()
			return ok && factor.Scale(-1).holdsAtExtremes() && rest.plus(factor.Mul(most)).holdsAtExtremes()
		}
	}
	return false
}

// LessEqual reports whether a ≤ b is proved.
func LessEqual(a, b Expr) bool {
	// The first test needs no subtraction, which could overflow for ONNX's "to the end" constants.
	x, y := a.interval(), b.interval()
	if x.hi <= y.lo || x.lo > y.hi {
		return x.hi <= y.lo
	}
	return b.minus(a).NonNegative()
}

// Within reports whether 0 ≤ e < limit is proved.
func Within(e, limit Expr) bool {
	return e.IsZero() || (e.NonNegative() && LessEqual(e, limit.Offset(-1)))
}

// upperBound returns an expression without index variables that e never exceeds. It is what
// proves i·n + j < m·n for i < m and j < n, where intervals alone cannot.
func (e Expr) upperBound() (Expr, bool) {
	var sum Expr
	for _, t := range e.terms() {
		bound := Const(t.coef)
		switch {
		case !t.indexed():
			bound = t.expr()
		case t.coef < 0 || slices.ContainsFunc(t.atoms, func(a *atom) bool { return a.bounds.lo < 0 }):
			if t.interval().hi == unbounded {
				return sum, false
			}
			bound = Const(t.interval().hi)
		default:
			for _, a := range t.atoms {
				factor, ok := a.upperBound()
				if !ok {
					return sum, false
				}
				bound = bound.Mul(factor)
			}
		}
		sum = sum.plus(bound)
	}
	return sum, true
}

func (a *atom) upperBound() (Expr, bool) {
	divisorIsPlain := !a.b.identity().indexed && a.b.NonNegative()
	switch {
	case !a.indexed:
		return a.expr(), true
	case a.op == OpIndex:
		return a.a.Offset(-1), true
	case a.op == OpMod && divisorIsPlain:
		return a.b.Offset(-1), true
	case a.op == OpDiv && divisorIsPlain:
		dividend, ok := a.a.upperBound()
		return dividend.Div(a.b), ok
	}
	return Const(a.bounds.hi), a.bounds.hi < unbounded
}
