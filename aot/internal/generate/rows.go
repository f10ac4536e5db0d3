package generate

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// inRows makes g, which computes one sequence, compute so many at once. Each input is replaced as
// given says, by a tensor with a new first axis, and all that follows from one gets that axis too.
// No element reads another row, so no sequence can depend on its batch-mates.
func inRows(g *graph.Graph, rows sym.Expr, given map[*graph.Node]*graph.Node) {
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		if n := given[old]; n != nil {
			return n
		}
		for i, arg := range args {
			if arg.Rank() > old.Args[i].Rank() {
				return batcher{b, rows}.node(old, args)
			}
		}
		return nil
	})
}

type batcher struct {
	*graph.Builder
	rows sym.Expr
}

func (b batcher) shape(of *graph.Node) graph.Shape {
	return slices.Insert(slices.Clone(of.Shape), 0, b.rows)
}

func (b batcher) node(old *graph.Node, given []*graph.Node) *graph.Node {
	shape, args := b.shape(old), make([]*graph.Node, len(given))
	for i, arg := range given {
		args[i] = b.Expand(arg, b.shape(old.Args[i]))
	}
	isShared := func(i int) bool { return given[i].Rank() == old.Args[i].Rank() }
	rowOf := func(n *graph.Node) *graph.Node { return b.Iota(n.Shape, graph.Coords(n.Shape)[0]) }
	switch op := old.Op.(type) {
	case graph.Map, graph.Bounded:
		return b.Node(op, old.DType, shape, args...)
	case graph.View:
		i := graph.Coords(shape)
		at := graph.At(old.Shape, i[1:])
		return b.View(args[0], shape, graph.View{Index: append(i[:1:1], sym.SubstAll(op.Index, at)...), Mask: sym.SubstAll(op.Mask, at), Fill: op.Fill})
	case graph.Reduce:
		axes := slices.Clone(op.Axes)
		for k := range axes {
			axes[k]++
		}
		return b.Reduce(op.Fn, args[0], axes...)
	case graph.Scan:
		return b.Scan(args[0], op.Axis+1)
	case graph.Concat:
		return b.Concat(op.Axis+1, args...)
	case graph.Sort:
		op.Axis++
		return b.Node(op, old.DType, shape, args...)
	case graph.Gather:
		if isShared(0) {
			return b.Gather(given[0], args[1:]...)
		}
		return b.Gather(args[0], slices.Insert(args[1:], 0, rowOf(args[1]))...)
	case graph.Scatter:
		return b.Node(op, old.DType, shape, slices.Insert(args, 2, rowOf(args[1]))...)
	case graph.MatMul:
		return b.MatMul(args[0], given[1])
	case graph.Conv:
		if isShared(1) {
			merged := func(n *graph.Node) graph.Shape { return graph.With(n.Shape, 0, b.rows.Mul(n.Shape[0])) }
			return b.Reshape(b.Node(op, old.DType, merged(old), b.Reshape(args[0], merged(old.Args[0])), given[1]), shape)
		}
	case graph.Assert:
		return b.Node(op, old.DType, nil, args...)
	}
	graph.Failf("%s cannot be computed for each sequence of a batch", b.Graph.SourceOf(old))
	return nil
}
