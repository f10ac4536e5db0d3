package onnx

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// parseDim reads a dim_param such as "(seq - 3)//2 + 1" as a formula over placeholders. PyTorch
// writes these in Python's syntax, which is Go's but for the division.
func parseDim(text string) (sym.Expr, bool) {
	const maxText = 128
	if len(text) > maxText || strings.Count(text, "/") != 2*strings.Count(text, "//") {
		return sym.Expr{}, false
	}
	tree, err := parser.ParseExpr(strings.ReplaceAll(text, "//", "/ "))
	if err != nil {
		return sym.Expr{}, false
	}
	return dimFormula(tree)
}

var dimOperators = map[string]sym.Op{
	"+": sym.OpAdd, "-": sym.OpSub, "*": sym.OpMul, "/": sym.OpDiv, "%": sym.OpMod,
	"min": sym.OpMin, "max": sym.OpMax, "mod": sym.OpMod,
}

func dimFormula(tree ast.Expr) (sym.Expr, bool) {
	switch e := tree.(type) {
	case *ast.Ident:
		return placeholder(e.Name), true
	case *ast.BasicLit:
		v, err := strconv.ParseInt(e.Value, 10, 32)
		return sym.Const(v), err == nil
	case *ast.ParenExpr:
		return dimFormula(e.X)
	case *ast.UnaryExpr:
		x, ok := dimFormula(e.X)
		return x.Scale(-1), ok && e.Op == token.SUB
	case *ast.BinaryExpr:
		return dimOperation(e.Op.String(), e.X, e.Y)
	case *ast.CallExpr:
		if name, ok := e.Fun.(*ast.Ident); ok && len(e.Args) == 2 {
			return dimOperation(strings.ToLower(name.Name), e.Args[0], e.Args[1])
		}
	}
	return sym.Expr{}, false
}

func dimOperation(name string, left, right ast.Expr) (sym.Expr, bool) {
	op, known := dimOperators[name]
	x, xOK := dimFormula(left)
	y, yOK := dimFormula(right)
	if !known || !xOK || !yOK {
		return sym.Expr{}, false
	}
	result := sym.Apply(op, x, y)
	return result, len(result.String()) <= ops.MaxFormula
}
