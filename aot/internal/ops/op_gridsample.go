package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A gridTap is one input element along one axis that a sample draws on.
type gridTap struct {
	index  *graph.Node // always in range
	weight *graph.Node // nil for 1
	inside *graph.Node // nil unless an element outside counts as 0
}

func gridSample(c *call) *graph.Node {
	const mostAxes = 3 // the taps are unrolled
	x := c.ranked(0, 3, 2+mostAxes)
	n := x.Rank() - 2
	grid := needFloat(c.ranked(1, x.Rank(), x.Rank()))
	grid = c.Conform(grid, slices.Concat(x.Shape[:1], grid.Shape[1:n+1], sym.Consts(int64(n))))
	grid = c.Cast(grid, graph.Arithmetic(grid.DType))
	shape := slices.Concat(x.Shape[:2], grid.Shape[1:n+1])
	CheckShape(shape)

	taps := lists.Each(graph.Axes(0, n), func(k int) []gridTap { // the grid lists the last axis first
		c.Require(x.Shape[2+k].Offset(-1), "axis %d has size %v, which must not be 0", 2+k, x.Shape[2+k])
		return c.gridTaps(c.insert(c.drop(c.Slice(grid, n+1, sym.Const(int64(n-1-k)), sym.One, 1), n+1), 1), x.Shape[2+k])
	})
	return c.Cast(c.blend(x, shape, taps), x.DType)
}

// blend sums over the taps of x's last axes. Its other axes are the first of shape.
func (c *call) blend(x *graph.Node, shape graph.Shape, taps [][]gridTap) *graph.Node {
	lead := x.Rank() - len(taps)
	var blend func(coords []*graph.Node) *graph.Node
	blend = func(coords []*graph.Node) (sum *graph.Node) {
		if len(coords) == x.Rank() {
			return c.read(x, shape, coords)
		}
		for _, tap := range taps[len(coords)-lead] {
			value := blend(append(slices.Clone(coords), tap.index))
			if tap.weight != nil {
				value = c.mul(c.Cast(value, tap.weight.DType), tap.weight)
			}
			if tap.inside != nil {
				value = c.where(tap.inside, value, c.like(value, 0))
			}
			sum = c.addOptional(value, sum)
		}
		return sum
	}
	return blend(c.grid(shape, 0, lead))
}

// gridTaps returns the taps for coordinates that run from -1 to 1 over an axis of the given size.
func (c *call) gridTaps(coordinate *graph.Node, size sym.Expr) []gridTap {
	span, shift := size, -0.5
	if c.flag("align_corners") {
		span, shift = size.Offset(-1), 0
	}
	at := c.plus(c.mul(c.times(c.plus(coordinate, 1), 0.5), c.Cast(c.Iota(nil, span), coordinate.DType)), shift)
	mode := c.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic")
	if mode == "nearest" {
		return []gridTap{c.gridTap(c.Map(graph.Round, c.clamp(at, -MaxElements, MaxElements)), size)}
	}
	if mode == "cubic" || mode == "bicubic" {
		return c.filterTaps(at, size, func(d *graph.Node) *graph.Node { return c.cubicFilter(d, -0.75) }, 2)
	}
	return c.filterTaps(at, size, c.linearFilter, 1)
}

// filterTaps returns the taps within radius of a position, in elements, weighted by their distance.
func (c *call) filterTaps(at *graph.Node, size sym.Expr, filter func(distance *graph.Node) *graph.Node, radius float64) (taps []gridTap) {
	at = c.clamp(at, -MaxElements, MaxElements)
	for offset := 1 - radius; offset <= radius; offset++ {
		position := c.plus(c.Map(graph.Floor, at), offset)
		tap := c.gridTap(position, size)
		tap.weight = filter(c.Map(graph.Abs, c.sub(at, position)))
		taps = append(taps, tap)
	}
	return taps
}

// gridTap brings a whole position into range as the padding mode says.
func (c *call) gridTap(position *graph.Node, size sym.Expr) gridTap {
	index, last := c.Cast(position, tensor.Int64), size.Offset(-1)
	padding := c.choice("padding_mode", "zeros", "border", "reflection")
	if padding == "reflection" {
		period, mirror := size.Scale(2), size.Add(last)
		if c.flag("align_corners") {
			period, mirror = sym.Max(last.Scale(2), sym.One), last.Scale(2)
		}
		index = c.floorMod(index, c.Iota(nil, period))
		return gridTap{index: c.Map(graph.Min, index, c.sub(c.Iota(nil, mirror), index))}
	}
	tap := gridTap{index: c.Map(graph.Min, c.Map(graph.Max, index, c.like(index, 0)), c.Iota(nil, last))}
	if padding == "zeros" {
		tap.inside = c.Map(graph.Equal, tap.index, index)
	}
	return tap
}
