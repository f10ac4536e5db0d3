package passes

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/template/attention"
)

// halfVector is how many 16-bit elements tensor cores are fed at a time.
const halfVector = 8

// padMatMuls gives products of an odd depth whole vectors of k. A weight is padded when it is packed,
// and any other operand by its staged copy.
func padMatMuls(g *graph.Graph, p policy.Policy) {
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		last := old.Rank() - 1
		if !old.IsMatMul() || !multipliesHalves(old, p) || args[0].Shape[last].MultipleOf(halfVector) || !paysForCopies(old) {
			return nil
		}
		if graph.Is[graph.Attention](old) && attention.FitsHead(old.Shape[last]) {
			return nil // Its kernel takes any number of keys.
		}
		p.Explainf(policy.PadMatMuls, "%s has its depth of %v padded", g.SourceOf(old), args[0].Shape[last])
		return b.Node(graph.MatMul{}, old.DType, old.Shape, fillVectors(b, args[0], last), fillVectors(b, args[1], last-1))
	})
}

func multipliesHalves(n *graph.Node, p policy.Policy) bool {
	return n.DType.IsFloat() && p.Narrowed(n.DType).Size() == 2
}

// paysForCopies reports whether tensor cores save a product more than copying its operands costs.
func paysForCopies(product *graph.Node) bool {
	const leastDepth, leastWork = 16, 1 << 24
	last := product.Rank() - 1
	depth := product.Args[0].Shape[last].Typical()
	return depth >= leastDepth && product.Shape[last].Typical() >= halfVector && product.TypicalSize() >= leastWork/depth
}

// fillVectors pads an axis with zeros to whole vectors.
func fillVectors(b *graph.Builder, n *graph.Node, axis int) *graph.Node {
	shape := graph.With(n.Shape, axis, n.Shape[axis].RoundUp(halfVector))
	i := graph.Coords(shape)
	return b.View(n, shape, graph.View{Index: i, Mask: []sym.Expr{n.Shape[axis].Sub(i[axis]).Offset(-1)}, Fill: graph.Float(n.DType, 0)})
}
