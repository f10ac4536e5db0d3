package pt2

// The tracer notes, as Python, what it assumed of the inputs' sizes beyond their ranges. The graph
// may be wrong for other sizes, so each such guard becomes an assertion.

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/tensor"
)

var (
	// inputSize matches such text as L['pair'][0].size()[1].
	inputSize = regexp.MustCompile(`L((?:\[[^\]]*\]|\.\w+)+)\.size\(\)\[(\d+)\]`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	// power matches an exponent, which becomes an index, since nothing else binds as tightly in Go.
	power = regexp.MustCompile(`\s*\*\*\s*([\w.]+|\([^()]*\))`)
	// asGo leaves each operator its precedence.
	asGo = strings.NewReplacer("//", "&^", " and ", " && ", " or ", " || ", "not (", "!(")
)

var guardOperators = map[token.Token]string{
	token.ADD: "add", token.SUB: "sub", token.MUL: "mul", token.QUO: "truediv", token.AND_NOT: "floordiv", token.REM: "mod",
	token.EQL: "eq", token.NEQ: "ne", token.LSS: "lt", token.LEQ: "le", token.GTR: "gt", token.GEQ: "ge", token.LAND: "and_", token.LOR: "or_",
}

// builtins has the functions that a guard calls by other names than a node does.
var builtins = map[string]string{"min": "sym_min", "max": "sym_max", "int": "sym_int", "float": "sym_float"}

func (t *translator) guard(top *scope, exported *exportedProgram) {
	sources := sourcesOf(top, exported)
	for _, code := range exported.Guards {
		// The others are about constants, which are baked in, and strides, which change no value.
		if !strings.Contains(code, ".size()") || strings.Contains(code, ".stride()") || strings.Contains(code, ".storage_offset()") {
			continue
		}
		if err := graph.Catch(func() { t.assertGuard(code, sources) }); err != nil {
			graph.Failf("the guard %.300q is not supported: %v; export with fixed sizes, or with ranges that make it needless", code, err)
		}
	}
}

// sourcesOf returns the caller's tensors by the names that a guard's paths may come to.
func sourcesOf(top *scope, exported *exportedProgram) map[string]*value {
	var names []string
	if calls := exported.Module.Calls; len(calls) > 0 {
		names = calls[0].Signature.Names
	}
	var passed []*value // nil for a constant
	for i, input := range top.Inputs {
		if kind, _ := only(exported.Module.Signature.Inputs[i]); kind == "user_input" || kind == "constant_input" {
			named, _ := input.value.(reference)
			passed = append(passed, top.values[named.name])
		}
	}
	sources := map[string]*value{}
	for i, v := range passed {
		if sources["flat_args_"+strconv.Itoa(i)] = v; len(names) == len(passed) {
			sources[plainName(names[i])] = v
		}
	}
	for _, v := range passed {
		if v != nil {
			sources[plainName(v.name)] = v
		}
	}
	return sources
}

// plainName joins the words of a path as PyTorch does to name an input.
func plainName(path string) string {
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(path), "_"), "_")
}

func (t *translator) assertGuard(code string, sources map[string]*value) {
	if len(code) > maxFormula {
		graph.Failf("it is longer than the limit of %d bytes", maxFormula)
	}
	sizes := map[string]any{}
	var shown []string // pairs for a strings.Replacer
	text := inputSize.ReplaceAllStringFunc(code, func(size string) string {
		parts := inputSize.FindStringSubmatch(size)
		v := sources[plainName(parts[1])]
		if _, keyword, isNested := strings.Cut(parts[1], "]"); v == nil && isNested {
			v = sources[plainName(keyword)] // one of **kwargs
		}
		axis, err := strconv.ParseInt(parts[2], 10, 64)
		if v == nil || err != nil {
			graph.Failf("%s is no size of an input", size)
		}
		name := "size" + strconv.Itoa(len(sizes))
		sizes[name], shown = t.number("sym_size", tensor.Int64, arguments{"self": v, "dim": axis}), append(shown, size, v.name+".shape["+parts[2]+"]")
		return name
	})
	e, err := parser.ParseExpr(asGo.Replace(power.ReplaceAllString(text, "[$1]")))
	if err != nil {
		graph.Failf("it is more than arithmetic")
	}
	message := "the program was exported for " + strings.NewReplacer(shown...).Replace(code)
	t.emit(operation{operator: "_assert_scalar", arguments: arguments{"self": t.evaluate(e, sizes), "assert_msg": message}})
}

// evaluate returns a number or a *value.
func (t *translator) evaluate(e ast.Expr, sizes map[string]any) any {
	apply := func(function string, operands ...ast.Expr) any {
		return t.python(function, lists.Each(operands, func(operand ast.Expr) any { return t.evaluate(operand, sizes) }))
	}
	switch e := e.(type) {
	case *ast.ParenExpr:
		return t.evaluate(e.X, sizes)
	case *ast.Ident:
		if size, ok := sizes[e.Name]; ok {
			return size
		} else if e.Name == "True" || e.Name == "False" {
			return e.Name == "True"
		}
	case *ast.BasicLit:
		if n, err := strconv.ParseInt(e.Value, 10, 64); err == nil {
			return n
		} else if x, err := strconv.ParseFloat(e.Value, 64); err == nil {
			return x
		}
	case *ast.UnaryExpr:
		if function, ok := map[token.Token]string{token.SUB: "neg", token.NOT: "sym_not"}[e.Op]; ok {
			return apply(function, e.X)
		}
	case *ast.BinaryExpr:
		if function, ok := guardOperators[e.Op]; ok {
			return apply(function, e.X, e.Y)
		}
	case *ast.IndexExpr:
		return apply("pow", e.X, e.Index)
	case *ast.CallExpr:
		name := strings.TrimPrefix(strings.TrimPrefix(types.ExprString(e.Fun), "math."), "torch.")
		if function := cmp.Or(builtins[name], name); pythonFunctions[function].operator != "" {
			return apply(function, e.Args...)
		}
	}
	graph.Failf("%s has no meaning here", types.ExprString(e))
	return nil
}
