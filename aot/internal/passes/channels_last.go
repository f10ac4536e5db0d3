package passes

import (
	"cmp"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// channelsLast stores the results of convolutions with their channels innermost, and what is
// computed from them likewise, so that a network is transposed only at its two ends.
func channelsLast(g *graph.Graph, _ policy.Policy) {
	convolves := slices.ContainsFunc(g.Nodes(), graph.Is[graph.Conv])
	for _, n := range g.Nodes() {
		var order []int
		switch op := n.Op.(type) {
		case graph.Conv:
			order = channelsLastOrder(n.Rank())
		case graph.View:
			// Of views of row-major tensors, only one that turns tokens back into an image has a say.
			order = orderOfView(n, op)
			if n.Args[0].Order == nil && (!convolves || graph.Is[graph.Weight](n.Args[0]) || n.Rank() < 3 || !slices.Equal(order, channelsLastOrder(n.Rank()))) {
				order = nil
			}
		case graph.Map, graph.Concat, graph.Reduce, graph.Gather:
			for _, arg := range n.Args {
				if order == nil && arg.Rank() == n.Rank() {
					order = arg.Order
				}
			}
		}
		if !isRowMajor(order, n.Shape) {
			n.Order = order
		}
	}
}

func channelsLastOrder(rank int) []int { return slices.Concat([]int{0}, graph.Axes(2, rank), []int{1}) }

func isRowMajor(order []int, shape graph.Shape) bool {
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return shape[axis] == sym.One }))
}

// orderOfView sorts n's axes by their mean strides in its argument. A broadcast has no opinion.
func orderOfView(n *graph.Node, view graph.View) []int {
	address := n.Args[0].Address(view.Index)
	strides := make([]float64, n.Rank())
	for axis, coord := range graph.Coords(n.Shape) {
		if coord.IsZero() {
			strides[axis] = math.Inf(1)
			continue
		}
		steps := max(n.Shape[axis].Typical()-1, 1)
		if strides[axis] = math.Abs(float64(address.Eval(sym.Env{coord: steps})-address.Typical())) / float64(steps); strides[axis] == 0 {
			return nil
		}
	}
	order := graph.Axes(0, n.Rank())
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(strides[b], strides[a]) })
	return order
}
