package sym

import "slices"

// Add returns e + x.
func (e Expr) Add(x Expr) Expr { return recombine(e.plus(x)) }

// Sub returns e - x.
func (e Expr) Sub(x Expr) Expr { return e.Add(x.Scale(-1)) }

// Offset returns e + c.
func (e Expr) Offset(c int64) Expr { return e.plus(Const(c)) }

// Scale returns e * c.
func (e Expr) Scale(c int64) Expr { return e.Mul(Const(c)) }

// Mul returns e * x.
func (e Expr) Mul(x Expr) Expr {
	switch One {
	case e:
		return x
	case x:
		return e
	}
	checkLength(len(e.terms())*len(x.terms()), false)
	var product []term
	for _, s := range e.terms() {
		for _, t := range x.terms() {
			atoms := slices.Concat(s.atoms, t.atoms)
			slices.SortFunc(atoms, compareAtoms)
			product = append(product, term{s.coef * t.coef, atoms})
		}
	}
	return fromTerms(product)
}

// Product multiplies its arguments: the number of elements in a shape.
func Product(factors ...Expr) Expr {
	product := One
	for _, f := range factors {
		product = product.Mul(f)
	}
	return product
}

// Min returns the smaller of a and b.
func Min(a, b Expr) Expr { return extremum(OpMin, a, b) }

// Max returns the larger of a and b.
func Max(a, b Expr) Expr { return extremum(OpMax, a, b) }

// Abs returns the magnitude of e.
func (e Expr) Abs() Expr { return Max(e, e.Scale(-1)) }

func extremum(op Op, a, b Expr) Expr {
	switch {
	case LessEqual(a, b):
	case LessEqual(b, a):
		a, b = b, a
	default:
		if a.identity().hash > b.identity().hash {
			a, b = b, a
		}
		return fromAtom(atom{op: op, a: a, b: b})
	}
	if op == OpMin {
		return a
	}
	return b
}

// Linear returns the row-major offset of index in shape.
func Linear(index, shape []Expr) Expr {
	var offset Expr
	for axis, i := range index {
		offset = offset.Mul(shape[axis]).Add(i)
	}
	return offset
}

// Unravel returns the index at a row-major offset within shape.
func Unravel(offset Expr, shape []Expr) []Expr {
	index := make([]Expr, len(shape))
	stride := One
	for axis, size := range slices.Backward(shape) {
		index[axis] = offset.Div(stride).Mod(size)
		stride = stride.Mul(size)
	}
	return index
}

// plus and minus leave quotients and remainders as they are; the rules for those are built on them.
func (e Expr) plus(x Expr) Expr {
	switch {
	case e.IsZero():
		return x
	case x.IsZero():
		return e
	}
	return fromTerms(slices.Concat(e.terms(), x.terms()))
}

func (e Expr) minus(x Expr) Expr { return e.plus(x.Scale(-1)) }

// contains reports whether every term of part is a term of e.
func (e Expr) contains(part Expr) bool {
	for _, t := range part.terms() {
		if !slices.ContainsFunc(e.terms(), func(s term) bool { return s.coef == t.coef && slices.Equal(s.atoms, t.atoms) }) {
			return false
		}
	}
	return true
}
