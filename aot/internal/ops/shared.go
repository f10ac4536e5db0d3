package ops

// This file has what another family of operators needs and no ONNX operator gives as it is.

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// Formula returns the value of an integer or a bool of one element, if the dimensions decide it.
func (b *Builder) Formula(value *graph.Node) (sym.Expr, bool) {
	if value.Size() != sym.One {
		return sym.Expr{}, false
	}
	return (&call{Builder: b}).formula(value)
}

// RunningExtreme returns the largest or smallest element of each prefix along an axis.
func (b *Builder) RunningExtreme(fn graph.Fn, x *graph.Node, axis int) *graph.Node {
	return (&call{Builder: b}).prefixes(by(fn), fn.Identity(graph.Arithmetic(x.DType)), x, axis)
}

// Read returns a tensor of the given shape, taken from data at coords, one for each of its axes.
func (b *Builder) Read(data *graph.Node, shape graph.Shape, coords []*graph.Node) *graph.Node {
	return (&call{Builder: b}).read(data, shape, coords)
}

// Write returns data with updates combined into it at coords, by one of ScatterND's reductions.
func (b *Builder) Write(data, updates *graph.Node, coords []*graph.Node, reduction string) *graph.Node {
	return (&call{Builder: b, Call: Call{Attributes: map[string]any{"reduction": reduction}}}).scatter(data, updates, coords)
}
