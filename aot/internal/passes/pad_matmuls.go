package passes

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/template/attention"
	"github.com/aotpack/aotpack/aot/internal/template/gemm"
	"github.com/aotpack/aotpack/aot/tensor"
)

// vectorBytes is how much of an operand tensor cores are fed at a time.
const vectorBytes = 16

// padMatMuls gives products of an odd depth whole vectors of k. A weight is padded when it is packed,
// and any other operand by its staged copy.
func padMatMuls(g *graph.Graph, p policy.Policy) {
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		if !old.IsMatMul() {
			return nil
		}
		last, vector := old.Rank()-1, vectorOf(old, p.Narrowed(old.DType), p)
		if args[0].Shape[last].MultipleOf(vector) || !paysForCopies(old) {
			return nil
		}
		fits := attention.FitsHead
		if p.Narrowed(old.DType) == tensor.Float32 {
			fits = attention.FitsFloatHead
		}
		if graph.Is[graph.Attention](old) && fits(old.Shape[last]) {
			return nil // Its kernel takes any number of keys.
		}
		p.Explainf(policy.PadMatMuls, "%s has its depth of %v padded", g.SourceOf(old), args[0].Shape[last])
		return b.Node(graph.MatMul{}, old.DType, old.Shape, fillVectors(b, args[0], last, vector), fillVectors(b, args[1], last-1, vector))
	})
}

// vectorOf returns how many elements of a product's operands should lie together, for the sake of
// tensor cores. Float32 gains less on those, so only a large product is worth reshaping for them.
func vectorOf(product *graph.Node, operands tensor.DType, p policy.Policy) int64 {
	const leastWork = 1 << 27
	depth, columns := depthAndColumns(product)
	isLarge := depth >= gemm.LeastSplitDepth && product.TypicalSize() >= leastWork/depth && product.TypicalSize()/columns > loop.FewRows
	if product.DType.IsFloat() && (operands.Size() == 2 || operands == tensor.Float32 && isLarge && p.Enabled(policy.SplitFloats)) {
		return int64(vectorBytes / operands.Size())
	}
	return 1
}

// depthAndColumns returns the typical k and n of a matrix product or a convolution.
func depthAndColumns(product *graph.Node) (depth, columns int64) {
	if last := product.Rank() - 1; product.IsMatMul() {
		return product.Args[0].Shape[last].Typical(), max(product.Shape[last].Typical(), 1)
	}
	return sym.Product(product.Args[1].Shape[1:]...).Typical(), max(product.Shape[1].Typical(), 1)
}

// paysForCopies reports whether tensor cores save a product more than copying its operands costs.
func paysForCopies(product *graph.Node) bool {
	const leastDepth, leastColumns, leastWork = 16, 8, 1 << 24
	depth, columns := depthAndColumns(product)
	return depth >= leastDepth && columns >= leastColumns && product.TypicalSize() >= leastWork/depth
}

// fillVectors pads an axis with zeros to whole vectors.
func fillVectors(b *graph.Builder, n *graph.Node, axis int, vector int64) *graph.Node {
	shape := graph.With(n.Shape, axis, n.Shape[axis].RoundUp(vector))
	i := graph.Coords(shape)
	return b.View(n, shape, graph.View{Index: i, Mask: []sym.Expr{n.Shape[axis].Sub(i[axis]).Offset(-1)}, Fill: graph.Float(n.DType, 0)})
}
