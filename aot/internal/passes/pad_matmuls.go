package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/attention"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// halfVector is how many 16-bit elements tensor cores are fed at a time.
const halfVector = 8

// padMatMuls gives products of an odd depth whole vectors of k. A weight is padded when it is packed,
// and any other operand by its staged copy.
func padMatMuls(g *graph.Graph, p policy.Policy) {
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		last := old.Rank() - 1
		if !graph.Is[graph.MatMul](old) || !multipliesHalves(old, p) || args[0].Shape[last].MultipleOf(halfVector) ||
			!paysForCopies(old) || (isSoftmax(args[0]) && attention.FitsHead(old.Shape[last])) {
			return nil
		}
		p.Explainf("pad-matmuls", "%s has its depth of %v padded", g.SourceOf(old), args[0].Shape[last])
		return b.Copy(old, []*graph.Node{fillVectors(b, args[0], last), fillVectors(b, args[1], last-1)})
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

// isSoftmax reports whether n may be attention's weights, whose kernel takes any length as it is.
func isSoftmax(n *graph.Node) bool {
	const maxSteps = 8
	cone := []*graph.Node{n}
	for range maxSteps {
		var next []*graph.Node
		for _, m := range cone {
			if graph.IsMap(m, graph.Exp) {
				return true
			}
			for _, arg := range m.Args {
				if (graph.Is[graph.Map](m) || graph.Is[graph.View](m)) && !slices.Contains(next, arg) {
					next = append(next, arg)
				}
			}
		}
		cone = next
	}
	return false
}

// fillVectors pads an axis with zeros to whole vectors.
func fillVectors(b *graph.Builder, n *graph.Node, axis int) *graph.Node {
	shape := graph.With(n.Shape, axis, n.Shape[axis].RoundUp(halfVector))
	i := graph.Coords(shape)
	return b.View(n, shape, graph.View{Index: i, Mask: []sym.Expr{n.Shape[axis].Sub(i[axis]).Offset(-1)}, Fill: graph.Float(n.DType, 0)})
}
