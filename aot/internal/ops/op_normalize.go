package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// normalized is x with its spread removed and, if it was centred, its mean.
type normalized struct{ y, mean, inverseSpread *graph.Node }

func (c *call) normalize(x *graph.Node, centre bool, epsilon float64, axes []int) (n normalized) {
	if needFloat(x); centre {
		n.mean = c.mean(x, axes...)
		x = c.sub(x, n.mean)
	}
	n.inverseSpread = c.Map(graph.Rsqrt, c.plus(c.mean(c.mul(x, x), axes...), c.float("epsilon", epsilon)))
	n.y = c.mul(x, n.inverseSpread)
	return n
}

// affine scales and shifts x. The result has the scale's type; shift may be nil.
func (c *call) affine(x, scale, shift *graph.Node) *graph.Node {
	y := c.mul(c.Cast(x, scale.DType), c.Expand(scale, x.Shape))
	if shift == nil {
		return y
	}
	return c.add(y, c.Expand(shift, x.Shape))
}

// giveStatistic sets an output that holds a mean or a spread, if there is one.
func (c *call) giveStatistic(i int, n *graph.Node) {
	if c.wants(i) && n != nil {
		c.give(i, c.Cast(n, c.dtype("stash_type", tensor.Float32)))
	}
}

func layerNorm(c *call) *graph.Node {
	x := c.in(0)
	n := c.normalize(x, true, 1e-5, graph.Axes(c.axis(x, -1), x.Rank()))
	c.giveStatistic(1, n.mean)
	c.giveStatistic(2, n.inverseSpread)
	return c.affine(n.y, c.in(1), c.optional(2))
}

func rmsNorm(c *call) *graph.Node {
	x := c.in(0)
	n := c.normalize(x, false, 1e-5, graph.Axes(c.axis(x, -1), x.Rank()))
	c.giveStatistic(1, n.inverseSpread)
	return c.affine(n.y, c.in(1), nil)
}

// skipNorm takes (x, skip, scale, shift, bias) if it centres, and otherwise has no shift.
func skipNorm(centre bool) definition {
	return func(c *call) *graph.Node {
		shift, bias := c.optional(3), c.optional(4)
		if !centre {
			shift, bias = nil, c.optional(3)
		}
		x := c.add(c.addOptional(c.ranked(0, 1, MaxRank), bias), c.in(1))
		n := c.normalize(x, centre, 1e-12, []int{x.Rank() - 1})
		c.giveStatistic(1, n.mean)
		c.giveStatistic(2, n.inverseSpread)
		c.give(3, x)
		return c.affine(n.y, c.in(2), shift)
	}
}

// perChannel returns input i, a value for each channel, ready to broadcast over x.
func (c *call) perChannel(i int, x *graph.Node) *graph.Node {
	return c.along(c.Conform(c.in(i), x.Shape[1:2]), 1, x.Rank())
}

func instanceNorm(c *call) *graph.Node {
	x := c.ranked(0, 2, MaxRank)
	if image := c.ungrouped(x); image != nil {
		y := c.normalizeGroups(image, x.Shape[1])
		return c.Reshape(c.affine(y, c.forEachChannel(c.perChannel(1, x), y), c.forEachChannel(c.perChannel(2, x), y)), x.Shape)
	}
	return c.affine(c.normalize(x, true, 1e-5, graph.Axes(2, x.Rank())).y, c.perChannel(1, x), c.perChannel(2, x))
}

// ungrouped returns the tensor whose channels were reshaped into x's groups, as PyTorch exports a
// group norm, or nil.
func (c *call) ungrouped(x *graph.Node) *graph.Node {
	if !x.IsReshape() || x.Args[0].Rank() < 3 || x.Args[0].Shape[0] != x.Shape[0] {
		return nil
	}
	if _, ok := x.Args[0].Shape[1].Quotient(x.Shape[1]); !ok {
		return nil
	}
	return x.Args[0]
}

// forEachChannel repeats a value for each group of x's channels, ready to broadcast over x.
func (c *call) forEachChannel(perGroup, x *graph.Node) *graph.Node {
	shape := graph.With(graph.With(ones(x.Rank()), 0, perGroup.Shape[0]), 1, x.Shape[1])
	return c.Reindex(perGroup, shape, func(i []sym.Expr) []sym.Expr {
		return append([]sym.Expr{i[0], i[1].Div(x.Shape[1].Div(perGroup.Shape[1]))}, make([]sym.Expr, perGroup.Rank()-2)...)
	})
}

// normalizeGroups averages a large x over pixels and then over each group's channels, which reads
// it well in any order of its axes. A small one is better served by a single launch.
func (c *call) normalizeGroups(x *graph.Node, groups sym.Expr) *graph.Node {
	const large = 1 << 18
	grouped := graph.Shape{x.Shape[0], groups, c.quotient(x.Shape[1], groups)}
	if x.TypicalSize() < large {
		rows := c.Reshape(x, graph.With(grouped, 2, grouped[2].Mul(sym.Product(x.Shape[2:]...))))
		return c.Reshape(c.normalize(rows, true, 1e-5, []int{2}).y, x.Shape)
	}
	mean := func(n *graph.Node) *graph.Node {
		total := c.sum(c.Reshape(c.sum(n, graph.Axes(2, n.Rank())...), grouped), 2)
		return c.divideBy(total, grouped[2].Mul(sym.Product(n.Shape[2:]...)))
	}
	x = c.sub(x, c.forEachChannel(mean(needFloat(x)), x))
	return c.mul(x, c.forEachChannel(c.Map(graph.Rsqrt, c.plus(mean(c.mul(x, x)), c.float("epsilon", 1e-5))), x))
}

func groupNorm(c *call) *graph.Node {
	x, groups := c.ranked(0, 2, MaxRank), sym.Const(c.count("num_groups"))
	y := c.normalizeGroups(x, groups)
	if c.Opset < 21 && c.in(1).Size() == groups { // one scale for each group
		perGroup := func(i int) *graph.Node { return c.forEachChannel(c.Reshape(c.in(i), graph.Shape{sym.One, groups}), x) }
		return c.affine(y, perGroup(1), perGroup(2))
	}
	return c.affine(y, c.perChannel(1, x), c.perChannel(2, x))
}

// batchNorm subtracts the mean before it scales, and rounds only its result, since the mean may be far
// above the spread.
func batchNorm(c *call) *graph.Node {
	x := needFloat(c.ranked(0, 1, MaxRank))
	if x.Rank() == 1 { // a batch of one channel
		c.Inputs[0] = c.insert(x, 1)
		return c.drop(batchNorm(c), 1)
	}
	if c.flag("training_mode") && x.IsConstant() {
		return standardizeWeights(c, x)
	} else if c.flag("training_mode") || c.wants(1) {
		failTraining()
	}
	parameter := func(i int) *graph.Node {
		if c.int("spatial", 1) == 0 {
			return c.Cast(c.Conform(c.in(i), x.Shape[1:]), graph.Arithmetic(x.DType))
		}
		return c.Cast(c.perChannel(i, x), graph.Arithmetic(x.DType))
	}
	scale := c.div(parameter(1), c.Map(graph.Sqrt, c.plus(parameter(4), c.float("epsilon", 1e-5))))
	return c.Cast(c.affine(c.sub(c.Cast(x, scale.DType), parameter(3)), scale, parameter(2)), x.DType)
}

// standardizeWeights is a batch norm in training mode, which timm applies to weights at inference.
func standardizeWeights(c *call, x *graph.Node) *graph.Node {
	axes, momentum := append([]int{0}, graph.Axes(2, x.Rank())...), c.float("momentum", 0.9)
	n := c.normalize(x, true, 1e-5, axes)
	deviation := c.sub(x, n.mean)
	for i, statistic := range []*graph.Node{n.mean, c.mean(c.mul(deviation, deviation), axes...)} {
		running := c.in(3 + i)
		c.give(1+i, c.add(c.times(running, momentum), c.times(c.Cast(c.Reshape(statistic, running.Shape), running.DType), 1-momentum)))
	}
	return c.affine(n.y, c.perChannel(1, x), c.perChannel(2, x))
}

func meanVarianceNorm(c *call) *graph.Node {
	x, listed := c.Cast(needFloat(c.in(0)), graph.Arithmetic(c.in(0).DType)), []int64{0, 2, 3}
	if c.has("axes") {
		listed = c.ints("axes")
	}
	folded := axes(listed, x.Rank())
	if len(folded) == 0 {
		folded = graph.Axes(0, x.Rank())
	}
	x = c.sub(x, c.mean(x, folded...))
	return c.Cast(c.div(x, c.plus(c.Map(graph.Sqrt, c.mean(c.mul(x, x), folded...)), c.float("epsilon", 1e-9))), c.in(0).DType)
}

func lpNorm(c *call) *graph.Node {
	x, norm := needFloat(c.in(0)), normL2
	if p := c.int("p", 2); p == 1 {
		norm = normL1
	} else if p != 2 {
		graph.Failf("p must be 1 or 2, not %d", p)
	}
	length, zero := norm(c, x, c.axis(x, -1)), c.like(x, 0)
	return c.where(c.Map(graph.Equal, length, zero), zero, c.div(x, length))
}

func localResponseNorm(c *call) *graph.Node {
	x, size := needFloat(c.ranked(0, 2, MaxRank)), c.count("size")
	rank := x.Rank()
	near := c.Padded(x, append(x.Shape[:rank:rank], sym.Const(size)), graph.Float(x.DType, 0), func(i []sym.Expr) []sym.Expr {
		return graph.With(i[:rank], 1, i[1].Add(i[rank]).Offset(-(size-1)/2))
	})
	base := c.plus(c.times(c.drop(sumSquare(c, near, rank), rank), c.float("alpha", 1e-4)/float64(size)), c.float("bias", 1))
	return c.div(x, c.Map(graph.Pow, base, c.like(x, c.float("beta", 0.75))))
}
