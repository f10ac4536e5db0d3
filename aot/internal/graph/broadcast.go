package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// Expand broadcasts x to shape. An axis whose size is 1 is repeated, and any other must be equal,
// which may become a guard. A size that varies is taken for 1 only as b.Stretches allows.
func (b *Builder) Expand(x *Node, shape Shape) *Node {
	lead := len(shape) - x.Rank()
	if lead < 0 {
		Failf("cannot broadcast %v to %v", x.Shape, shape)
	}
	return b.Reindex(x, shape, func(i []sym.Expr) []sym.Expr {
		index := make([]sym.Expr, x.Rank())
		for axis, size := range x.Shape {
			switch full := shape[lead+axis]; {
			case size == sym.One:
			case b.stretches(size, full):
				b.Require(sym.Min(size.Offset(-1).Abs(), size.Sub(full).Abs()).Scale(-1), "%v must be 1 or equal %v to broadcast %v to %v", size, full, x.Shape, shape)
				index[axis] = i[lead+axis].Mul(sym.Min(size.Offset(-1).Abs(), sym.One))
			default:
				b.RequireEqual(size, full, "%v must equal %v to broadcast %v to %v", size, full, x.Shape, shape)
				index[axis] = i[lead+axis]
			}
		}
		return index
	})
}

func (b *Builder) stretches(size, other sym.Expr) bool {
	return size != other && b.Stretches != nil && b.Stretches(size, other)
}

// BroadcastShape returns the shape that NumPy's rules give. Expand checks that each operand fits.
func (b *Builder) BroadcastShape(shapes ...Shape) Shape {
	var result Shape
	for _, shape := range shapes {
		for len(result) < len(shape) {
			result = slices.Insert(result, 0, sym.One)
		}
		for axis, size := range shape {
			r := &result[len(result)-len(shape)+axis]
			*r = b.broadcastSize(*r, size)
		}
	}
	return result
}

// BroadcastShape is the builder's, for shapes in which only the constant 1 is repeated.
func BroadcastShape(shapes ...Shape) Shape { return new(Builder).BroadcastShape(shapes...) }

func (b *Builder) broadcastSize(x, y sym.Expr) sym.Expr {
	switch sym.One {
	case x:
		return y
	case y:
		return x
	}
	switch xYields, yYields := b.stretches(x, y), b.stretches(y, x); {
	case xYields && yYields:
		return sym.Max(x, y).Mul(sym.Min(sym.Min(x, y), sym.One)) // 0 outranks 1
	case yYields:
		return x
	case xYields, len(y.String()) < len(x.String()): // of two sizes that a guard makes equal, the simpler
		return y
	}
	return x
}
