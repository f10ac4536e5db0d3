package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// float8MatMuls multiplies dequantized operands as the float8 that they came from. Their scales, which
// must not vary along k, move to the epilogue.
func float8MatMuls(g *graph.Graph, p policy.Policy) {
	const vector = 16
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		last := old.Rank() - 1
		if !graph.Is[graph.MatMul](old) || old.IsConstant() || graph.Arithmetic(old.DType) != tensor.Float32 || !args[0].Shape[last].MultipleOf(vector) {
			return nil
		}
		x, xOK := asScaled(b, args[0], []int{last})
		y, yOK := asScaled(b, args[1], []int{last - 1})
		if !xOK || !yOK {
			return nil
		}
		p.Explainf(policy.Float8MatMuls, "%s multiplies float8 operands, and scales the result", g.SourceOf(old))
		b.Origins = graph.MergeOrigins(old.Origins, x.origins, y.origins)
		product := b.Node(graph.MatMul{}, tensor.Float32, old.Shape, x.float8, y.float8)
		return b.Cast(b.Map(graph.Mul, b.Map(graph.Mul, product, x.scale), y.scale), old.DType)
	})
}

// A scaled tensor is float8 × scale. The scale is float32, and has size 1 along the axes of k.
type scaled struct {
	float8, scale *graph.Node
	origins       []int // of the dequantization
}

// asScaled finds that form of n, where moving along axes is what moves along k.
func asScaled(b *graph.Builder, n *graph.Node, axes []int) (s scaled, ok bool) {
	shape := slices.Clone(n.Shape)
	for _, axis := range axes {
		shape[axis] = sym.One
	}
	switch op := n.Op.(type) {
	case graph.Map:
		switch {
		case op.Fn == graph.Cast && n.Args[0].DType == tensor.Float8E4M3:
			s, ok = scaled{float8: n.Args[0], scale: b.Splat(graph.Float(tensor.Float32, 1), shape)}, n.DType.IsFloat()
		case op.Fn == graph.Cast && n.DType.IsFloat() && n.DType != tensor.Float8E4M3:
			s, ok = asScaled(b, n.Args[0], axes)
		case op.Fn == graph.Mul && isUniform(n.Args[1], axes):
			if s, ok = asScaled(b, n.Args[0], axes); ok {
				factor := b.Cast(b.Reindex(n.Args[1], shape, func(i []sym.Expr) []sym.Expr { return i }), tensor.Float32)
				if !isSplatOf(s.scale, 1) {
					factor = b.Map(graph.Mul, s.scale, factor)
				}
				s.scale = factor
			}
		}
	case graph.View:
		inner := axesBehind(n, axes)
		if s, ok = asScaled(b, n.Args[0], inner); ok && op.Mask == nil {
			index := slices.Clone(op.Index)
			for _, axis := range inner {
				index[axis] = sym.Expr{}
			}
			s.float8, s.scale = b.View(s.float8, n.Shape, op), b.View(s.scale, shape, graph.View{Index: index})
		}
		ok = ok && op.Mask == nil
	case graph.Concat:
		s, ok = concatScaled(b, n, op.Axis, axes)
	}
	s.origins = graph.MergeOrigins(s.origins, n.Origins)
	return s, ok
}

func concatScaled(b *graph.Builder, n *graph.Node, along int, axes []int) (whole scaled, ok bool) {
	var float8s, scales []*graph.Node
	for _, arg := range n.Args {
		part, ok := asScaled(b, arg, axes)
		if !ok || slices.Contains(axes, along) {
			return whole, false
		}
		float8s, scales = append(float8s, part.float8), append(scales, part.scale)
		whole.origins = graph.MergeOrigins(whole.origins, part.origins)
	}
	whole.float8, whole.scale = b.Concat(along, float8s...), b.Concat(along, scales...)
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
