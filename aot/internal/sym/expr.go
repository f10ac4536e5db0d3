// Package sym has the integer expressions that describe shapes, indices, grids and sizes. It is
// shared by aotpack's own packages and is not a supported API.
//
// An expression is a polynomial over atoms (variables, quotients, remainders, minima and maxima)
// in a normal form, and is interned: == on two Exprs is a proof that they are equal. Division
// rounds down. Ranges prove; typical values only rank.
package sym

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"slices"
	"sync"
	"sync/atomic"
)

// An Expr is an immutable integer expression. The zero value is 0.
type Expr struct{ p *poly }

type poly struct {
	identity
	terms []term // sorted by their atoms; no zero coefficient
}

type term struct {
	coef  int64
	atoms []*atom // sorted; empty in the constant term
}

type atom struct {
	identity
	op    Op
	name  string // of a variable
	sizes Range  // of a dimension
	a, b  Expr   // operands; a is an index's extent
}

// identity is what interning computes once for a polynomial or an atom.
type identity struct {
	id      uint64 // unique, but depends on the order of creation
	hash    uint64 // depends on the structure alone, so sorting by it is reproducible
	bounds  interval
	indexed bool // mentions an index variable
	length  int  // terms and atoms, written out in full
}

var (
	interned sync.Map // structural key → *poly or *atom
	lastID   atomic.Uint64
)

// Range describes the sizes that a dimension can take.
type Range struct{ Min, Typical, Max int64 }

// Const returns the constant c.
func Const(c int64) Expr { return fromTerms([]term{{coef: c}}) }

// Consts returns one constant for each value.
func Consts(values ...int64) []Expr {
	exprs := make([]Expr, len(values))
	for i, v := range values {
		exprs[i] = Const(v)
	}
	return exprs
}

// One is the constant 1.
var One = Const(1)

// Dim returns a variable that stays the same for a whole run, such as a batch size.
func Dim(name string, sizes Range) Expr {
	return fromAtom(atom{op: OpDim, name: name, sizes: sizes})
}

// Index returns a variable that counts from 0 to extent-1. What is proved about an expression
// that mentions it holds only while extent is positive, which is the only time it has a value.
func Index(name string, extent Expr) Expr {
	if extent == One {
		return Expr{}
	}
	key := indexKey{name, extent}
	index, ok := indices.Load(key)
	if !ok {
		index, _ = indices.LoadOrStore(key, fromAtom(atom{op: OpIndex, name: name, a: extent}))
	}
	return index.(Expr)
}

type indexKey struct {
	name   string
	extent Expr
}

var indices sync.Map // indexKey → Expr; every node of a graph asks for its coordinates

// IsZero reports whether e is the constant 0.
func (e Expr) IsZero() bool { return e.p == nil }

// Const returns e's value if it is a constant.
func (e Expr) Const() (int64, bool) {
	switch terms := e.terms(); {
	case len(terms) == 0:
		return 0, true
	case len(terms) == 1 && len(terms[0].atoms) == 0:
		return terms[0].coef, true
	}
	return 0, false
}

// Name returns the name of the variable e.
func (e Expr) Name() string { return e.atom().name }

// Extent returns the extent of the index variable e. An index of extent 1 is the constant 0.
func (e Expr) Extent() Expr {
	if e.IsZero() {
		return One
	}
	return e.atom().a
}

// Range returns the range of the dimension variable e.
func (e Expr) Range() Range { return e.atom().sizes }

// ID returns a number that is unique to e in this process. It suits keys, never an order.
func (e Expr) ID() uint64 { return e.identity().id }

func (e Expr) identity() identity {
	if e.p == nil {
		return identity{}
	}
	return e.p.identity
}

func (e Expr) terms() []term {
	if e.p == nil {
		return nil
	}
	return e.p.terms
}

// atom returns the atom that e consists of, or nil.
func (e Expr) atom() *atom {
	if t := e.terms(); len(t) == 1 && t[0].coef == 1 && len(t[0].atoms) == 1 {
		return t[0].atoms[0]
	}
	return nil
}

func (a *atom) expr() Expr { return term{1, []*atom{a}}.expr() }

func (t term) expr() Expr { return fromTerms([]term{t}) }

// without returns t divided by its i-th atom.
func (t term) without(i int) term {
	return term{t.coef, slices.Delete(slices.Clone(t.atoms), i, i+1)}
}

// A fingerprint builds an interning key and a structural hash side by side.
type fingerprint struct{ key, structure []byte }

func (f *fingerprint) number(n int64) {
	f.key = binary.AppendVarint(f.key, n)
	f.structure = binary.AppendVarint(f.structure, n)
}

func (f *fingerprint) child(c identity) {
	f.key = binary.AppendUvarint(f.key, c.id)
	f.structure = binary.AppendUvarint(f.structure, c.hash)
}

func (f *fingerprint) identity(bounds interval, indexed bool, length int) identity {
	checkLength(length, indexed)
	h := fnv.New64a()
	h.Write(f.structure)
	return identity{lastID.Add(1), h.Sum64(), bounds, indexed, length}
}

func intern[T any](f *fingerprint, create func() *T) *T {
	found, ok := interned.Load(string(f.key))
	if !ok {
		found, _ = interned.LoadOrStore(string(f.key), create())
	}
	return found.(*T)
}

func fromAtom(a atom) Expr {
	var f fingerprint
	// The hash orders the terms in kernels, so hashing anything else would change the binaries
	// that tuning files have timed.
	var isDim int64
	if a.op == OpDim {
		isDim = 1
	}
	for _, n := range []int64{int64(a.op), a.sizes.Min, a.sizes.Typical, a.sizes.Max, isDim} {
		f.number(n)
	}
	f.child(a.a.identity())
	f.child(a.b.identity())
	f.key, f.structure = append(f.key, a.name...), append(f.structure, a.name...)
	return intern(&f, func() *atom {
		length := 1
		if !a.isVar() {
			length += a.a.identity().length + a.b.identity().length
		}
		a.identity = f.identity(a.interval(), a.op == OpIndex || a.a.identity().indexed || a.b.identity().indexed, length)
		return &a
	}).expr()
}

// fromTerms sums terms, which it may reorder and overwrite.
func fromTerms(terms []term) Expr {
	slices.SortFunc(terms, compareTerms)
	merged := terms[:0]
	for _, t := range terms {
		if n := len(merged); n > 0 && slices.Equal(merged[n-1].atoms, t.atoms) {
			merged[n-1].coef += t.coef
		} else {
			merged = append(merged, t)
		}
	}
	merged = slices.DeleteFunc(merged, func(t term) bool { return t.coef == 0 })
	if len(merged) == 0 {
		return Expr{}
	}

	var f fingerprint
	f.number(int64(OpAdd))
	for _, t := range merged {
		f.number(t.coef)
		f.number(int64(len(t.atoms)))
		for _, a := range t.atoms {
			f.child(a.identity)
		}
	}
	return Expr{intern(&f, func() *poly {
		var bounds interval
		indexed, length := false, len(merged)
		for _, t := range merged {
			bounds = bounds.add(t.interval())
			indexed = indexed || t.indexed()
			for _, a := range t.atoms {
				length += a.length
			}
		}
		return &poly{f.identity(bounds, indexed, length), slices.Clone(merged)}
	})}
}

func (t term) indexed() bool {
	return slices.ContainsFunc(t.atoms, func(a *atom) bool { return a.indexed })
}

// compareTerms puts products first and the constant last, which is how people write them.
func compareTerms(x, y term) int {
	return cmp.Or(len(y.atoms)-len(x.atoms), slices.CompareFunc(x.atoms, y.atoms, compareAtoms))
}

func compareAtoms(x, y *atom) int {
	if x == y {
		return 0
	}
	return cmp.Or(cmp.Compare(y.op, x.op), cmp.Compare(x.name, y.name), cmp.Compare(x.hash, y.hash), cmp.Compare(x.id, y.id))
}
