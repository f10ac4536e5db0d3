package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A linear is a product with a constant matrix, and the bias that is added to it.
type linear struct {
	product *graph.Node
	bias    *graph.Node // a vector, or nil
	result  *graph.Node // has the product's elements in their order, but perhaps another shape
}

// mergeMatMuls makes one wide product of those that share their left operand. Q, K and V lie side
// by side. The columns of a gate and what it gates alternate, so that one thread gets both.
func mergeMatMuls(g *graph.Graph, p policy.Policy) {
	separateGates(g)
	nodes, counts := g.Nodes(), userCounts(g)
	users, scratch := graph.Users(nodes), graph.NewBuilder(g)
	siblings, sizes := map[*graph.Node][]linear{}, footprints{}
	for _, n := range nodes {
		if isMergeable(scratch, n, sizes) && n.Shape[1].MultipleOf(8) {
			siblings[n.Args[0]] = append(siblings[n.Args[0]], linearAt(scratch, n, users, counts))
		}
	}
	groups := map[*graph.Node][]linear{} // by each member's result
	for _, group := range siblings {
		if !isGated(group, users, counts) {
			// Work that would have been a product's epilogue cannot fuse with a slice of one.
			group = slices.DeleteFunc(group, func(l linear) bool {
				return counts[l.result] > len(users[l.result]) || slices.ContainsFunc(users[l.result], graph.Is[graph.Map])
			})
		}
		for _, l := range group {
			groups[l.result] = group
		}
	}
	rewritten, merged := map[*graph.Node]*graph.Node{}, map[*graph.Node]*graph.Node{} // by left operand
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		if graph.Is[graph.MatMul](old) {
			rewritten[old.Args[0]] = args[0]
		}
		group := groups[old]
		if len(group) < 2 {
			return nil
		}
		x, gated := group[0].product.Args[0], isGated(group, users, counts)
		if merged[x] == nil {
			p.Explainf(policy.MergeMatMuls, "%s and %d more of the same input are one product", g.SourceOf(group[0].product), len(group)-1)
			merged[x] = multiplyTogether(b, rewritten[x], group, gated)
		}
		b.Origins = nil // The product has them.
		place := slices.IndexFunc(group, func(l linear) bool { return l.result == old })
		start, step := sym.Const(int64(place)), int64(2)
		if !gated {
			start, step = sym.Expr{}, 1
			for _, l := range group[:place] {
				start = start.Add(l.product.Shape[1])
			}
		}
		return b.Reshape(b.Slice(merged[x], 1, start, group[place].product.Shape[1], step), old.Shape)
	})
}

// isMergeable reports whether n is a product with a constant matrix. One that a main loop would have
// to expand is left alone, since a concatenation computes every part for each element.
func isMergeable(b *graph.Builder, n *graph.Node, sizes footprints) bool {
	if !graph.Is[graph.MatMul](n) || n.Rank() != 2 || !n.DType.IsFloat() || n.IsConstant() || !n.Args[1].IsConstant() {
		return false
	}
	if !sizes.dequantizes(n.Args[1]) {
		return true
	}
	_, weights, ok := scaledOperands(b, n, n.Args)
	return ok && !sizes.enlarges(weights.values)
}

// separateGates makes two linears of one whose halves are a gate and what it gates, as in GEGLU,
// so that they can be merged again with alternating columns.
func separateGates(g *graph.Graph) {
	nodes, counts := g.Nodes(), userCounts(g)
	users, scratch := graph.Users(nodes), graph.NewBuilder(g)
	wholes := map[*graph.Node]linear{} // by half
	sizes := footprints{}
	start := func(half *graph.Node) sym.Expr {
		whole, last := half.Args[0], half.Rank()-1
		row := graph.With(half.Shape, last, whole.Shape[whole.Rank()-1])
		return whole.Address(half.Op.(graph.View).Index).Sub(sym.Linear(graph.Coords(half.Shape), row))
	}
	for _, n := range nodes {
		if !isMergeable(scratch, n, sizes) || !n.Shape[1].MultipleOf(16) {
			continue
		}
		l, width := linearAt(scratch, n, users, counts), n.Shape[1].Div(sym.Const(2))
		halves := users[l.result]
		if counts[l.result] == 2 && len(halves) == 2 && all(halves, func(half *graph.Node) bool {
			view, ok := half.Op.(graph.View)
			return ok && view.Mask == nil && half.Size().Scale(2) == n.Size() && half.Shape[half.Rank()-1] == width && (start(half).IsZero() || start(half) == width)
		}) && isGated([]linear{{result: halves[0]}, {result: halves[1]}}, users, counts) {
			wholes[halves[0]], wholes[halves[1]] = l, l
		}
	}
	left := map[*graph.Node]*graph.Node{}
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		if graph.Is[graph.MatMul](old) {
			left[old] = args[0]
		}
		l, ok := wholes[old]
		if !ok {
			return nil
		}
		b.Origins = graph.MergeOrigins(l.product.Origins, l.result.Origins, old.Origins)
		width := old.Shape[old.Rank()-1]
		half := b.Reshape(b.MatMul(left[l.product], b.Slice(l.product.Args[1], 1, start(old), width, 1)), old.Shape)
		if l.bias == nil {
			return half
		}
		return b.Map(graph.Add, half, b.Slice(l.bias, 0, start(old), width, 1))
	})
}

func linearAt(b *graph.Builder, product *graph.Node, users map[*graph.Node][]*graph.Node, counts map[*graph.Node]int) linear {
	l := linear{product: product, result: product}
	soleUser := func() *graph.Node {
		if counts[l.result] != 1 || len(users[l.result]) != 1 {
			return product
		}
		return users[l.result][0]
	}
	if next := soleUser(); next.IsReshape() && next.Shape[next.Rank()-1] == product.Shape[1] {
		l.result = next
	}
	if next := soleUser(); graph.IsMap(next, graph.Add) {
		b.Origins = next.Origins
		if l.bias = constantAlong(b, next.Args[1-slices.Index(next.Args, l.result)], next.Rank()-1); l.bias != nil {
			l.result = next
		}
	}
	return l
}

// isGated reports whether group is a pair that pointwise work alone joins into one tensor.
func isGated(group []linear, users map[*graph.Node][]*graph.Node, counts map[*graph.Node]int) bool {
	const maxSteps = 32
	if len(group) != 2 || !slices.Equal(group[0].result.Shape, group[1].result.Shape) {
		return false
	}
	var ends []*graph.Node
	cone := []*graph.Node{group[0].result, group[1].result}
	for i := 0; i < len(cone) && i < maxSteps; i++ {
		if n := cone[i]; counts[n] > len(users[n]) || !all(users[n], graph.Is[graph.Map]) {
			ends = append(ends, n)
			continue
		}
		for _, user := range users[cone[i]] {
			if !slices.Contains(cone, user) {
				cone = append(cone, user)
			}
		}
	}
	return len(cone) <= maxSteps && len(ends) == 1 && graph.Is[graph.Map](ends[0]) && !slices.Contains(cone[:2], ends[0])
}

func multiplyTogether(b *graph.Builder, x *graph.Node, group []linear, alternate bool) *graph.Node {
	var weights, biases []*graph.Node
	for _, l := range group {
		b.Origins = graph.MergeOrigins(b.Origins, l.product.Origins, l.result.Origins)
		bias := l.bias
		if bias == nil {
			bias = b.Splat(graph.Float(x.DType, 0), l.product.Shape[1:])
		}
		weights, biases = append(weights, l.product.Args[1]), append(biases, bias)
	}
	join := func(parts []*graph.Node) *graph.Node {
		last := parts[0].Rank() - 1
		joined := b.Concat(last, parts...)
		if !alternate {
			return joined
		}
		return b.Reindex(joined, joined.Shape, func(i []sym.Expr) []sym.Expr {
			two := sym.Const(2)
			return graph.With(i, last, i[last].Mod(two).Mul(parts[0].Shape[last]).Add(i[last].Div(two)))
		})
	}
	product := b.MatMul(x, join(weights))
	if !slices.ContainsFunc(group, func(l linear) bool { return l.bias != nil }) {
		return product
	}
	return b.Map(graph.Add, product, join(biases))
}
