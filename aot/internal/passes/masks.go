package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// maskFormula returns a formula for a stored mask that is causal or hides nothing, and otherwise nil.
// Exporters fold masks when shapes are fixed; as formulas they need no loads, and show which keys to skip.
func maskFormula(b *graph.Builder, n *graph.Node, data *tensor.Tensor) *graph.Node {
	if n.DType == tensor.Bool && !slices.Contains(data.Data, 0) {
		return b.Splat(graph.Int(tensor.Bool, 1), n.Shape)
	}
	const minSide = 8
	rank := n.Rank()
	if rank < 2 || data.Shape[rank-2] < minSide || data.Shape[rank-1] < data.Shape[rank-2] || data.Shape[rank-2]*data.Shape[rank-1] != int64(data.Len()) {
		return nil
	}
	rows, cols := int(data.Shape[rank-2]), int(data.Shape[rank-1])
	seen, hidden := graph.Element(data, 0), graph.Element(data, cols-1)
	past := cols - rows
	for i := range data.Len() {
		if v, isSeen := graph.Element(data, i), i%cols <= i/cols+past; seen == hidden || (isSeen && v != seen) || (!isSeen && v != hidden) {
			return nil
		}
	}
	i := graph.Coords(n.Shape)
	isSeen := b.Map(graph.LessEqual, b.Iota(n.Shape, i[rank-1]), b.Iota(n.Shape, i[rank-2].Add(sym.Const(int64(past)))))
	if n.DType == tensor.Bool && seen.Int() == 1 {
		return isSeen
	}
	return b.Map(graph.Select, isSeen, b.Splat(seen, nil), b.Splat(hidden, nil))
}
