package passes

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/narrowing"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// foldScales moves multiplications to where they are free: a scalar from a product's operand to
// its epilogue, and a batch norm into the weights and bias of the convolution before it.
func foldScales(g *graph.Graph, p policy.Policy) {
	users, analysis := userCounts(g), narrowing.Of(g)
	// The convolutions, with all that has been folded into them, whose only user is still to come.
	private := map[*graph.Node]biasedConv{}
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		var c biasedConv
		switch {
		case graph.Is[graph.MatMul](old):
			return hoistScalars(b, old, args)
		case graph.Is[graph.Conv](old) && args[1].IsConstant() && old.DType.IsFloat():
			c = biasedConv{conv: b.Copy(old, args), dtype: old.DType}
		// Where a large mean is taken away, the rounding of scaled weights would be magnified.
		case graph.Is[graph.Map](old) && private[args[0]].conv != nil && !analysis.IsCentring(old):
			b.Origins = graph.MergeOrigins(args[0].Origins, b.Origins)
			if c = private[args[0]].then(b, old, args); c.conv == nil {
				b.Origins = old.Origins
				return nil
			} else if graph.IsMap(old, graph.Mul) {
				p.Explainf(policy.FoldScales, "%s is folded into a convolution's weights", g.SourceOf(old))
			}
		default:
			return nil
		}
		n := c.node(b)
		if delete(private, n); users[old] == 1 {
			private[n] = c
		}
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

// A biasedConv is a convolution of constant weights, widened to dtype, plus a vector or nothing.
type biasedConv struct {
	conv, bias *graph.Node
	dtype      tensor.DType
}

func (c biasedConv) node(b *graph.Builder) *graph.Node {
	n := b.Cast(c.conv, c.dtype)
	if c.bias == nil {
		return n
	}
	return b.Map(graph.Add, n, spreadAlong(b, c.bias, n.Shape, 1))
}

// then returns c after the Map step, or the zero value if that cannot be folded into it.
func (c biasedConv) then(b *graph.Builder, step *graph.Node, args []*graph.Node) biasedConv {
	fn, wide := step.Op.(graph.Map).Fn, graph.Arithmetic(c.dtype)
	if fn == graph.Cast && step.DType == wide {
		if c.dtype = wide; c.bias != nil {
			c.bias = b.Cast(c.bias, wide)
		}
		return c
	}
	if fn != graph.Add && fn != graph.Sub && fn != graph.Mul {
		return biasedConv{}
	}
	vector := constantAlong(b, args[1], 1)
	switch {
	case vector == nil || (fn == graph.Mul && hasInfinity(vector)):
		return biasedConv{}
	case c.bias != nil:
		c.bias = b.Map(fn, c.bias, vector)
	case fn == graph.Add:
		c.bias = vector
	case fn == graph.Sub:
		c.bias = b.Map(fn, b.Number(c.dtype, 0), vector)
	}
	if fn == graph.Mul {
		weights := c.conv.Args[1]
		scaled := b.Map(graph.Mul, b.Cast(weights, c.dtype), spreadAlong(b, vector, weights.Shape, 0))
		if weights.DType == tensor.Float16 && !narrowing.FitsHalf(scaled) {
			return biasedConv{}
		}
		c.conv = b.Copy(c.conv, []*graph.Node{c.conv.Args[0], b.Cast(scaled, weights.DType)})
	}
	return c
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

func spreadAlong(b *graph.Builder, vector *graph.Node, shape graph.Shape, axis int) *graph.Node {
	return b.Reindex(vector, shape, func(i []sym.Expr) []sym.Expr { return i[axis : axis+1] })
}
