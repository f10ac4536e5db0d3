// Package pyexpr evaluates the expressions, in Python's syntax, that label an exported model's axes
// and declare a user's kernel. Integers are symbolic. Like the graph's builder, it fails with
// graph.Failf.
package pyexpr

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// An Env gives names their meaning. A value is a sym.Expr, []sym.Expr, float64 or string, or
// whatever else these functions return.
type Env struct {
	LookUp func(name string) any
	Call   func(name string, args []any, e ast.Expr) any
}

// Parse borrows Go's grammar, in which Python's // would start a comment.
func Parse(text string) ast.Expr {
	e, err := parser.ParseExpr(strings.ReplaceAll(text, "//", "/"))
	if err != nil {
		graph.Failf("%q is not an expression", text)
	}
	return e
}

// ParseList reads expressions with commas between them, and perhaps brackets around.
func ParseList(text string) []ast.Expr {
	inner := strings.TrimSpace(text)
	if strings.HasPrefix(inner, "[") && strings.HasSuffix(inner, "]") {
		inner = inner[1 : len(inner)-1]
	}
	e, _ := parser.ParseExpr("list(" + strings.ReplaceAll(inner, "//", "/") + ")")
	return As[*ast.CallExpr](e, strconv.Quote(text), "a list of expressions").Args
}

// Eval returns the value of e.
func (env Env) Eval(e ast.Expr) any {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return env.Eval(e.X)
	case *ast.Ident:
		return env.LookUp(e.Name)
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
			return arithmetic(e.Op, sym.Const(0), env.Eval(e.X), e)
		}
	case *ast.BinaryExpr:
		return arithmetic(e.Op, env.Eval(e.X), env.Eval(e.Y), e)
	case *ast.IndexExpr:
		list := As[[]sym.Expr](env.Eval(e.X), types.ExprString(e.X), "a list")
		what := "the index in " + types.ExprString(e)
		i := Known(As[sym.Expr](env.Eval(e.Index), what, "an integer"), what)
		if i < 0 || i >= int64(len(list)) {
			graph.Failf("%s is outside the list %v", what, list)
		}
		return list[i]
	case *ast.CallExpr:
		args := make([]any, len(e.Args))
		for i, arg := range e.Args {
			args[i] = env.Eval(arg)
		}
		return env.Call(types.ExprString(e.Fun), args, e)
	}
	graph.Failf("%s is not allowed in an expression", types.ExprString(e))
	return nil
}

func arithmetic(op token.Token, x, y any, e ast.Expr) any {
	a, aInteger := x.(sym.Expr)
	b, bInteger := y.(sym.Expr)
	if aInteger && bInteger {
		apply, ok := map[token.Token]sym.Op{token.ADD: sym.OpAdd, token.SUB: sym.OpSub, token.MUL: sym.OpMul, token.QUO: sym.OpDiv, token.REM: sym.OpMod}[op]
		if ok {
			if apply == sym.OpDiv || apply == sym.OpMod {
				CheckDivisor(b, e)
			}
			return sym.Apply(apply, a, b)
		}
	}
	switch op {
	case token.ADD:
		return Float(x, e) + Float(y, e)
	case token.SUB:
		return Float(x, e) - Float(y, e)
	case token.MUL:
		return Float(x, e) * Float(y, e)
	case token.QUO:
		return Float(x, e) / Float(y, e)
	}
	graph.Failf("%v is not allowed in %s", op, types.ExprString(e))
	return nil
}

// CheckDivisor refuses a divisor in e that is never positive.
func CheckDivisor(divisor sym.Expr, e ast.Expr) {
	if _, highest := divisor.Bounds(); highest <= 0 {
		graph.Failf("the divisor in %s must be positive", types.ExprString(e))
	}
}

// Float converts a number. A plan computes only integers, so it must be known now.
func Float(value any, e ast.Expr) float64 {
	if n, ok := value.(sym.Expr); ok {
		return float64(Known(n, "the floating-point value "+types.ExprString(e)))
	}
	return As[float64](value, "an operand of "+types.ExprString(e), "a number")
}

// As returns a value, written as source, that must be of the kind that T is.
func As[T any](value, source any, kind string) T {
	v, ok := value.(T)
	if !ok {
		graph.Failf("%v is not %s", source, kind)
	}
	return v
}

// Known returns the value of an integer that must not depend on the run.
func Known(e sym.Expr, what string) int64 {
	n, ok := e.Const()
	if !ok {
		graph.Failf("%s must be known at build time, but it is %v", what, e)
	}
	return n
}
