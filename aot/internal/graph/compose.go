package graph

import "github.com/aotpack/aotpack/aot/internal/sym"

// maxComposed is the length of index beyond which a copy is cheaper than the arithmetic. It leaves
// room for the index to be flattened.
const maxComposed = sym.MaxIndexLength / 8

// Compose returns where the view n reads its argument for the element at index, unless that formula is too long.
func Compose(n *Node, index []sym.Expr) (composed []sym.Expr, ok bool) {
	if Catch(func() { composed = sym.SubstAll(n.Op.(View).Index, At(n.Shape, index)) }) != nil {
		return nil, false
	}
	length := 0
	for _, i := range composed {
		length += i.Length()
	}
	if length > maxComposed {
		return nil, false
	}
	return composed, true
}
