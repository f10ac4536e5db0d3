package fuse

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// paired returns host with two neighbouring columns at each point, if it is a contraction and that
// makes it as large as guest. Otherwise it returns host.
func (f *fuser) paired(host, guest *loop.Nest) *loop.Nest {
	product, ok := host.Kind.(loop.Contraction)
	if !ok || product.Paired || loop.Size(host.Axes) != loop.Size(guest.Axes).Scale(2) {
		return host
	}
	col := host.Axes[2]
	pairs, even := col.Extent().Quotient(sym.Const(2))
	if !even || pairs == sym.One {
		return host
	}
	pair, n := sym.Index("pair", pairs), *host
	product.Paired = true
	n.Kind, n.Axes, n.Stores = product, []sym.Expr{host.Axes[0], host.Axes[1], pair}, nil
	for half := range int64(2) {
		n.Stores = slices.Concat(n.Stores, f.pool.Rewriter(sym.Substitution{col: pair.Scale(2).Offset(half)}).Stores(host.Stores))
	}
	return &n
}
