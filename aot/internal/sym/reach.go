package sym

// Reach returns an expression without index variables that the magnitude of e never exceeds.
func (e Expr) Reach() (sum Expr) {
	for _, t := range e.terms() {
		product := Const(max(t.coef, -t.coef))
		for _, a := range t.atoms {
			product = product.Mul(a.reach())
		}
		sum = sum.plus(product)
	}
	return sum
}

func (a *atom) reach() Expr {
	switch {
	case a.op == OpIndex:
		return a.a
	case a.op == OpDim, !a.indexed && a.bounds.lo >= 0:
		return a.expr()
	case a.op == OpMod:
		return a.b.Reach()
	case a.op == OpDiv && !a.b.identity().indexed && a.b.NonNegative():
		if a.a.NonNegative() {
			return a.a.Reach().Div(a.b)
		}
		return a.a.Reach().Div(a.b).Offset(1)
	case a.op == OpDiv:
		return a.a.Reach()
	case a.op == OpMin && a.bounds.lo >= 0:
		return Min(a.a.Reach(), a.b.Reach())
	}
	return Max(a.a.Reach(), a.b.Reach())
}
