package pt2

// This file labels the axes that vary. The file has lost the names that the user gave them, so a
// dimension is called after the first axis that has it.

import (
	"cmp"
	"fmt"
	"go/ast"
	"regexp"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
)

var (
	symbolCall = regexp.MustCompile(`Symbol\('(\w+)'[^()]*\)`)
	symbolName = regexp.MustCompile(`[a-z]+\d+`)
	loneNumber = regexp.MustCompile(`\((\d+)\)`)
)

// spelt returns a size in Python's syntax, or "" if it is more than sums, products and quotients.
func (t *translator) spelt(size symInt) (text string) {
	t.spend(len(size.Formula.Text) / 16)
	call := func(name string, operands []any, _ ast.Expr) any {
		sign, known := map[string]string{"Integer": "", "Add": " + ", "Mul": "*", "FloorDiv": "//"}[name]
		if !known {
			graph.Failf("%s has no spelling", name)
		}
		return "(" + strings.Join(lists.Each(operands, func(operand any) string { return fmt.Sprint(operand) }), sign) + ")"
	}
	if len(size.Formula.Text) <= maxFormula {
		env := pyexpr.Env{LookUp: func(name string) any { return name }, Call: call}
		_ = graph.Catch(func() {
			text = fmt.Sprint(env.Eval(pyexpr.Parse(symbolCall.ReplaceAllString(size.Formula.Text, "$1"))))
		})
	}
	return loneNumber.ReplaceAllString(strings.TrimSuffix(strings.TrimPrefix(text, "("), ")"), "$1")
}

// declareInputs labels the inputs' axes. A symbol in a formula keeps its name, as a label's syntax needs.
func (t *translator) declareInputs(passed []placeholder, exported *exportedProgram) {
	eachAxis := func(visit func(key, text string)) {
		for _, p := range passed {
			for axis, size := range p.meta.Sizes {
				if size.Formula == nil {
					continue
				} else if text := t.spelt(size); text != "" {
					visit(fmt.Sprintf("%s:%d", p.first, axis), text)
				} else {
					graph.Failf("axis %d of input %q has the size %.200s, which is not supported", axis, p.first, size.Formula.Text)
				}
			}
		}
	}
	eachAxis(func(_, text string) {
		for _, symbol := range symbolName.FindAllString(text, -1) {
			if symbol != text {
				t.Labels[symbol] = symbol
			}
		}
	})
	eachAxis(func(key, text string) {
		if symbolName.FindString(text) == text {
			t.Labels[text] = cmp.Or(t.Labels[text], key)
			t.Labels[key] = t.Labels[text]
		}
	})
	for symbol, sizes := range exported.Ranges {
		if label := t.Labels[symbol]; label != "" {
			t.Ranges[label] = exportedRange(symbol, sizes.Min, sizes.Max)
		}
	}
	for _, p := range passed {
		t.model.Input = append(t.model.Input, t.port(p.first, p.value))
	}
}

// exportedRange lets a range from 2 start at 0, as PyTorch does: it only traces as if no size were less.
func exportedRange(symbol string, least, most *int64) Range {
	r := Range{Max: ops.MaxElements}
	if least != nil && *least > 2 {
		r.Min = *least
	}
	if most != nil {
		r.Max = min(*most, r.Max)
	}
	if r.Max < max(r.Min, 1) {
		graph.Failf("the dimension %s has no size from %d to %d", symbol, max(r.Min, 1), r.Max)
	}
	return r
}

// port declares an input or an output that has v's type and shape.
func (t *translator) port(name string, v *value) *onnxpb.Value {
	declared := &onnxpb.TensorType{ElemType: new(int32(v.number)), Shape: &onnxpb.Shape{}}
	if isComplex(v) {
		graph.Failf("%q is complex, as only a tensor inside a model may be; use torch.view_as_real", name)
	} else if v.meta != nil {
		declared.ElemType = new(int32(elementTypes[v.meta.DType]))
		declared.Shape.Dim = lists.Each(v.meta.Sizes, func(size symInt) *onnxpb.Dimension {
			if size.Formula == nil {
				return &onnxpb.Dimension{DimValue: &size.Int}
			}
			label := symbolName.ReplaceAllStringFunc(t.spelt(size), func(symbol string) string { return cmp.Or(t.Labels[symbol], symbol) })
			return &onnxpb.Dimension{DimParam: &label}
		})
	}
	return &onnxpb.Value{Name: &name, Type: &onnxpb.Type{TensorType: declared}}
}
