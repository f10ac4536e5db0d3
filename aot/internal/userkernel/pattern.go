package userkernel

import (
	"go/ast"
	"go/types"
	"regexp"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A pattern declares a tensor: "x: float32[rows, 2 * cols]". All but the name may be left out.
type pattern struct {
	name     string
	dtype    string // a type, or "like(OTHER)"
	shape    []ast.Expr
	hasShape bool
}

var patternSyntax = regexp.MustCompile(`^\s*(\w+)\s*(?::\s*(\w+(?:\(\s*\w+\s*\))?)?\s*(\[.*\])?)?\s*$`)

func parsePattern(text string) pattern {
	parts := patternSyntax.FindStringSubmatch(text)
	if parts == nil {
		graph.Failf("%q is not of the form NAME: TYPE[SIZE, ...]", text)
	}
	return pattern{name: parts[1], dtype: parts[2], shape: pyexpr.ParseList(parts[3]), hasShape: parts[3] != ""}
}

// like returns the tensor that the pattern takes after, if any.
func (p pattern) like(s scope) *operand {
	other, ok := strings.CutPrefix(p.dtype, "like(")
	if !ok {
		return nil
	}
	other = strings.Trim(other, " )")
	return pyexpr.As[*operand](s.lookUp(other), other, "a tensor")
}

func (p pattern) elementType(s scope) tensor.DType {
	if other := p.like(s); other != nil {
		return other.dtype
	}
	dtype, ok := dtypeNamed(p.dtype)
	if !ok {
		graph.Failf("%s needs a type such as float32, int64 or like(x), not %q", p.name, p.dtype)
	}
	return dtype
}

// match checks an input against the pattern, and defines the sizes that it is the first to name.
func (p pattern) match(b *graph.Builder, s scope, input *graph.Node) {
	if p.dtype != "" && p.elementType(s) != input.DType {
		graph.Failf("%s is declared as %v, but the model gives it %v", p.name, p.elementType(s), input.DType)
	}
	if !p.hasShape && p.like(s) == nil {
		return
	}
	for axis, size := range p.shape {
		if name, ok := size.(*ast.Ident); ok && s[name.Name] == nil && axis < input.Rank() {
			s.define(name.Name, input.Shape[axis])
		}
	}
	if p.hasShape && len(p.shape) != input.Rank() || len(p.sizes(s)) != input.Rank() {
		graph.Failf("%s is declared with another rank than its shape %v has", p.name, input.Shape)
	}
	for axis, size := range p.sizes(s) {
		b.RequireEqual(input.Shape[axis], size, "axis %d of %s is %v, but must be %v", axis, p.name, input.Shape[axis], size)
	}
}

func (p pattern) sizes(s scope) graph.Shape {
	if other := p.like(s); other != nil && !p.hasShape {
		return other.shape
	}
	if !p.hasShape {
		graph.Failf("%s needs a type and a shape, as in %[1]s: float32[n] or %[1]s: like(x)", p.name)
	}
	shape := make(graph.Shape, len(p.shape))
	for axis, size := range p.shape {
		shape[axis] = pyexpr.As[sym.Expr](s.eval(size), types.ExprString(size), "an integer")
	}
	return shape
}
