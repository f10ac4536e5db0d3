package sym

import "slices"

// Op is the operation at the top of an expression.
type Op uint8

// The operations.
const (
	OpConst Op = iota
	OpDim
	OpIndex
	OpAdd
	OpSub
	OpMul
	OpMin
	OpMax
	OpMod
	OpDiv
)

// Decompose returns e's outermost operation and, unless e is a constant or variable, its operands.
func (e Expr) Decompose() (op Op, a, b Expr) {
	if _, ok := e.Const(); ok {
		return OpConst, a, b
	}
	if x := e.atom(); x != nil {
		if x.op == OpDim || x.op == OpIndex {
			return x.op, a, b
		}
		return x.op, x.a, x.b
	}
	terms := e.terms()
	if t := terms[0]; len(terms) == 1 && t.coef != 1 {
		return OpMul, term{1, t.atoms}.expr(), Const(t.coef)
	} else if last := len(t.atoms) - 1; len(terms) == 1 {
		return OpMul, t.without(last).expr(), t.atoms[last].expr()
	}
	for _, t := range slices.Backward(terms) {
		if t.coef < 0 {
			return OpSub, e.minus(t.expr()), t.expr().Scale(-1)
		}
	}
	last := terms[len(terms)-1].expr()
	return OpAdd, e.minus(last), last
}

// Apply is the inverse of Decompose for the binary operations.
func Apply(op Op, a, b Expr) Expr {
	switch op {
	case OpAdd:
		return a.Add(b)
	case OpSub:
		return a.Sub(b)
	case OpMul:
		return a.Mul(b)
	case OpDiv:
		return a.Div(b)
	case OpMod:
		return a.Mod(b)
	case OpMin:
		return Min(a, b)
	case OpMax:
		return Max(a, b)
	}
	panic("sym: not a binary operation")
}

// Vars returns the variables that e mentions, each once. It does not look into extents.
func (e Expr) Vars() []Expr {
	var vars []Expr
	e.eachAtom(func(a *atom) {
		if a.isVar() && !slices.Contains(vars, a.expr()) {
			vars = append(vars, a.expr())
		}
	})
	return vars
}

// Uses reports whether e mentions the variable v.
func (e Expr) Uses(v Expr) bool {
	found, target := false, v.atom()
	e.eachAtom(func(a *atom) { found = found || a == target })
	return found
}

func (a *atom) isVar() bool { return a.op == OpDim || a.op == OpIndex }

func (e Expr) eachAtom(visit func(*atom)) {
	for _, t := range e.terms() {
		for _, a := range t.atoms {
			if !a.isVar() {
				a.a.eachAtom(visit)
				a.b.eachAtom(visit)
			}
			visit(a)
		}
	}
}

// A Substitution replaces variables, all at once.
type Substitution map[Expr]Expr

// Subst applies s to e and simplifies the result.
func (e Expr) Subst(s Substitution) Expr {
	var sum []term
	for _, t := range e.terms() {
		product := Const(t.coef)
		for _, a := range t.atoms {
			product = product.Mul(a.subst(s))
		}
		sum = append(sum, product.terms()...)
	}
	return recombine(fromTerms(sum))
}

func (a *atom) subst(s Substitution) Expr {
	if !a.isVar() {
		return Apply(a.op, a.a.Subst(s), a.b.Subst(s))
	}
	if replacement, ok := s[a.expr()]; ok {
		return replacement
	}
	return a.expr()
}

// SubstAll applies s to each expression.
func SubstAll(exprs []Expr, s Substitution) []Expr {
	result := make([]Expr, len(exprs))
	for i, e := range exprs {
		result[i] = e.Subst(s)
	}
	return result
}

// Stride returns what e gains for each step of the variable v, if that does not depend on v.
func (e Expr) Stride(v Expr) (Expr, bool) {
	var stride, rest []term
	for _, t := range e.terms() {
		if i := slices.Index(t.atoms, v.atom()); i >= 0 {
			stride = append(stride, t.without(i))
		} else {
			rest = append(rest, t)
		}
	}
	result := fromTerms(stride)
	return result, !result.Uses(v) && !fromTerms(rest).Uses(v)
}
