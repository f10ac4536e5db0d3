package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// findAttention makes an Attention of each product of a softmax whose scores come from another product.
// Whether one kernel computes it is for lowering to say.
func findAttention(g *graph.Graph, p policy.Policy) {
	nodes := g.Nodes()
	places := graph.Places(nodes)
	for _, n := range nodes {
		if !graph.Is[graph.MatMul](n) || n.IsConstant() {
			continue
		}
		softmax, zeroMasked := withoutNaNGuard(n.Args[0])
		scores := scoresOf(softmax)
		if product := productBehind(scores, places); product != nil {
			n.Op = graph.Attention{Product: product, Scores: scores, ZeroMasked: zeroMasked, HasLength: hasLength(scores)}
		} else {
			explainNearMiss(g, p, n, scores != nil)
		}
	}
}

// hasLength reports whether a Bounded is among what scores are made of, without a product between.
func hasLength(scores *graph.Node) bool {
	return nearestBefore(scores, graph.Is[graph.Bounded]) != nil
}

// withoutNaNGuard returns what n is apart from rounding, and whether n has 0 in place of its NaNs.
func withoutNaNGuard(n *graph.Node) (bare *graph.Node, guarded bool) {
	n = unrounded(n)
	if graph.IsMap(n, graph.Select) && graph.IsMap(n.Args[0], graph.IsNaN) && n.Args[0].Args[0] == n.Args[2] && isSplatOf(n.Args[1], 0) {
		return unrounded(n.Args[2]), true
	}
	return n, false
}

// unrounded steps over casts among floats, and regroupings.
func unrounded(n *graph.Node) *graph.Node {
	for regroups(n) || (graph.IsMap(n, graph.Cast) && n.Args[0].DType.IsFloat()) {
		n = n.Args[0]
	}
	return n
}

// regroups reports whether n is its argument with only the batch axes reshaped.
func regroups(n *graph.Node) bool {
	return n.IsReshape() && min(n.Rank(), n.Args[0].Rank()) >= 2 && slices.Equal(n.Shape[n.Rank()-2:], n.Args[0].Shape[n.Args[0].Rank()-2:])
}

// scoresOf returns what n is the softmax of, along the last axis, or nil.
func scoresOf(n *graph.Node) *graph.Node {
	if !graph.IsMap(n, graph.Mul) && !graph.IsMap(n, graph.Div) {
		return nil
	}
	exp, sum := n.Args[0], perRow(n.Args[1])
	if graph.IsMap(n, graph.Mul) {
		if !graph.IsMap(sum, graph.Div) || !isSplatOf(sum.Args[0], 1) {
			return nil
		}
		sum = sum.Args[1]
	}
	if !foldsRows(sum, graph.Add, exp) || !graph.IsMap(exp, graph.Exp) || !graph.IsMap(exp.Args[0], graph.Sub) {
		return nil
	}
	if shifted := exp.Args[0]; foldsRows(perRow(shifted.Args[1]), graph.Max, shifted.Args[0]) {
		return shifted.Args[0]
	}
	return nil
}

// perRow returns what n broadcasts along its last axis, or else n.
func perRow(n *graph.Node) *graph.Node {
	view, ok := n.Op.(graph.View)
	if !ok || view.Mask != nil || !slices.Equal(view.Index, graph.With(graph.Coords(n.Shape), n.Rank()-1, sym.Expr{})) {
		return n
	}
	return n.Args[0]
}

func foldsRows(n *graph.Node, fn graph.Fn, x *graph.Node) bool {
	reduce, ok := n.Op.(graph.Reduce)
	return ok && reduce.Fn == fn && n.Args[0] == x && slices.Equal(reduce.Axes, []int{x.Rank() - 1})
}

// maxSearched bounds each search of what a node is computed from.
const maxSearched = 64

// productBehind returns the latest product that scores are made of, if they are a pointwise function of it.
func productBehind(scores *graph.Node, places map[*graph.Node]int) (product *graph.Node) {
	if scores == nil {
		return nil
	}
	isPointwise := func(n *graph.Node) bool { return graph.Is[graph.Map](n) || regroups(n) }
	cone := []*graph.Node{scores}
	for i := 0; i < len(cone) && i < maxSearched; i++ {
		if n := cone[i]; isPointwise(n) {
			for _, arg := range n.Args {
				if !slices.Contains(cone, arg) {
					cone = append(cone, arg)
				}
			}
		} else if n.IsMatMul() && !n.IsConstant() && (product == nil || places[n] > places[product]) {
			product = n
		}
	}
	if product == nil || !graph.Is[graph.MatMul](product) || !all(graph.Between(product, scores, places)[1:], isPointwise) {
		return nil
	}
	return product
}

// explainNearMiss says why second is no attention, if a softmax lies between it and an earlier product.
func explainNearMiss(g *graph.Graph, p policy.Policy, second *graph.Node, multipliesSoftmax bool) {
	if p.Explain == nil || !p.Enabled(policy.Attention) {
		return
	}
	sum := nearestBefore(second, func(n *graph.Node) bool {
		reduce, ok := n.Op.(graph.Reduce)
		return ok && reduce.Fn == graph.Add && graph.IsMap(n.Args[0], graph.Exp)
	})
	if sum == nil {
		return
	}
	exp := sum.Args[0]
	first := nearestBefore(exp, (*graph.Node).IsMatMul)
	if first == nil {
		return
	}
	reason := "the second product's left operand is not the softmax itself"
	switch {
	case multipliesSoftmax:
		reason = "its scores are not a pointwise function of the first product"
	case !foldsRows(sum, graph.Add, exp):
		reason = "its softmax is not along the last axis"
	case !graph.IsMap(exp.Args[0], graph.Sub):
		reason = "its softmax does not subtract the maximum"
	}
	p.Explainf(policy.Attention, "%s: not fused, since %s", loop.Describe(g.Sources, graph.MergeOrigins(first.Origins, second.Origins)), reason)
}

// nearestBefore returns a wanted node that n is computed from, with no product between them, or nil.
func nearestBefore(n *graph.Node, wanted func(*graph.Node) bool) *graph.Node {
	cone := slices.Clone(n.Args)
	for i := 0; i < len(cone) && i < maxSearched; i++ {
		if wanted(cone[i]) {
			return cone[i]
		}
		for _, arg := range cone[i].Args {
			if !cone[i].IsMatMul() && !slices.Contains(cone, arg) {
				cone = append(cone, arg)
			}
		}
	}
	return nil
}
