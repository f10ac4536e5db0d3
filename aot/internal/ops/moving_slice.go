package ops

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// movingSlice is a Slice such as x[i*n : (i+1)*n], whose place depends on data but whose length
// does not. It returns nil for any other. Where ONNX would cut it short, the run fails.
func movingSlice(c *call) *graph.Node {
	starts, ends := c.optional(1), c.optional(2)
	if starts == nil || ends == nil || !slices.Equal(starts.Shape, ones(1)) || !slices.Equal(ends.Shape, ones(1)) {
		return nil
	}
	p := polynomials{c, map[string]sym.Expr{}}
	length := p.of(ends, []sym.Expr{{}}, 0).Sub(p.of(starts, []sym.Expr{{}}, 0))
	for _, unknown := range p.unknowns {
		if length.Uses(unknown) {
			return nil
		}
	}
	if len(p.unknowns) == 0 || !length.NonNegative() || (c.optional(4) != nil && !slices.Equal(c.list(4, ""), []int64{1})) {
		return nil
	}
	x, start, end := c.in(0), c.Cast(c.single(1), tensor.Int64), c.Cast(c.single(2), tensor.Int64)
	along := needLength("axes", c.axesOr(3, x, 1), 1)[0]
	size, zero := c.Iota(nil, x.Shape[along]), c.like(start, 0)
	fits := c.where(c.less(start, zero), c.less(end, zero), c.Map(graph.LessEqual, end, size))
	c.Assert(fits, fmt.Sprintf("a slice of %v elements passes the end of its axis, and in a loop or a branch cannot be cut short", length))
	shape := graph.With(x.Shape, along, length)
	coords := make([]*graph.Node, x.Rank())
	for axis, i := range graph.Coords(shape) {
		coords[axis] = c.Iota(shape, i)
	}
	return c.Gather(x, graph.With(coords, along, c.add(start, coords[along]))...)
}

// polynomials writes integers as sums and products of dimensions and of unknowns.
type polynomials struct {
	*call
	unknowns map[string]sym.Expr
}

func (p polynomials) of(n *graph.Node, index []sym.Expr, depth int) sym.Expr {
	const deepest = 8
	if value, ok := p.symbolic.element(n, index); ok {
		return value.truncate()
	}
	operand := func(i int) sym.Expr { return p.of(n.Args[i], index, depth+1) }
	view, isView := n.Op.(graph.View)
	switch {
	case isView && view.Mask == nil:
		return p.of(n.Args[0], sym.SubstAll(view.Index, graph.At(n.Shape, index)), depth)
	case depth == deepest:
	case graph.IsMap(n, graph.Cast) && n.Args[0].DType.IsSigned() && n.DType.IsSigned() && n.DType.Size() >= 4:
		return operand(0)
	case graph.IsMap(n, graph.Add):
		return operand(0).Add(operand(1))
	case graph.IsMap(n, graph.Sub):
		return operand(0).Sub(operand(1))
	case graph.IsMap(n, graph.Mul):
		return operand(0).Mul(operand(1))
	}
	key := fmt.Sprintf("%p%v", n, index)
	if p.unknowns[key].IsZero() {
		p.unknowns[key] = sym.Dim(fmt.Sprint("unknown ", len(p.unknowns)), sym.Range{Max: MaxCount})
	}
	return p.unknowns[key]
}
