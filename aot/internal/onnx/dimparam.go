package onnx

import (
	"go/ast"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// parseDim reads a dim_param such as "(seq - 3)//2 + 1" as a formula over placeholders. A lone
// slash is no division of integers, so it makes the text a mere name.
func parseDim(text string) (size sym.Expr, ok bool) {
	const maxText = 128
	if len(text) > maxText || strings.Count(text, "/") != 2*strings.Count(text, "//") {
		return size, false
	}
	env := pyexpr.Env{LookUp: func(name string) any { return placeholder(name) }, Call: dimFunction}
	_ = graph.Catch(func() { size, ok = env.Eval(pyexpr.Parse(text)).(sym.Expr) })
	return size, ok && len(size.String()) <= ops.MaxFormula
}

// dimFunction applies one of SymPy's functions, as PyTorch writes them.
func dimFunction(name string, args []any, _ ast.Expr) any {
	op, known := map[string]sym.Op{"min": sym.OpMin, "max": sym.OpMax, "mod": sym.OpMod}[strings.ToLower(name)]
	if !known || len(args) != 2 {
		graph.Failf("%s is not a function of two sizes", name)
	}
	return sym.Apply(op, pyexpr.As[sym.Expr](args[0], name, "given integers"), pyexpr.As[sym.Expr](args[1], name, "given integers"))
}
