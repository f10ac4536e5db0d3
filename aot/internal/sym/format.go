package sym

import "strconv"

// String writes e with its variables' names; / and % round down.
func (e Expr) String() string { return e.Format(func(Expr) string { return "" }) }

// Format writes e in C's syntax. Where spell returns text for a subexpression, that text is used
// instead, and must not need parentheses.
func (e Expr) Format(spell func(Expr) string) string {
	text, _ := e.format(spell)
	return text
}

const (
	additive = iota
	multiplicative
	primary
)

var operators = map[Op]string{OpAdd: " + ", OpSub: " - ", OpMul: " * ", OpDiv: " / ", OpMod: " % ", OpMin: "min", OpMax: "max"}

func (e Expr) format(spell func(Expr) string) (text string, precedence int) {
	if text := spell(e); text != "" {
		return text, primary
	}
	operand := func(x Expr, least int) string {
		text, precedence := x.format(spell)
		if precedence < least {
			return "(" + text + ")"
		}
		return text
	}
	switch op, a, b := e.Decompose(); op {
	case OpConst:
		return strconv.FormatInt(e.constantTerm(), 10), primary
	case OpDim, OpIndex:
		return e.Name(), primary
	case OpMin, OpMax:
		return operators[op] + "(" + operand(a, additive) + ", " + operand(b, additive) + ")", primary
	case OpAdd, OpSub:
		return operand(a, additive) + operators[op] + operand(b, multiplicative), additive
	default:
		return operand(a, multiplicative) + operators[op] + operand(b, primary), multiplicative
	}
}
