package lower

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/attention"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A head is softmax(scores(Q·K))·V, found in a graph of primitives. It is recognised here and not
// made a primitive, since only some architectures and types have a kernel for it.
type head struct {
	product, scores *graph.Node
	zeroMasked      bool // rows whose softmax is NaN give 0
	// inside holds the nodes from product to the softmax, none of which gets a buffer.
	inside []*graph.Node
}

// findAttention returns the heads that a flash kernel can compute, by their final products.
func findAttention(g *graph.Graph, p policy.Policy) map[*graph.Node]*head {
	nodes := g.Nodes()
	heads, users, position := map[*graph.Node]*head{}, graph.Users(nodes), map[*graph.Node]int{}
	for i, n := range nodes {
		position[n] = i
		if !graph.Is[graph.MatMul](n) || !p.Enabled(policy.Attention) {
			continue
		}
		h := &head{}
		if isSoftmax := h.matchSoftmax(n.Args[0]); !isSoftmax || !h.matchProduct(position) {
			explainNearMiss(g, p, n, isSoftmax)
			continue
		}
		isShared := func(m *graph.Node) bool {
			return slices.ContainsFunc(users[m], func(user *graph.Node) bool { return user != n && !slices.Contains(h.inside, user) }) ||
				slices.ContainsFunc(g.Outputs, func(port graph.Port) bool { return port.Node == m }) || m == n.Args[1] || heads[m] != nil
		}
		switch subject := loop.Describe(g.Sources, graph.MergeOrigins(h.product.Origins, n.Origins)); {
		case slices.ContainsFunc(h.inside, isShared):
			p.Explainf(policy.Attention, "%s: not fused, since its scores are needed elsewhere", subject)
		case !hasRows(h.product.Args[0], 1) || !hasRows(h.product.Args[1], 2) || !hasRows(n.Args[1], 1) || n.Operands != h.product.Operands:
			p.Explainf(policy.Attention, "%s: not fused, which needs contiguous 16-bit heads of a multiple of 8 up to 128", subject)
		default:
			p.Explainf(policy.Attention, "%s: one kernel, which stores no scores", subject)
			heads[n] = h
		}
	}
	return heads
}

// explainNearMiss says why second ends no head, if a softmax lies between it and an earlier product.
func explainNearMiss(g *graph.Graph, p policy.Policy, second *graph.Node, multipliesSoftmax bool) {
	if p.Explain == nil {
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
	first := nearestBefore(exp, graph.Is[graph.MatMul])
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

// maxSearched bounds each search of what a node is computed from.
const maxSearched = 64

// nearestBefore returns a wanted node that n is computed from, with no product between them, or nil.
func nearestBefore(n *graph.Node, wanted func(*graph.Node) bool) *graph.Node {
	cone := slices.Clone(n.Args)
	for i := 0; i < len(cone) && i < maxSearched; i++ {
		if wanted(cone[i]) {
			return cone[i]
		}
		for _, arg := range cone[i].Args {
			if !graph.Is[graph.MatMul](cone[i]) && !slices.Contains(cone, arg) {
				cone = append(cone, arg)
			}
		}
	}
	return nil
}

// hasRows reports whether x is made of aligned vectors along its fromEnd-th axis from the end.
func hasRows(x *graph.Node, fromEnd int) bool {
	coords := graph.Coords(x.Shape)
	feature, index := coords[x.Rank()-fromEnd], coords
	if view, ok := x.Op.(graph.View); ok {
		index = view.Index
	}
	address := x.Base().Address(index)
	stride, _ := address.Stride(feature)
	return x.DType.IsFloat() && x.Base().Storage.Size() == 2 && attention.FitsHead(feature.Extent()) &&
		stride == sym.One && address.Sub(feature).MultipleOf(8) && !x.Base().Size().IsZero()
}

// regroups reports whether n is its argument with only the batch axes reshaped.
func regroups(n *graph.Node) bool {
	return n.IsReshape() && n.Args[0].Rank() >= 2 && slices.Equal(n.Shape[n.Rank()-2:], n.Args[0].Shape[n.Args[0].Rank()-2:])
}

// enter steps over what changes no value, and notes each node on the way.
func (h *head) enter(n *graph.Node) *graph.Node {
	for h.inside = append(h.inside, n); regroups(n) || (graph.IsMap(n, graph.Cast) && n.Args[0].DType.IsFloat()); {
		n = n.Args[0]
		h.inside = append(h.inside, n)
	}
	return n
}

// matchSoftmax matches a softmax along the last axis, with or without a guard against NaN.
func (h *head) matchSoftmax(n *graph.Node) bool {
	n = h.enter(n)
	if graph.IsMap(n, graph.Select) && graph.IsMap(n.Args[0], graph.IsNaN) && n.Args[0].Args[0] == n.Args[2] && isSplat(n.Args[1], 0) {
		h.zeroMasked, h.inside = true, append(h.inside, n.Args[0])
		n = h.enter(n.Args[2])
	}
	if !graph.IsMap(n, graph.Mul) && !graph.IsMap(n, graph.Div) {
		return false
	}
	exp, sum := n.Args[0], h.perRow(n.Args[1])
	if graph.IsMap(n, graph.Mul) {
		if !graph.IsMap(sum, graph.Div) || !isSplat(sum.Args[0], 1) {
			return false
		}
		h.inside, sum = append(h.inside, sum), sum.Args[1]
	}
	if !foldsRows(sum, graph.Add, exp) || !graph.IsMap(exp, graph.Exp) || !graph.IsMap(exp.Args[0], graph.Sub) {
		return false
	}
	shifted := exp.Args[0]
	peak := h.perRow(shifted.Args[1])
	h.scores, h.inside = shifted.Args[0], append(h.inside, sum, exp, shifted, peak)
	return foldsRows(peak, graph.Max, h.scores)
}

// perRow returns what n broadcasts along its last axis, or else n.
func (h *head) perRow(n *graph.Node) *graph.Node {
	view, ok := n.Op.(graph.View)
	if !ok || view.Mask != nil || !slices.Equal(view.Index, graph.With(graph.Coords(n.Shape), n.Rank()-1, sym.Expr{})) {
		return n
	}
	h.inside = append(h.inside, n)
	return n.Args[0]
}

func foldsRows(n *graph.Node, fn graph.Fn, x *graph.Node) bool {
	reduce, ok := n.Op.(graph.Reduce)
	return ok && reduce.Fn == fn && n.Args[0] == x && slices.Equal(reduce.Axes, []int{x.Rank() - 1})
}

func isSplat(n *graph.Node, value float64) bool {
	splat, ok := n.Op.(graph.Splat)
	return ok && splat.Value.Float() == value
}

// matchProduct finds the latest product that the scores are a pointwise function of.
func (h *head) matchProduct(position map[*graph.Node]int) bool {
	cone := []*graph.Node{h.scores}
	for i := 0; i < len(cone) && i < maxSearched; i++ {
		if n := cone[i]; graph.Is[graph.Map](n) || regroups(n) {
			for _, arg := range n.Args {
				if !slices.Contains(cone, arg) {
					cone = append(cone, arg)
				}
			}
		} else if graph.Is[graph.MatMul](n) && (h.product == nil || position[n] > position[h.product]) {
			h.product = n
		}
	}
	slices.SortFunc(cone, func(a, b *graph.Node) int { return position[a] - position[b] })
	var reached []*graph.Node
	for _, n := range cone {
		if n == h.product || ((graph.Is[graph.Map](n) || regroups(n)) && slices.ContainsFunc(n.Args, func(arg *graph.Node) bool { return slices.Contains(reached, arg) })) {
			reached = append(reached, n)
		}
	}
	h.inside = append(h.inside, reached...)
	return h.product != nil
}
