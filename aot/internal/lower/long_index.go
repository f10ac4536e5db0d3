package lower

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// through returns the index at which the view n reads its argument for u, or nil if that is too long.
func (u *use) through(n *graph.Node) (index []sym.Expr) {
	if u.index == nil {
		return n.Op.(graph.View).Index
	}
	index, _ = graph.Compose(n, u.index)
	return index
}

// lengthens reports whether n is a view that would make the index of one of its uses too long. Each
// shuffle of a chain can double an index, unless some are stored.
func lengthens(n *graph.Node, uses []*use) bool {
	return graph.Is[graph.View](n) && n.Args[0].Rank() > 0 && slices.ContainsFunc(uses, func(u *use) bool { return u.through(n) == nil })
}
