package userkernel

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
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
		return s.eval(pyexpr.Parse(text))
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
			list[i] = pyexpr.As[sym.Expr](literal(item), item, "an integer")
		}
		return list
	}
	graph.Failf("%v is not a number, a bool, text or a list of integers", source)
	return nil
}

func (s scope) integer(source any) sym.Expr {
	return pyexpr.As[sym.Expr](s.value(source), source, "an integer")
}

// integers evaluates a list, which may also be written as one text: "[rows, 64]" or "rows, 64".
func (s scope) integers(source any) []sym.Expr {
	var list []sym.Expr
	if text, ok := source.(string); ok {
		for _, item := range pyexpr.ParseList(text) {
			list = append(list, pyexpr.As[sym.Expr](s.eval(item), types.ExprString(item), "an integer"))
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

func (s scope) eval(e ast.Expr) any { return pyexpr.Env{LookUp: s.lookUp, Call: call}.Eval(e) }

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
