package passes

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A scaled tensor is (values - zero) × scale. The values are float8 or int8. The int32 zero, which
// is 0 for float8, and the float32 scale have size 1 along the axes of k.
type scaled struct {
	values, zero, scale *graph.Node
	origins             []int // of the dequantization
}

func (s scaled) hasZero() bool { return s.zero.Op != graph.Splat{Value: graph.Int(tensor.Int32, 0)} }

// asScaled finds that form of n, where moving along axes is what moves along k.
func asScaled(b *graph.Builder, n *graph.Node, axes []int) (s scaled, ok bool) {
	shape := slices.Clone(n.Shape)
	for _, axis := range axes {
		shape[axis] = sym.One
	}
	first := func(uniform *graph.Node, dtype tensor.DType) *graph.Node {
		return b.Cast(b.Reindex(uniform, shape, func(i []sym.Expr) []sym.Expr { return i }), dtype)
	}
	switch op := n.Op.(type) {
	case graph.Map:
		x, y := n.Args[0], n.Args[len(n.Args)-1]
		switch {
		case op.Fn == graph.Cast && x.DType.Size() == 1 && graph.IsQuantizedType(x.DType):
			s, ok = unscaledBytes(b, x, shape), (n.DType.IsFloat() && n.DType.Size() > 1) || (n.DType == tensor.Int32 && !x.DType.IsFloat())
		case op.Fn == graph.Cast && n.DType.IsFloat() && x.DType.IsFloat() && n.DType != tensor.Float8E4M3:
			s, ok = asScaled(b, x, axes)
		case op.Fn == graph.Sub && graph.IsMap(x, graph.Cast) && isUniform(y, axes) && isZeroPoint(y, x.Args[0].DType):
			if s, ok = asScaled(b, x, axes); ok {
				s.zero = addZeros(b, s.zero, first(y, y.DType))
			}
		case op.Fn == graph.Mul && n.DType.IsFloat() && isUniform(y, axes):
			if s, ok = asScaled(b, x, axes); ok {
				s.scale = times(b, first(y, tensor.Float32), s.scale)
			}
		}
	case graph.View:
		inner := axesBehind(n, axes)
		if s, ok = asScaled(b, n.Args[0], inner); ok && op.Mask == nil {
			index := slices.Clone(op.Index)
			for _, axis := range inner {
				index[axis] = sym.Expr{}
			}
			across := graph.View{Index: index}
			s.values, s.zero, s.scale = b.View(s.values, n.Shape, op), b.View(s.zero, shape, across), b.View(s.scale, shape, across)
		}
		ok = ok && op.Mask == nil
	case graph.Concat:
		s, ok = concatScaled(b, n, op.Axis, axes)
	}
	s.origins = graph.MergeOrigins(s.origins, n.Origins)
	return s, ok
}

// unscaledBytes moves uint8 into the range of int8, so that one instruction multiplies every pair of types.
func unscaledBytes(b *graph.Builder, values *graph.Node, shape graph.Shape) scaled {
	var zero int64
	if values.DType == tensor.Uint8 {
		topBit := b.Splat(graph.Int(tensor.Uint8, 1<<7), nil)
		values, zero = b.Cast(b.Map(graph.Xor, values, topBit), tensor.Int8), math.MinInt8
	}
	return scaled{values: values, zero: b.Splat(graph.Int(tensor.Int32, zero), shape), scale: b.Splat(graph.Float(tensor.Float32, 1), shape)}
}

// isZeroPoint reports whether dtype is int8 or uint8, and sure to hold n's values.
func isZeroPoint(n *graph.Node, dtype tensor.DType) bool {
	if dtype != tensor.Int8 && dtype != tensor.Uint8 {
		return false
	}
	if splat, ok := n.Op.(graph.Splat); ok {
		v := splat.Value.Float()
		return v == math.Trunc(v) && v >= graph.Max.Identity(dtype).Float() && v <= graph.Min.Identity(dtype).Float()
	}
	base := n.Base()
	return graph.IsMap(base, graph.Cast) && base.Args[0].DType == dtype
}

func addZeros(b *graph.Builder, zero, point *graph.Node) *graph.Node {
	x, xKnown := zero.Op.(graph.Splat)
	if y, yKnown := point.Op.(graph.Splat); xKnown && yKnown {
		return b.Splat(graph.Int(tensor.Int32, x.Value.Int()+int64(y.Value.Float())), zero.Shape)
	}
	return b.Map(graph.Add, b.Cast(point, tensor.Int32), zero)
}

// times multiplies x by a scale, unless that is 1.
func times(b *graph.Builder, x, scale *graph.Node) *graph.Node {
	if isSplatOf(scale, 1) {
		return x
	}
	return b.Map(graph.Mul, x, scale)
}

func concatScaled(b *graph.Builder, n *graph.Node, along int, axes []int) (whole scaled, ok bool) {
	var values, zeros, scales []*graph.Node
	hasZero := false
	for _, arg := range n.Args {
		part, ok := asScaled(b, arg, axes)
		if !ok || slices.Contains(axes, along) || (len(values) > 0 && part.values.DType != values[0].DType) {
			return whole, false
		}
		values, zeros, scales = append(values, part.values), append(zeros, part.zero), append(scales, part.scale)
		whole.origins, hasZero = graph.MergeOrigins(whole.origins, part.origins), hasZero || part.hasZero()
	}
	whole.values, whole.zero, whole.scale = b.Concat(along, values...), b.Concat(along, zeros...), b.Concat(along, scales...)
	if !hasZero {
		whole.zero = b.Splat(graph.Int(tensor.Int32, 0), whole.zero.Shape)
	}
	return whole, true
}

// axesBehind returns the axes of a view's argument that change along some of the view's own.
func axesBehind(n *graph.Node, axes []int) (inner []int) {
	moving := graph.Pick(graph.Coords(n.Shape), axes)
	for axis, index := range n.Op.(graph.View).Index {
		if slices.ContainsFunc(index.Vars(), func(v sym.Expr) bool { return slices.Contains(moving, v) }) {
			inner = append(inner, axis)
		}
	}
	return inner
}

// isUniform reports whether n is the same all along axes.
func isUniform(n *graph.Node, axes []int) bool {
	if view, ok := n.Op.(graph.View); ok && view.Mask == nil {
		return len(axesBehind(n, axes)) == 0
	}
	return graph.Is[graph.Splat](n) || !slices.ContainsFunc(axes, func(axis int) bool { return n.Shape[axis] != sym.One })
}
