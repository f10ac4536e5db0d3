package graph

import (
	"maps"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// Moved returns the substitution that takes old's expressions to a node of another shape, with
// dimensions replaced as dims says.
func Moved(old *Node, shape Shape, dims sym.Substitution) sym.Substitution {
	s := At(old.Shape, Coords(shape))
	maps.Copy(s, dims)
	return s
}

// Instantiate makes a node like old, with other arguments, and with dimensions replaced as dims says.
func (b *Builder) Instantiate(old *Node, args []*Node, dims sym.Substitution) *Node {
	shape := sym.SubstAll(old.Shape, dims)
	s := Moved(old, shape, dims)
	switch op := old.Op.(type) {
	case Iota:
		return b.Iota(shape, op.Value.Subst(s))
	case View:
		return b.View(args[0], shape, View{sym.SubstAll(op.Index, s), sym.SubstAll(op.Mask, s), op.Fill})
	case Reduce:
		return b.Reduce(op.Fn, args[0], op.Axes...)
	case Scan:
		return b.Scan(args[0], op.Axis)
	case Concat:
		return b.Concat(op.Axis, args...)
	case Bounded:
		return b.Node(Bounded{op.Most.Subst(dims)}, old.DType, shape, args...)
	case Loop:
		op.Count = op.Count.Subst(dims)
		return b.Node(op, old.DType, shape, args...)
	case Conv:
		op.Pads = sym.SubstAll(op.Pads, dims)
		return b.Node(op, old.DType, shape, args...)
	case Call:
		for _, result := range op.Shapes {
			for _, size := range result {
				if size.Subst(dims) != size {
					Failf("%s is a kernel of your own, whose sizes cannot follow %v", b.Graph.SourceOf(old), size)
				}
			}
		}
	}
	return b.Node(old.Op, old.DType, shape, args...)
}

// InstantiateGuards replaces dimensions in g's guards, and drops those that are then proved.
func (g *Graph) InstantiateGuards(dims sym.Substitution) {
	guards := g.Guards
	g.Guards = nil
	for _, guard := range guards {
		NewBuilder(g).Require(guard.Slack.Subst(dims), "%s", guard.Message)
	}
}

// Bounded clamps the int64 x to [0, most].
func (b *Builder) Bounded(x *Node, most sym.Expr) *Node {
	if iota, ok := x.Op.(Iota); ok && iota.Value.NonNegative() && sym.LessEqual(iota.Value, most) {
		return x
	}
	return b.Node(Bounded{most}, x.DType, x.Shape, x)
}
