package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	// byteVector is how many 8-bit elements tensor cores are fed at a time.
	byteVector = 16
	// maxExactDepth is the most terms that int32 is sure to hold, each a product of two numbers below 2^8.
	maxExactDepth = 1 << 15
)

// float8MatMuls multiplies dequantized operands as the float8 that they came from. Their scales, which
// must not vary along k, move to the epilogue.
func float8MatMuls(g *graph.Graph, p policy.Policy) {
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		x, y, ok := scaledOperands(b, old, args)
		if !ok || !graph.Is[graph.MatMul](old) || x.values.DType != tensor.Float8E4M3 {
			return nil
		}
		p.Explainf(policy.Float8MatMuls, "%s multiplies float8 operands, and scales the result", g.SourceOf(old))
		b.Origins = graph.MergeOrigins(old.Origins, x.origins, y.origins)
		product := b.Node(graph.MatMul{}, tensor.Float32, old.Shape, x.values, y.values)
		return b.Cast(b.Map(graph.Mul, b.Map(graph.Mul, product, x.scale), y.scale), old.DType)
	})
}

// integerProducts does the same for 8-bit integers, in convolutions too. Their sums are exact, so the
// zero points can move as well:
//
//	Σ (x - zx)(y - zy) = Σ xy - zx Σ (y - zy) - zy Σ x
func integerProducts(g *graph.Graph, p policy.Policy) {
	ofAttention := graph.AttentionProducts(g.Nodes())
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		x, y, ok := scaledOperands(b, old, args)
		if !ok || x.values.DType != tensor.Int8 || ofAttention[old] {
			return nil
		}
		p.Explainf(policy.IntegerProducts, "%s multiplies 8-bit integers", g.SourceOf(old))
		b.Origins = graph.MergeOrigins(old.Origins, x.origins, y.origins)
		sum := integerMatMul
		if graph.Is[graph.Conv](old) {
			sum = integerConv
		}
		sums, alongResult := sum(b, old, x, y)
		if x.hasZero() {
			_, axes := depthAxes(old)
			centred := b.Cast(y.values, tensor.Int32)
			if y.hasZero() {
				centred = b.Map(graph.Sub, centred, y.zero)
			}
			sums = b.Map(graph.Sub, sums, b.Map(graph.Mul, alongResult(b.Reduce(graph.Add, centred, axes...)), x.zero))
		}
		if !old.DType.IsFloat() {
			return sums
		}
		// x's scale comes last, as it does where foldScales has moved it, so that such layers share a kernel.
		return b.Cast(times(b, times(b, b.Cast(sums, tensor.Float32), alongResult(y.scale)), x.scale), old.DType)
	})
}

// depthAxes returns the axes of a contraction's operands along which k moves.
func depthAxes(n *graph.Node) (x, y []int) {
	if graph.Is[graph.Conv](n) {
		return graph.Axes(1, n.Rank()), graph.Axes(1, n.Rank())
	}
	return []int{n.Rank() - 1}, []int{n.Rank() - 2}
}

// scaledOperands returns the operands of n if it is a product that tensor cores can make of their 8 bits.
func scaledOperands(b *graph.Builder, n *graph.Node, args []*graph.Node) (x, y scaled, ok bool) {
	conv, isConv := n.Op.(graph.Conv)
	if !n.IsContraction() || graph.Is[graph.Attention](n) || n.IsConstant() || (isConv && (conv.Transposed || conv.Real != nil)) {
		return x, y, false
	}
	xAxes, yAxes := depthAxes(n)
	if !args[1].Shape[yAxes[0]].MultipleOf(byteVector) || (n.DType != tensor.Int32 && graph.Arithmetic(n.DType) != tensor.Float32) {
		return x, y, false
	}
	x, xOK := asScaled(b, args[0], xAxes)
	y, yOK := asScaled(b, args[1], yAxes)
	if !xOK || !yOK || x.values.DType != y.values.DType {
		return x, y, false
	}
	// An int32 product wraps as the model's own does.
	_, depth := sym.Product(graph.Pick(args[1].Shape, yAxes)...).Bounds()
	return x, y, x.values.DType.IsFloat() || !n.DType.IsFloat() || depth <= maxExactDepth
}

// integerMatMul returns Σ xy - zy Σ x, and how to spread over it what y has for each column.
func integerMatMul(b *graph.Builder, old *graph.Node, x, y scaled) (*graph.Node, func(*graph.Node) *graph.Node) {
	sums := b.Node(graph.MatMul{}, tensor.Int32, old.Shape, x.values, y.values)
	if y.hasZero() {
		rows := b.Reduce(graph.Add, b.Cast(x.values, tensor.Int32), old.Rank()-1)
		sums = b.Map(graph.Sub, sums, b.Map(graph.Mul, rows, y.zero))
	}
	return sums, func(n *graph.Node) *graph.Node { return n }
}

// integerConv is integerMatMul for a convolution.
func integerConv(b *graph.Builder, old *graph.Node, x, weights scaled) (*graph.Node, func(*graph.Node) *graph.Node) {
	conv, input, rank := old.Op.(graph.Conv), x.values, old.Rank()
	perChannel := func(n *graph.Node) *graph.Node { return b.Transpose(n, append([]int{1, 0}, graph.Axes(2, rank)...)) }
	if x.hasZero() {
		input = padWithZeroPoint(b, old, x)
		conv.Pads = make([]sym.Expr, len(conv.Pads))
	}
	sums := b.Node(conv, tensor.Int32, old.Shape, input, weights.values)
	if weights.hasZero() {
		groups := sym.Const(conv.Groups)
		byGroup := b.Reshape(b.Cast(input, tensor.Int32), slices.Concat(graph.Shape{input.Shape[0], groups, weights.values.Shape[1]}, input.Shape[2:]))
		pixels := b.Reshape(b.Reduce(graph.Add, byGroup, 2), graph.With(input.Shape, 1, groups))
		ones := b.Splat(graph.Int(tensor.Int32, 1), append(graph.Shape{groups, sym.One}, weights.values.Shape[2:]...))
		windows := b.Reindex(b.Conv(pixels, ones, conv, old.Shape[2:]), old.Shape, func(i []sym.Expr) []sym.Expr {
			return graph.With(i, 1, i[1].Div(old.Shape[1].Div(groups)))
		})
		sums = b.Map(graph.Sub, sums, b.Map(graph.Mul, windows, perChannel(weights.zero)))
	}
	return sums, perChannel
}

// padWithZeroPoint returns all that a convolution reads of x.
func padWithZeroPoint(b *graph.Builder, n *graph.Node, x scaled) *graph.Node {
	conv, shape := n.Op.(graph.Conv), slices.Clone(x.values.Shape)
	for axis, taps := range n.Args[1].Shape[2:] {
		shape[2+axis] = n.Shape[2+axis].Offset(-1).Scale(conv.Strides[axis]).Add(taps.Offset(-1).Scale(conv.Dilations[axis])).Offset(1)
	}
	index := graph.Coords(shape)
	for axis, pad := range conv.Pads {
		index[2+axis] = index[2+axis].Sub(pad)
	}
	mask := graph.Inside(x.values.Shape, index)
	if len(mask) == 0 {
		return x.values
	}
	padded := func(n *graph.Node) *graph.Node {
		return b.View(n, shape, graph.View{Index: index, Mask: mask, Fill: graph.Int(n.DType, 0)})
	}
	inside := padded(b.Splat(graph.Int(tensor.Bool, 1), x.values.Shape))
	return b.Map(graph.Select, inside, padded(x.values), b.Cast(x.zero, tensor.Int8))
}
