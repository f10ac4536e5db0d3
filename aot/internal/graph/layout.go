package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// Address returns where the element at index lies in n's buffer.
func (n *Node) Address(index []sym.Expr) sym.Expr {
	return sym.Linear(Permute(index, n.Order), Permute(n.Shape, n.Order))
}

// IndexAt is the inverse of Address.
func (n *Node) IndexAt(address sym.Expr) []sym.Expr {
	return Unpermute(sym.Unravel(address, Permute(n.Shape, n.Order)), n.Order)
}

// AxesInOrder returns n's axes from the outermost in memory to the innermost.
func (n *Node) AxesInOrder() []int { return Permute(Axes(0, n.Rank()), n.Order) }

// ReducedInOrder sorts some of n's axes as AxesInOrder does.
func (n *Node) ReducedInOrder(axes []int) []int {
	return slices.DeleteFunc(n.AxesInOrder(), func(axis int) bool { return !slices.Contains(axes, axis) })
}

// Pick returns list[axis] for each of axes.
func Pick[T any](list []T, axes []int) []T {
	picked := make([]T, len(axes))
	for k, axis := range axes {
		picked[k] = list[axis]
	}
	return picked
}
