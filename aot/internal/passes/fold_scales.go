package passes

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/sym"
)

// foldScales moves multiplications to where they are free: a scalar from a product's operand to
// its epilogue, and a batch norm into the weights and bias of the convolution before it.
func foldScales(g *graph.Graph, p policy.Policy) {
	users := userCounts(g)
	// A convolution, with or without its bias, whose only user is still to come.
	private := map[*graph.Node]bool{}
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		var n *graph.Node
		switch {
		case graph.Is[graph.MatMul](old):
			return hoistScalars(b, old, args)
		case graph.Is[graph.Conv](old) && args[1].IsConstant():
			n = b.Copy(old, args)
		case (graph.IsMap(old, graph.Add) || graph.IsMap(old, graph.Mul)) && private[args[0]] && old.DType.IsFloat():
			vector := constantAlong(b, args[1], 1)
			if vector == nil || (graph.IsMap(old, graph.Mul) && hasInfinity(vector)) {
				return nil
			}
			if n = foldIntoConv(b, old.Op.(graph.Map).Fn, args[0], vector); graph.IsMap(old, graph.Mul) {
				p.Explainf(policy.FoldScales, "%s is folded into a convolution's weights", sourceOf(g, old))
			}
		default:
			return nil
		}
		private[n] = users[old] == 1
		return n
	})
}

func hoistScalars(b *graph.Builder, product *graph.Node, args []*graph.Node) *graph.Node {
	x, xScale := unscaled(b, args[0])
	y, yScale := unscaled(b, args[1])
	if x == args[0] && y == args[1] {
		return nil
	}
	b.Origins = graph.MergeOrigins(product.Origins, args[0].Base().Origins, args[1].Base().Origins)
	return b.Map(graph.Mul, b.Copy(product, []*graph.Node{x, y}), b.Number(product.DType, xScale*yScale))
}

// unscaled writes n as bare × scale. A scale far from 1 stays: it may be what keeps n in the range
// of a 16-bit type.
func unscaled(b *graph.Builder, n *graph.Node) (bare *graph.Node, scale float64) {
	if view, ok := n.Op.(graph.View); ok && view.Mask == nil {
		if bare, scale = unscaled(b, n.Args[0]); bare != n.Args[0] {
			return b.Copy(n, []*graph.Node{bare}), scale
		}
	}
	if !n.IsConstant() && (graph.IsMap(n, graph.Mul) || graph.IsMap(n, graph.Div)) {
		scale, ok := splatValue(n.Args[1])
		if graph.IsMap(n, graph.Div) {
			scale = 1 / scale
		}
		if ok && math.Abs(scale) >= 1.0/64 && math.Abs(scale) <= 1 {
			return n.Args[0], scale
		}
	}
	return n, 1
}

// constantAlong returns n as a vector, if it is a constant that varies along axis alone.
func constantAlong(b *graph.Builder, n *graph.Node, axis int) *graph.Node {
	view, ok := n.Op.(graph.View)
	if !ok || view.Mask != nil || !n.Args[0].IsConstant() || len(n.Shape[axis].Vars()) > 0 {
		return nil
	}
	channel := graph.Coords(n.Shape)[axis]
	for _, index := range view.Index {
		if slices.ContainsFunc(index.Vars(), func(v sym.Expr) bool { return v != channel }) {
			return nil
		}
	}
	return b.Reindex(n, n.Shape[axis:axis+1], func(i []sym.Expr) []sym.Expr {
		return graph.With(make([]sym.Expr, n.Rank()), axis, i[0])
	})
}

// hasInfinity reports whether a constant has a factor that would turn terms of both signs into NaN.
func hasInfinity(vector *graph.Node) bool {
	values, err := eval.Constant(vector)
	if err != nil {
		graph.Failf("%v", err)
	}
	for i := range values.Len() {
		if math.IsInf(values.Float(i), 0) {
			return true
		}
	}
	return false
}

// foldIntoConv returns fn(n, vector) as a convolution plus at most a bias, which is what n is.
func foldIntoConv(b *graph.Builder, fn graph.Fn, n, vector *graph.Node) *graph.Node {
	along := func(vector *graph.Node, shape graph.Shape, axis int) *graph.Node {
		return b.Reindex(vector, shape, func(i []sym.Expr) []sym.Expr { return i[axis : axis+1] })
	}
	b.Origins = graph.MergeOrigins(n.Origins, b.Origins)
	conv, bias := n, vector
	if !graph.Is[graph.Conv](n) {
		conv, bias = n.Args[0], b.Map(fn, constantAlong(b, n.Args[1], 1), vector)
	}
	if fn == graph.Mul {
		weights := conv.Args[1]
		scaled := b.Copy(conv, []*graph.Node{conv.Args[0], b.Map(graph.Mul, weights, along(vector, weights.Shape, 0))})
		if conv == n {
			return scaled
		}
		conv = scaled
	}
	return b.Map(graph.Add, conv, along(bias, conv.Shape, 1))
}
