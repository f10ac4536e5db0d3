package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A stretch is what a Resize does to one axis. Positions are exact fractions, so every sample is
// a view of the input and rounding cannot move it to a neighbour.
type stretch struct {
	axis       int
	from, to   sym.Expr
	scale      ratio
	start, end ratio // the region of interest, as shares of the axis
}

func resize(c *call) *graph.Node {
	x := c.in(0)
	mode := c.choice("mode", "nearest", "linear", "cubic", "bilinear")
	y := x
	if mode != "nearest" && !x.DType.IsFloat() {
		y = c.Cast(x, tensor.Float64)
	}
	stretches := c.stretches(x)
	for _, s := range stretches {
		c.Require(s.from.Offset(-1), "axis %d has size %v, which must not be 0", s.axis, s.from)
		CheckShape(graph.With(y.Shape, s.axis, s.to))
		if mode == "nearest" {
			y = c.nearest(y, s)
		} else {
			y = c.interpolate(y, s, mode == "cubic")
		}
	}
	if y.DType != x.DType {
		y = c.saturate(c.Map(graph.Round, y), x.DType)
	}
	for _, s := range stretches {
		if c.transformation() == "tf_crop_and_resize" {
			at := c.source(s, graph.Coords(y.Shape)[s.axis])
			room := c.Iota(y.Shape, sym.Min(at.num, s.from.Offset(-1).Mul(at.den).Sub(at.num)))
			y = c.where(c.less(room, c.like(room, 0)), c.like(y, c.float("extrapolation_value", 0)), y)
		}
	}
	return y
}

// isUpsample reports whether the node has the form from before opset 11: scales and nothing else.
func (c *call) isUpsample() bool { return c.Opset < 11 || c.Operator == "Upsample" }

func (c *call) transformation() string {
	if c.isUpsample() {
		return "asymmetric"
	}
	return c.choice("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
		"align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize")
}

// stretches returns the axes that change.
func (c *call) stretches(x *graph.Node) []stretch {
	all := lists.Each(c.axesOr(len(c.Inputs), x, x.Rank()), func(axis int) stretch {
		return stretch{axis: axis, from: x.Shape[axis], start: whole(sym.Expr{}), end: whole(sym.One)}
	})
	if sizes := c.sizes(3, ""); len(sizes) > 0 {
		c.stretchToSizes(all, c.checked(needLength("sizes", sizes, len(all))))
	} else {
		for k, scale := range needLength("scales", c.scales(), len(all)) {
			c.Require(scale.num.Offset(-1), "scales must be positive")
			length := whole(all[k].from).mul(scale)
			all[k].scale, all[k].to = scale, c.scaledLength(all[k].from, scale)
			if c.transformation() == "align_corners" {
				slack := sym.Min(length.num.Mod(length.den).Scale(-1), all[k].to.Sub(length.floor()))
				c.Require(slack, "align_corners needs a whole length, but %v times %v/%v is not one in float32, "+
					"and versions of ONNX disagree on the result; give sizes instead of scales", all[k].from, scale.num, scale.den)
			}
		}
	}
	if c.transformation() == "tf_crop_and_resize" {
		region := needLength("roi", fractions(c.floats(1)), 2*len(all))
		for k := range all {
			all[k].start, all[k].end = region[k], region[len(all)+k]
		}
	}
	return slices.DeleteFunc(all, func(s stretch) bool {
		return s.to == s.from && s.scale == whole(sym.One) && s.start.num.IsZero() && s.end == whole(sym.One)
	})
}

func (c *call) scales() []ratio {
	input := 2
	if c.isUpsample() {
		input = 1
	}
	switch {
	case c.has("scales"):
		return fractions(lists.Each(required[[]float32](c, "scales"), func(v float32) float64 { return float64(v) }))
	case c.in(input).IsConstant():
		return fractions(c.floats(input))
	}
	return c.elements(input)
}

func fractions(values []float64) []ratio {
	return lists.Each(values, func(v float64) ratio {
		r, ok := simplest(v)
		if !ok {
			graph.Failf("%g is out of range for a scale or a region", v)
		}
		return r
	})
}

func (c *call) stretchToSizes(all []stretch, sizes []sym.Expr) {
	for k, size := range sizes {
		all[k].to, all[k].scale = size, over(size, all[k].from)
	}
	policy := c.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	if policy == "stretch" {
		return
	}
	extreme, scale := sym.Min, all[0].scale
	if policy == "not_smaller" {
		extreme = sym.Max
	}
	for _, s := range all[1:] {
		scale = over(extreme(scale.num.Mul(s.scale.den), s.scale.num.Mul(scale.den)), scale.den.Mul(s.scale.den))
	}
	for k, s := range all {
		all[k].scale, all[k].to = scale, whole(s.from).mul(scale).add(half).floor()
	}
}

// source returns the position in the input of output element i.
func (c *call) source(s stretch, i sym.Expr) ratio {
	centre := whole(i).add(half).div(s.scale)
	several := whole(isPositive(s.to.Offset(-1))) // 0 if the output is one element
	share := over(i, sym.Max(s.to.Offset(-1), sym.One))
	last := whole(s.from.Offset(-1))
	switch c.transformation() {
	case "half_pixel":
		return centre.sub(half)
	case "half_pixel_symmetric":
		return centre.sub(half).add(whole(s.from).sub(whole(s.to).div(s.scale)).mul(half))
	case "pytorch_half_pixel":
		return centre.sub(half).mul(several)
	case "tf_half_pixel_for_nn":
		return centre
	case "align_corners":
		return share.mul(last)
	case "tf_crop_and_resize":
		share = share.add(whole(sym.One).sub(several).mul(half))
		return s.start.add(share.mul(s.end.sub(s.start))).mul(last)
	}
	return whole(i).div(s.scale)
}

// sample reads x at a position along the stretched axis, repeating its edges.
func (c *call) sample(x *graph.Node, s stretch, shape graph.Shape, at sym.Expr) *graph.Node {
	return c.Reindex(x, shape, func(i []sym.Expr) []sym.Expr {
		return graph.With(i[:x.Rank()], s.axis, clamp(at, sym.Expr{}, s.from.Offset(-1)))
	})
}

func (c *call) nearest(x *graph.Node, s stretch) *graph.Node {
	shape := graph.With(x.Shape, s.axis, s.to)
	at := c.source(s, graph.Coords(shape)[s.axis])
	rounding := c.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
	switch {
	case c.isUpsample() && !sym.LessEqual(s.scale.den, s.scale.num), rounding == "ceil":
		return c.sample(x, s, shape, at.ceil())
	case c.isUpsample(), rounding == "floor":
		return c.sample(x, s, shape, at.floor())
	case rounding == "round_prefer_ceil":
		return c.sample(x, s, shape, at.add(half).floor())
	}
	return c.sample(x, s, shape, at.sub(half).ceil())
}

func (c *call) interpolate(x *graph.Node, s stretch, cubic bool) *graph.Node {
	radius := int64(1)
	if cubic {
		radius = 2
	}
	shape := graph.With(x.Shape, s.axis, s.to)
	if c.flag("antialias") && !sym.LessEqual(s.scale.den, s.scale.num) {
		// Shrinking widens the filter. Its taps are then many, so they get an axis of their own.
		squeeze := over(sym.Min(s.scale.num, s.scale.den), s.scale.den)
		reach, taps := whole(sym.Const(radius)).div(squeeze).ceil(), x.Rank()
		shape = c.checked(append(shape, reach.Scale(2)))
		value, weight := c.weighted(x, s, shape, graph.Coords(shape)[taps].Sub(reach).Offset(1), squeeze, cubic)
		return c.drop(c.sum(c.weigh(value, c.div(weight, c.sum(weight, taps))), taps), taps)
	}
	var sum, total *graph.Node
	for tap := 1 - radius; tap <= radius; tap++ {
		value, weight := c.weighted(x, s, shape, sym.Const(tap), whole(sym.One), cubic)
		sum, total = c.addOptional(c.weigh(value, weight), sum), c.addOptional(weight, total)
	}
	if c.flag("exclude_outside") {
		return c.div(sum, c.Cast(total, x.DType))
	}
	return sum
}

// weigh returns a tap's term. One of weight 0 is outside the filter, so not even a NaN there counts.
func (c *call) weigh(value, weight *graph.Node) *graph.Node {
	weight = c.Expand(c.Cast(weight, value.DType), value.Shape)
	return c.where(c.Map(graph.Equal, weight, c.like(weight, 0)), c.like(value, 0), c.mul(value, weight))
}

// weighted returns the input element that lies tap places after each source position's floor, and
// its weight under a filter whose distances are multiplied by squeeze.
func (c *call) weighted(x *graph.Node, s stretch, shape graph.Shape, tap sym.Expr, squeeze ratio, cubic bool) (value, weight *graph.Node) {
	line := graph.With(append(ones(x.Rank()), shape[x.Rank():]...), s.axis, s.to)
	source := c.source(s, graph.Coords(line)[s.axis])
	at := source.floor().Add(tap)
	gap := whole(tap).sub(ratio{source.num.Mod(source.den), source.den}).mul(squeeze)
	float := func(e sym.Expr) *graph.Node { return c.Cast(c.Iota(line, e), graph.Arithmetic(x.DType)) }
	distance := c.Map(graph.Abs, c.div(float(gap.num), float(gap.den)))
	if weight = c.linearFilter(distance); cubic {
		weight = c.cubicFilter(distance, c.float("cubic_coeff_a", -0.75))
	}
	if c.flag("exclude_outside") {
		weight = c.mul(weight, float(isPositive(sym.Min(at.Offset(1), s.from.Sub(at)))))
	}
	return c.sample(x, s, shape, at), weight
}

func (c *call) linearFilter(d *graph.Node) *graph.Node {
	return c.Map(graph.Max, c.sub(c.like(d, 1), d), c.like(d, 0))
}

// cubicFilter is Keys' convolution kernel at distance d.
func (c *call) cubicFilter(d *graph.Node, a float64) *graph.Node {
	d = c.Map(graph.Min, d, c.like(d, 2))
	near := c.plus(c.mul(c.plus(c.times(d, a+2), -(a+3)), c.mul(d, d)), 1)
	far := c.times(c.mul(c.plus(d, -1), c.mul(c.plus(d, -2), c.plus(d, -2))), a)
	return c.where(c.less(d, c.like(d, 1)), near, far)
}

// saturate converts whole floats to the nearest value of an integer type.
func (c *call) saturate(x *graph.Node, dtype tensor.DType) *graph.Node {
	lowest, highest := graph.Max.Identity(dtype).Float(), graph.Min.Identity(dtype).Float()
	return c.Cast(c.clamp(x, lowest, highest), dtype)
}
