package wrapper

import (
	"fmt"
	"maps"
	"math"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
)

// runtimeNames are the lower-case names that generated functions use for other things.
const runtimeNames = "run dims known shapes grid kernel architecture is_one_of i8 i16 i32 min max floor_div floor_mod ceil_div"

// A function prints the body of a C++ function of an entry's dimensions. Each variable is declared
// just before the first statement that uses it.
type function struct {
	code
	m          *plan.Entry
	names      *namer
	dimNames   []string
	usedDims   []bool
	passesDims bool              // to another function
	uses       map[uint32]int    // by expression: how many roots and other expressions refer to it
	printed    map[uint32]phrase // by expression
}

// A phrase is the text of an expression.
type phrase struct {
	text       string
	precedence int
}

const (
	sumPrecedence = iota
	productPrecedence
	atomPrecedence
)

// An expression gets a variable if it is repeated and not short, or too long to read in place.
// That also keeps the text in proportion to the table, however the expressions share operands.
const (
	longestRepeated = 24
	longestInline   = 56
)

// newFunction starts a function that will print the given expressions.
func newFunction(m *plan.Entry, roots []uint32) *function {
	f := &function{
		code: code{depth: 1}, m: m, names: newNamer(runtimeNames), usedDims: make([]bool, len(m.AllDims())),
		uses: map[uint32]int{}, printed: map[uint32]phrase{},
	}
	for _, d := range m.AllDims() {
		f.dimNames = append(f.dimNames, f.names.name(d.Name, "dim"))
	}
	for _, root := range roots {
		f.count(root)
	}
	return f
}

func (f *function) count(expr uint32) {
	f.uses[expr]++
	if e := f.m.Exprs[expr]; e.Op >= plan.Expr_ADD && f.uses[expr] == 1 {
		f.count(e.A)
		f.count(e.B)
	}
}

// writeTo defines the function. Its last parameter, the dimensions, follows head.
func (f *function) writeTo(out *code, head string) {
	preamble := code{depth: 1}
	for i, used := range f.usedDims {
		if used {
			preamble.line("const int64_t %s = dims[%d];", f.dimNames[i], i)
		}
	}
	dims, body := "dims", f.String()
	if preamble.Len() == 0 {
		body = strings.TrimPrefix(body, "\n")
		if !f.passesDims {
			dims = "/*dims*/"
		}
	}
	out.blank()
	out.line("%sconst int64_t* %s) {\n%s%s}", head, dims, preamble.String(), body)
}

// enterScope returns the function that forgets the variables declared since.
func (f *function) enterScope() (leave func()) {
	names, printed := f.names, f.printed
	f.names, f.printed = names.clone(), maps.Clone(printed)
	return func() { f.names, f.printed = names, printed }
}

// expr returns an expression's text. Any variable that it needs is named after role.
func (f *function) expr(expr uint32, role string) string { return f.phrase(expr, role).text }

func (f *function) exprs(exprs []uint32, role string) []string {
	return each(exprs, func(e uint32) string { return f.expr(e, role) })
}

func (f *function) phrase(expr uint32, role string) phrase {
	p, ok := f.printed[expr]
	if ok {
		return p
	}
	p = f.compose(f.m.Exprs[expr], role)
	if f.m.Exprs[expr].Op >= plan.Expr_ADD && (len(p.text) > longestInline || f.uses[expr] > 1 && len(p.text) > longestRepeated) {
		p = phrase{f.declare("int64_t", f.names.name(role, "size"), p.text), atomPrecedence}
	}
	f.printed[expr] = p
	return p
}

func (f *function) declare(cType, name, value string) string {
	f.list(fmt.Sprintf("const %s %s = ", cType, name), []string{value}, ";", "    ")
	return name
}

func (f *function) compose(e *plan.Expr, role string) phrase {
	switch e.Op {
	case plan.Expr_CONST:
		return phrase{integer(e.Value), atomPrecedence}
	case plan.Expr_DIM:
		f.usedDims[e.Value] = true
		return phrase{f.dimNames[e.Value], atomPrecedence}
	case plan.Expr_SM_COUNT:
		return phrase{"run.sm_count()", atomPrecedence}
	}
	if dividend, ok := f.roundedUp(e); ok {
		return phrase{fmt.Sprintf("ceil_div(%s, %s)", f.expr(dividend, role), f.expr(e.B, role)), atomPrecedence}
	}
	a, b := f.phrase(e.A, role), f.phrase(e.B, role)
	_, aConstant := f.constant(e.A)
	bValue, bConstant := f.constant(e.B)
	if aConstant && bConstant {
		a.text = "int64_t{" + a.text + "}" // two literals would be combined as ints
	}
	switch {
	case e.Op == plan.Expr_ADD && bValue < 0 && bValue != math.MinInt64:
		return infix(a, "-", phrase{integer(-bValue), atomPrecedence}, sumPrecedence)
	case e.Op == plan.Expr_ADD:
		return infix(a, "+", b, sumPrecedence)
	case e.Op == plan.Expr_SUB:
		return infix(a, "-", b, sumPrecedence)
	case e.Op == plan.Expr_MUL:
		return infix(a, "*", b, productPrecedence)
	}
	name := map[plan.Expr_Op]string{plan.Expr_DIV: "floor_div", plan.Expr_MOD: "floor_mod", plan.Expr_MIN: "min", plan.Expr_MAX: "max"}[e.Op]
	return phrase{fmt.Sprintf("%s(%s, %s)", name, a.text, b.text), atomPrecedence}
}

// infix keeps the order of operations, since only in that order is overflow ruled out.
func infix(a phrase, operator string, b phrase, precedence int) phrase {
	if a.precedence < precedence {
		a.text = "(" + a.text + ")"
	}
	if b.precedence <= precedence {
		b.text = "(" + b.text + ")"
	}
	return phrase{a.text + " " + operator + " " + b.text, precedence}
}

// roundedUp recognises (dividend + (n - 1)) / n.
func (f *function) roundedUp(e *plan.Expr) (dividend uint32, ok bool) {
	n, _ := f.constant(e.B)
	if sum := f.m.Exprs[e.A]; e.Op == plan.Expr_DIV && sum.Op == plan.Expr_ADD && n > 1 {
		if addend, _ := f.constant(sum.B); addend == n-1 {
			return sum.A, true
		}
		if addend, _ := f.constant(sum.A); addend == n-1 {
			return sum.B, true
		}
	}
	return 0, false
}

// constant returns an expression's value if it is a constant, and otherwise 0.
func (f *function) constant(expr uint32) (int64, bool) {
	if e := f.m.Exprs[expr]; e.Op == plan.Expr_CONST {
		return e.Value, true
	}
	return 0, false
}

// is reports whether an expression is the constant value.
func (f *function) is(expr uint32, value int64) bool {
	got, ok := f.constant(expr)
	return ok && got == value
}

func integer(value int64) string {
	if value == math.MinInt64 {
		return "INT64_MIN" // its magnitude is not an int64_t
	}
	return decimal(value)
}
