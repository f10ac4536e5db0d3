package lower

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// attend adds the nest for the head whose final product is node.
func (b *body) attend(node *graph.Node, h *head, buffer *loop.Buffer) {
	rank, q, k := node.Rank(), h.product.Args[0], h.product.Args[1]
	batches := append([]sym.Expr{sym.One}, node.Shape[:rank-2]...)
	batch, head := sym.Index("batch", sym.Product(batches[:len(batches)-1]...)), sym.Index("head", batches[len(batches)-1])
	query, d := sym.Index("query", node.Shape[rank-2]), sym.Index("d", node.Shape[rank-1])
	key, feature := sym.Index("key", k.Shape[k.Rank()-1]), sym.Index("d", q.Shape[q.Rank()-1])
	at := func(n *graph.Node, row, col sym.Expr) []sym.Expr {
		return append(sym.Unravel(loop.Position([]sym.Expr{batch, head}), n.Shape[:n.Rank()-2]), row, col)
	}
	for _, n := range h.inside {
		b.origins = graph.MergeOrigins(b.origins, n.Origins)
	}
	axes := []sym.Expr{batch, head, query, d}
	b.add(loop.Nest{Kind: loop.Attention{Feature: feature, ZeroMasked: h.zeroMasked}, Axes: axes, Inner: key}, func(nest *loop.Nest) loop.Store {
		b.product, b.score = h.product, b.Pool.Result(h.product.DType, loop.Position([]sym.Expr{batch, head, query, key}))
		read := func(n *graph.Node, row, col sym.Expr) *loop.Value { return b.read(n, at(n, row, col), loop.Mask{}) }
		nest.Operands = []*loop.Value{read(q, query, feature), read(k, feature, key), read(node.Args[1], key, d), read(h.scores, query, key)}
		return b.store(node, buffer, node.Address(at(node, query, d)), b.Pool.Result(node.DType, loop.Position(axes)))
	})
}
