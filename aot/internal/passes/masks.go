package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// asTriangle returns a formula for a stored causal mask, or nil if data is not one. Exporters fold
// such a mask when shapes are fixed; as a formula it needs no loads, and shows which keys to skip.
func asTriangle(b *graph.Builder, n *graph.Node, data *tensor.Tensor) *graph.Node {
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

// maxMaskDepth is more steps than exporters take to put a mask together.
const maxMaskDepth = 8

// isPenalty reports whether n is a score that softmax turns into 0.
func isPenalty(n *graph.Node) bool {
	value, ok := splatValue(n)
	return ok && value <= -1e4
}

// withoutTruths drops the stored parts of an attention's mask that hide nothing. Any other constant
// that is all true stays a weight, which refit may change.
func withoutTruths(b *graph.Builder, mask *graph.Node, depth int) *graph.Node {
	switch op := mask.Op.(type) {
	case graph.Constant:
		if !slices.Contains(op.Data.Data, 0) {
			return b.Splat(graph.Int(tensor.Bool, 1), mask.Shape)
		}
	case graph.View:
		if depth > 0 {
			return b.View(withoutTruths(b, mask.Args[0], depth-1), mask.Shape, op)
		}
	case graph.Map:
		if op.Fn == graph.And && depth > 0 {
			x, y := withoutTruths(b, mask.Args[0], depth-1), withoutTruths(b, mask.Args[1], depth-1)
			if isTrue(x) {
				return y
			} else if isTrue(y) {
				return x
			}
			return b.Map(graph.And, x, y)
		}
	}
	return mask
}

func isTrue(n *graph.Node) bool {
	splat, ok := n.Op.(graph.Splat)
	return ok && splat.Value.Int() == 1
}
