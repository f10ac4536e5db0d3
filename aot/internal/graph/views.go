package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// MaxConditions bounds a view's mask.
const MaxConditions = 256

// maxViewOrigins keeps a chain of views from needing memory for each pair of them.
const maxViewOrigins = 128

// View reads x through view, whose expressions are over Coords(shape). Views of views compose.
func (b *Builder) View(x *Node, shape Shape, view View) *Node {
	view.Mask = slices.DeleteFunc(slices.Clone(view.Mask), sym.Expr.NonNegative)
	if len(view.Index) != x.Rank() {
		Failf("%d coordinates for a tensor of rank %d", len(view.Index), x.Rank())
	}
	if len(view.Mask) > MaxConditions {
		Failf("padding upon padding has more than the limit of %d conditions", MaxConditions)
	}
	if len(view.Mask) == 0 {
		view.Mask, view.Fill = nil, Scalar{}
		if slices.Equal(shape, x.Shape) && slices.Equal(view.Index, Coords(shape)) {
			return x
		}
	}
	at := At(x.Shape, view.Index)
	switch inner := x.Op.(type) {
	case Splat:
		if view.Mask == nil {
			return b.Splat(inner.Value, shape)
		}
	case Iota:
		if view.Mask == nil {
			return b.Iota(shape, inner.Value.Subst(at))
		}
	case View:
		if view.Mask == nil {
			view.Fill = inner.Fill
		}
		if inner.Mask == nil || inner.Fill == view.Fill {
			index, short := Compose(x, view.Index)
			if !short { // A copy stands between the views, and may be stored.
				return b.Node(view, x.DType, shape, b.Node(Map{Cast}, x.DType, x.Shape, x))
			}
			defer func(origins []int) { b.Origins = origins }(b.Origins)
			if b.Origins = MergeOrigins(b.Origins, x.Origins); len(b.Origins) > maxViewOrigins {
				b.Origins = slices.Clone(b.Origins[len(b.Origins)-maxViewOrigins:])
			}
			return b.View(x.Args[0], shape, View{index, append(view.Mask, sym.SubstAll(inner.Mask, at)...), view.Fill})
		}
	}
	return b.Node(view, x.DType, shape, x)
}

// Reindex is a View without a mask: element i of the result is x[index(i)].
func (b *Builder) Reindex(x *Node, shape Shape, index func(i []sym.Expr) []sym.Expr) *Node {
	return b.View(x, shape, View{Index: index(Coords(shape))})
}

// Padded is Reindex that gives fill wherever index leaves x's bounds.
func (b *Builder) Padded(x *Node, shape Shape, fill Scalar, index func(i []sym.Expr) []sym.Expr) *Node {
	at := index(Coords(shape))
	return b.View(x, shape, View{at, Inside(x.Shape, at), fill})
}

// Inside returns slacks, none of which is negative just where index lies within shape.
func Inside(shape Shape, index []sym.Expr) (slacks []sym.Expr) {
	for axis, i := range index {
		slacks = append(slacks, i, shape[axis].Sub(i).Offset(-1))
	}
	return slices.DeleteFunc(slacks, sym.Expr.NonNegative)
}

// Reshape gives x's elements, in row-major order, another shape.
func (b *Builder) Reshape(x *Node, shape Shape) *Node {
	b.RequireEqual(x.Size(), sym.Product(shape...), "shape %v must have as many elements as %v", shape, x.Shape)
	return b.Reindex(x, shape, func(i []sym.Expr) []sym.Expr { return reshapeIndex(i, shape, x.Shape) })
}

// reshapeIndex matches equal axes at both ends directly, which needs no proof about ranges.
func reshapeIndex(i []sym.Expr, from, to Shape) []sym.Expr {
	f, t := len(from)-1, len(to)-1
	switch {
	case f < 0 || t < 0:
	case from[0] == to[0]:
		return append([]sym.Expr{i[0]}, reshapeIndex(i[1:], from[1:], to[1:])...)
	case from[f] == to[t]:
		return append(reshapeIndex(i[:f], from[:f], to[:t]), i[f])
	}
	return sym.Unravel(sym.Linear(i, from), to)
}

// Transpose makes axis perm[k] of x the result's axis k.
func (b *Builder) Transpose(x *Node, perm []int) *Node {
	if !slices.Equal(slices.Sorted(slices.Values(perm)), Axes(0, x.Rank())) {
		Failf("%v is not a permutation of %d axes", perm, x.Rank())
	}
	return b.Reindex(x, Permute(x.Shape, perm), func(i []sym.Expr) []sym.Expr { return Unpermute(i, perm) })
}

// Slice takes count elements along axis, from start in steps of step. They must be in range.
func (b *Builder) Slice(x *Node, axis int, start, count sym.Expr, step int64) *Node {
	return b.Reindex(x, With(x.Shape, axis, count), func(i []sym.Expr) []sym.Expr {
		return With(i, axis, start.Add(i[axis].Scale(step)))
	})
}

// Axes returns from, from+1, ..., to-1.
func Axes(from, to int) []int {
	var axes []int
	for axis := from; axis < to; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

// With returns a copy of list with one element replaced.
func With[T any](list []T, at int, value T) []T {
	list = slices.Clone(list)
	list[at] = value
	return list
}

// Permute returns list[perm[0]], list[perm[1]], and so on. A nil perm changes nothing.
func Permute[T any](list []T, perm []int) []T {
	result := slices.Clone(list)
	for k, axis := range perm {
		result[k] = list[axis]
	}
	return result
}

// Unpermute is the inverse of Permute.
func Unpermute[T any](list []T, perm []int) []T {
	result := slices.Clone(list)
	for k, axis := range perm {
		result[axis] = list[k]
	}
	return result
}
