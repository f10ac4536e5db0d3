package lower

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template/attention"
)

// heads has each Attention that is one nest, with the nodes from its product to its softmax and any mask
// of V that it does without, none of which gets a buffer. Any other is lowered as the product of its arguments.
type heads map[*graph.Node][]*graph.Node

func chooseHeads(g *graph.Graph, t target.Lowering, p policy.Policy) heads {
	nodes := g.Nodes()
	chosen, users, places := heads{}, graph.Users(nodes), graph.Places(nodes)
	for _, n := range nodes {
		op, ok := n.Op.(graph.Attention)
		if !ok || !p.Enabled(policy.Attention) {
			continue
		}
		inside := graph.Between(op.Product, n.Args[0], places)
		isShared := func(m *graph.Node) bool {
			return slices.ContainsFunc(users[m], func(user *graph.Node) bool { return user != n && !slices.Contains(inside, user) }) ||
				slices.ContainsFunc(g.Outputs, func(port graph.Port) bool { return port.Node == m }) || m == n.Args[1]
		}
		subject := loop.Describe(g.Sources, graph.MergeOrigins(op.Product.Origins, n.Origins))
		if slices.ContainsFunc(inside, isShared) {
			p.Explainf(policy.Attention, "%s: not fused, since its scores are needed elsewhere", subject)
		} else if need := unmetNeed(n, op, inside, t, p); need != "" {
			p.Explainf(policy.Attention, "%s: not fused, which needs %s", subject, need)
		} else {
			p.Explainf(policy.Attention, "%s: one kernel, which stores no scores", subject)
			chosen[n] = inside
			if v := n.Args[1]; p.Enabled(policy.Inline) && unmaskedValues(n, op) != nil && len(users[v]) == 1 && len(users[v.Base()]) == 1 {
				chosen[n] = append(inside, v.Base())
			}
		}
	}
	return chosen
}

// unmetNeed says why there is no kernel for the attention n, and is empty if there is one. A single query
// does not need tensor cores, and with a length on the device it is worth doing without them to read only so many keys.
func unmetNeed(n *graph.Node, op graph.Attention, inside []*graph.Node, t target.Lowering, p policy.Policy) string {
	fit := func(bytes int, fits func(sym.Expr) bool) bool {
		return hasRows(op.Queries(), 1, bytes, fits) && hasRows(op.Keys(), 2, bytes, fits) && hasRows(n.Args[1], 1, bytes, fits) &&
			n.Operands == op.Product.Operands
	}
	switch bytes := n.Operands.Size(); {
	case (op.HasLength || op.HasOneQuery()) && hasEvenRows(n, op) && bytes <= 4 &&
		fit(bytes, func(size sym.Expr) bool { return attention.FitsRow(size, n.Operands) }):
	case !t.Attention:
		return "sm_80 or later"
	case bytes == 4 && !p.Enabled(policy.SplitFloats):
		return "16-bit heads, or the pass " + string(policy.SplitFloats)
	case !fit(2, attention.FitsHead) && (bytes != 4 || !fit(4, attention.FitsFloatHead)):
		return "contiguous heads of a multiple of 8, up to 256 in 16 bits or 128 in float32"
	case slices.ContainsFunc(inside, foldsChunks):
		return "more queries for so many keys"
	}
	return ""
}

// foldsChunks reports whether n is the second step of a reduction that was split.
func foldsChunks(n *graph.Node) bool {
	return graph.Is[graph.Reduce](n) && graph.Is[graph.Reduce](n.Args[0])
}

// hasRows reports whether x is made of aligned vectors along its fromEnd-th axis from the end.
func hasRows(x *graph.Node, fromEnd, elementBytes int, fits func(sym.Expr) bool) bool {
	feature, address := graph.Coords(x.Shape)[x.Rank()-fromEnd], addressOf(x)
	stride, _ := address.Stride(feature)
	return x.DType.IsFloat() && x.Base().Storage.Size() == elementBytes && elementBytes >= 2 && fits(feature.Extent()) &&
		stride == sym.One && address.Sub(feature).MultipleOf(int64(16/elementBytes)) && !x.Base().Size().IsZero()
}

// hasEvenRows reports whether no operand of the attention n is padded, and one step leads from any row of K, or of V, to the next.
func hasEvenRows(n *graph.Node, op graph.Attention) bool {
	isPadded := func(x *graph.Node) bool {
		view, ok := x.Op.(graph.View)
		return ok && view.Mask != nil
	}
	isEven := func(x *graph.Node, fromEnd int) bool {
		coords := graph.Coords(x.Shape)
		key := coords[x.Rank()-fromEnd]
		if key.IsZero() {
			return true
		}
		step, linear := addressOf(x).Stride(key)
		return linear && !slices.ContainsFunc(coords, func(c sym.Expr) bool { return !c.IsZero() && step.Uses(c) })
	}
	k, v := op.Keys(), n.Args[1]
	return !slices.ContainsFunc([]*graph.Node{op.Queries(), k, v}, isPadded) && isEven(k, 1) && isEven(v, 2)
}

// addressOf returns where x's elements lie in the buffer of its base.
func addressOf(x *graph.Node) sym.Expr {
	if view, ok := x.Op.(graph.View); ok {
		return x.Base().Address(view.Index)
	}
	return x.Address(graph.Coords(x.Shape))
}

// attend adds the one nest of an attention.
func (b *body) attend(node *graph.Node, op graph.Attention, buffer *loop.Buffer) {
	rank, q, k := node.Rank(), op.Queries(), op.Keys()
	batches := append([]sym.Expr{sym.One}, node.Shape[:rank-2]...)
	batch, head := sym.Index("batch", sym.Product(batches[:len(batches)-1]...)), sym.Index("head", batches[len(batches)-1])
	query, d := sym.Index("query", node.Shape[rank-2]), sym.Index("d", node.Shape[rank-1])
	key, feature := sym.Index("key", k.Shape[k.Rank()-1]), sym.Index("d", q.Shape[q.Rank()-1])
	at := func(n *graph.Node, row, col sym.Expr) []sym.Expr {
		return append(sym.Unravel(loop.Position([]sym.Expr{batch, head}), n.Shape[:n.Rank()-2]), row, col)
	}
	for _, n := range b.heads[node] {
		b.origins = graph.MergeOrigins(b.origins, n.Origins)
	}
	v := node.Args[1]
	if slices.Contains(b.heads[node], v.Base()) {
		v = unmaskedValues(node, op)
	}
	axes := []sym.Expr{batch, head, query, d}
	kind := loop.Attention{Feature: feature, ZeroMasked: op.ZeroMasked, HasLength: op.HasLength, Uneven: !hasEvenRows(node, op)}
	b.add(loop.Nest{Kind: kind, Axes: axes, Inner: key}, func(nest *loop.Nest) loop.Store {
		b.product, b.score = op.Product, b.Pool.Result(op.Product.DType, loop.Position([]sym.Expr{batch, head, query, key}))
		read := func(n *graph.Node, row, col sym.Expr) *loop.Value { return b.read(n, at(n, row, col), loop.Mask{}) }
		nest.Operands = []*loop.Value{read(q, query, feature), read(k, feature, key), read(v, key, d), read(op.Scores, query, key)}
		nest.Operands = append(nest.Operands, b.survey(node, nest)...)
		return b.store(node, buffer, node.Address(at(node, query, d)), b.Pool.Result(node.DType, loop.Position(axes)))
	})
}
