package userkernel

import (
	"go/ast"
	"go/types"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func call(name string, args []any, e ast.Expr) any {
	dtype, isCast := dtypeNamed(name)
	arity, ok := arities[name]
	if isCast {
		arity = 1
	} else if !ok {
		graph.Failf("%s is not a type or one of the functions %s", name, strings.Join(slices.Sorted(maps.Keys(arities)), ", "))
	}
	if len(args) != arity {
		graph.Failf("%s has %d arguments, but takes %d", types.ExprString(e), len(args), arity)
	}
	what := "an argument of " + types.ExprString(e)
	integer := func(i int) sym.Expr { return pyexpr.As[sym.Expr](args[i], what, "an integer") }
	switch name {
	case "cdiv":
		pyexpr.CheckDivisor(integer(1), e)
		return integer(0).Add(integer(1)).Offset(-1).Div(integer(1))
	case "min":
		return sym.Min(integer(0), integer(1))
	case "max":
		return sym.Max(integer(0), integer(1))
	case "next_power_of_2":
		_, highest := integer(0).Bounds()
		return sym.Const(1 << int(math.Ceil(math.Log2(float64(max(highest, 1))))))
	case "sqrt":
		return math.Sqrt(pyexpr.Float(args[0], e))
	case "numel":
		return sym.Product(pyexpr.As[*operand](args[0], what, "a tensor").shape...)
	case "size", "stride":
		t, axis := pyexpr.As[*operand](args[0], what, "a tensor"), int(pyexpr.Known(integer(1), what))
		if axis < -len(t.shape) || axis >= len(t.shape) {
			graph.Failf("%s: %s has rank %d", types.ExprString(e), t.name, len(t.shape))
		}
		axis = (axis + len(t.shape)) % len(t.shape)
		if name == "size" {
			return t.shape[axis]
		}
		return strides(t.shape)[axis]
	}
	if dtype.IsFloat() {
		return typed{dtype, pyexpr.Float(args[0], e)}
	}
	if flag, ok := args[0].(bool); ok {
		return typed{dtype, boolValue(flag)}
	}
	return typed{dtype, integer(0)}
}

func boolValue(flag bool) sym.Expr {
	if flag {
		return sym.One
	}
	return sym.Const(0)
}

func dtypeNamed(name string) (tensor.DType, bool) {
	for d := range tensor.DType(math.MaxUint8) {
		if d.Valid() && d.String() == name {
			return d, true
		}
	}
	return 0, false
}

// strides returns those of a dense, row-major tensor, in elements.
func strides(shape graph.Shape) []sym.Expr {
	list := make([]sym.Expr, len(shape))
	for axis := range shape {
		list[axis] = sym.Product(shape[axis+1:]...)
	}
	return list
}

var arities = map[string]int{"cdiv": 2, "min": 2, "max": 2, "next_power_of_2": 1, "sqrt": 1, "numel": 1, "size": 2, "stride": 2}
