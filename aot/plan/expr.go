package plan

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// Evaluate returns the value of every expression, given the size of each of e.Dims, and then of
// those that have been measured. Any other is typical.
// Within the dimensions' ranges, no value that a run depends on overflows.
func (e *Entry) Evaluate(dims []int64, smCount int) []int64 {
	values := make([]int64, len(e.Exprs))
	for i, x := range e.Exprs {
		switch x.Op {
		case Expr_CONST:
			values[i] = x.Value
		case Expr_DIM:
			if int(x.Value) < max(len(dims), len(e.Dims)) {
				values[i] = dims[x.Value]
			} else {
				values[i] = e.dim(x.Value).Typical
			}
		case Expr_SM_COUNT:
			values[i] = int64(smCount)
		default:
			values[i] = apply(x.Op, values[x.A], values[x.B])
		}
	}
	return values
}

// Select returns the values of a list of expressions, such as a shape or a grid.
func Select(values []int64, exprs []uint32) []int64 {
	selected := make([]int64, len(exprs))
	for i, e := range exprs {
		selected[i] = values[e]
	}
	return selected
}

func apply(op Expr_Op, a, b int64) int64 {
	switch op {
	case Expr_ADD:
		return a + b
	case Expr_SUB:
		return a - b
	case Expr_MUL:
		return a * b
	case Expr_MIN:
		return min(a, b)
	case Expr_MAX:
		return max(a, b)
	}
	if b == 0 {
		return 0
	}
	quotient, remainder := a/b, a%b
	if remainder != 0 && (remainder < 0) != (b < 0) {
		quotient, remainder = quotient-1, remainder+b
	}
	if op == Expr_DIV {
		return quotient
	}
	return remainder
}

func (e *Expr) isBinary() bool { return e.Op >= Expr_ADD }

// Format returns an expression as people write it: "past + seq". Division rounds down.
func (e *Entry) Format(expr uint32) string {
	f := formatter{entry: e}
	f.write(expr, 0, 0)
	return f.String()
}

// FormatShape returns a list of expressions in brackets: "[batch, past + seq]".
func (e *Entry) FormatShape(exprs []uint32) string {
	sizes := make([]string, len(exprs))
	for i, x := range exprs {
		sizes[i] = e.Format(x)
	}
	return "[" + strings.Join(sizes, ", ") + "]"
}

// Shared operands can make the text exponentially longer than the table, so it is cut here.
const formatLimit = 400

var infix = map[Expr_Op]struct {
	symbol     string
	precedence int
}{Expr_ADD: {" + ", 1}, Expr_SUB: {" - ", 1}, Expr_MUL: {"*", 2}, Expr_DIV: {"/", 2}, Expr_MOD: {"%", 2}}

type formatter struct {
	strings.Builder
	entry *Entry
}

// write adds parentheses if the expression binds less tightly than precedence.
func (f *formatter) write(expr uint32, precedence, depth int) {
	if f.Len() > formatLimit || depth > formatLimit {
		f.WriteString("…")
		return
	}
	switch e := f.entry.Exprs[expr]; e.Op {
	case Expr_CONST:
		f.WriteString(strconv.FormatInt(e.Value, 10))
	case Expr_DIM:
		f.WriteString(f.entry.dim(e.Value).Name)
	case Expr_SM_COUNT:
		f.WriteString("sm_count")
	case Expr_MIN, Expr_MAX:
		f.WriteString(strings.ToLower(e.Op.String()) + "(")
		f.write(e.A, 0, depth+1)
		f.WriteString(", ")
		f.write(e.B, 0, depth+1)
		f.WriteString(")")
	default:
		op := infix[e.Op]
		if op.precedence < precedence {
			f.WriteString("(")
			defer f.WriteString(")")
		}
		f.write(e.A, op.precedence, depth+1)
		f.WriteString(op.symbol)
		f.write(e.B, op.precedence+1, depth+1)
	}
}

// maxSMCount bounds SM_COUNT in proofs. The largest devices have about 200 multiprocessors.
const maxSMCount = 1 << 12

// A span holds every value that an expression takes within the dimensions' ranges.
type span struct {
	low, high   int64
	overflows   bool // it or an operand may leave int64; low and high are then meaningless
	usesSMCount bool
}

// spans checks the expression table and bounds each of its entries.
func (e *Entry) spans() ([]span, error) {
	spans := make([]span, len(e.Exprs))
	for i, x := range e.Exprs {
		switch {
		case x.Op == Expr_CONST:
			spans[i] = span{low: x.Value, high: x.Value}
		case x.Op == Expr_DIM && 0 <= x.Value && x.Value < int64(len(e.Dims)+len(e.Measured)):
			spans[i] = span{low: e.dim(x.Value).Min, high: e.dim(x.Value).Max}
		case x.Op == Expr_SM_COUNT:
			spans[i] = span{low: 1, high: maxSMCount, usesSMCount: true}
		case x.isBinary() && x.Op <= Expr_MAX && int(x.A) < i && int(x.B) < i:
			a, b := spans[x.A], spans[x.B]
			spans[i] = combine(x.Op, a, b)
			spans[i].overflows = spans[i].overflows || a.overflows || b.overflows
			spans[i].usesSMCount = a.usesSMCount || b.usesSMCount
		default:
			return nil, fmt.Errorf("expression %d has an unknown operation or operand", i)
		}
	}
	return spans, nil
}

func combine(op Expr_Op, a, b span) span {
	if op == Expr_MOD {
		return span{low: min(b.low, -1) + 1, high: max(b.high, 1) - 1}
	}
	// The other operations are monotonic in each operand, a quotient on either side of a zero
	// divisor, so their extremes lie at the corners.
	seconds := []int64{b.low, b.high}
	for near := int64(-1); op == Expr_DIV && near <= 1; near++ {
		if b.low <= near && near <= b.high {
			seconds = append(seconds, near)
		}
	}
	first := apply(op, a.low, b.low)
	s := span{low: first, high: first}
	for _, x := range []int64{a.low, a.high} {
		for _, y := range seconds {
			v := apply(op, x, y)
			s.low, s.high, s.overflows = min(s.low, v), max(s.high, v), s.overflows || overflows(op, x, y)
		}
	}
	return s
}

func overflows(op Expr_Op, a, b int64) bool {
	x, y := big.NewInt(a), big.NewInt(b)
	switch {
	case op == Expr_ADD:
		x.Add(x, y)
	case op == Expr_SUB:
		x.Sub(x, y)
	case op == Expr_MUL, op == Expr_DIV && b == -1:
		x.Mul(x, y)
	}
	return !x.IsInt64()
}
