package userkernel

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A scope evaluates a declaration's expressions. Like the graph's builder, it fails with
// graph.Failf. A value is a sym.Expr, []sym.Expr, float64, bool, string, typed, *operand or nil.
type scope map[string]any

// typed is a number that has been given a type, as by int32(n).
type typed struct {
	dtype tensor.DType
	value any // sym.Expr or float64
}

// value evaluates a TOML value, in which text is an expression.
func (s scope) value(source any) any {
	if text, ok := source.(string); ok {
		return s.eval(parse(text))
	}
	return literal(source)
}

func literal(source any) any {
	switch v := source.(type) {
	case int64:
		return sym.Const(v)
	case float64, bool, string:
		return v
	case []int64:
		return sym.Consts(v...)
	case []any:
		list := make([]sym.Expr, len(v))
		for i, item := range v {
			list[i] = as[sym.Expr](literal(item), item, "an integer")
		}
		return list
	}
	graph.Failf("%v is not a number, a bool, text or a list of integers", source)
	return nil
}

func (s scope) integer(source any) sym.Expr {
	return as[sym.Expr](s.value(source), source, "an integer")
}

// integers evaluates a list, which may also be written as one text: "[rows, 64]" or "rows, 64".
func (s scope) integers(source any) []sym.Expr {
	var list []sym.Expr
	if text, ok := source.(string); ok {
		for _, item := range parseList(text) {
			list = append(list, as[sym.Expr](s.eval(item), types.ExprString(item), "an integer"))
		}
		return list
	}
	for _, item := range asList(source) {
		list = append(list, s.integer(item))
	}
	return list
}

func (s scope) with(more map[string]any) scope {
	s = maps.Clone(s)
	maps.Copy(s, more)
	return s
}

func (s scope) define(name string, value any) {
	if !token.IsIdentifier(name) {
		graph.Failf("%q cannot be a name in expressions", name)
	}
	if _, taken := s[name]; taken {
		graph.Failf("the name %s is given twice", name)
	}
	s[name] = value
}

func as[T any](value, source any, kind string) T {
	v, ok := value.(T)
	if !ok {
		graph.Failf("%v is not %s", source, kind)
	}
	return v
}

// known returns the value of an integer that must not depend on the run.
func known(e sym.Expr, what string) int64 {
	n, ok := e.Const()
	if !ok {
		graph.Failf("%s must be known at build time, but it is %v", what, e)
	}
	return n
}

// parse borrows Go's grammar, in which Python's // would start a comment.
func parse(text string) ast.Expr {
	e, err := parser.ParseExpr(strings.ReplaceAll(text, "//", "/"))
	if err != nil {
		graph.Failf("%q is not an expression", text)
	}
	return e
}

func parseList(text string) []ast.Expr {
	inner := strings.TrimSpace(text)
	if strings.HasPrefix(inner, "[") && strings.HasSuffix(inner, "]") {
		inner = inner[1 : len(inner)-1]
	}
	e, _ := parser.ParseExpr("list(" + strings.ReplaceAll(inner, "//", "/") + ")")
	return as[*ast.CallExpr](e, strconv.Quote(text), "a list of expressions").Args
}

func (s scope) eval(e ast.Expr) any {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return s.eval(e.X)
	case *ast.Ident:
		return s.lookUp(e.Name)
	case *ast.BasicLit:
		if n, err := strconv.ParseInt(e.Value, 0, 64); err == nil {
			return sym.Const(n)
		}
		if x, err := strconv.ParseFloat(e.Value, 64); err == nil {
			return x
		}
		if text, err := strconv.Unquote(e.Value); err == nil {
			return text
		}
	case *ast.UnaryExpr:
		if e.Op == token.SUB {
			return arithmetic(e.Op, sym.Const(0), s.eval(e.X), e)
		}
	case *ast.BinaryExpr:
		return arithmetic(e.Op, s.eval(e.X), s.eval(e.Y), e)
	case *ast.IndexExpr:
		list := as[[]sym.Expr](s.eval(e.X), types.ExprString(e.X), "a list")
		what := "the index in " + types.ExprString(e)
		i := known(as[sym.Expr](s.eval(e.Index), what, "an integer"), what)
		if i < 0 || i >= int64(len(list)) {
			graph.Failf("%s is outside the list %v", what, list)
		}
		return list[i]
	case *ast.CallExpr:
		args := make([]any, len(e.Args))
		for i, arg := range e.Args {
			args[i] = s.eval(arg)
		}
		return call(types.ExprString(e.Fun), args, e)
	}
	graph.Failf("%s is not allowed in an expression", types.ExprString(e))
	return nil
}

var keywords = map[string]any{"true": true, "false": false, "None": nil}

func (s scope) lookUp(name string) any {
	value, ok := s[name]
	if !ok {
		value, ok = keywords[name]
	}
	if !ok {
		graph.Failf("%s is not defined here; the names are %s", name, strings.Join(slices.Sorted(maps.Keys(s)), ", "))
	}
	return value
}

func arithmetic(op token.Token, x, y any, e ast.Expr) any {
	a, aInteger := x.(sym.Expr)
	b, bInteger := y.(sym.Expr)
	if aInteger && bInteger {
		apply, ok := map[token.Token]sym.Op{token.ADD: sym.OpAdd, token.SUB: sym.OpSub, token.MUL: sym.OpMul, token.QUO: sym.OpDiv, token.REM: sym.OpMod}[op]
		if ok {
			if apply == sym.OpDiv || apply == sym.OpMod {
				checkDivisor(b, e)
			}
			return sym.Apply(apply, a, b)
		}
	}
	switch op {
	case token.ADD:
		return toFloat(x, e) + toFloat(y, e)
	case token.SUB:
		return toFloat(x, e) - toFloat(y, e)
	case token.MUL:
		return toFloat(x, e) * toFloat(y, e)
	case token.QUO:
		return toFloat(x, e) / toFloat(y, e)
	}
	graph.Failf("%v is not allowed in %s", op, types.ExprString(e))
	return nil
}

func checkDivisor(divisor sym.Expr, e ast.Expr) {
	if _, highest := divisor.Bounds(); highest <= 0 {
		graph.Failf("the divisor in %s must be positive", types.ExprString(e))
	}
}

// toFloat converts a number. A plan computes only integers, so it must be known now.
func toFloat(value any, e ast.Expr) float64 {
	if n, ok := value.(sym.Expr); ok {
		return float64(known(n, "the floating-point value "+types.ExprString(e)))
	}
	return as[float64](value, "an operand of "+types.ExprString(e), "a number")
}
