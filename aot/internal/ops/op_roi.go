package ops

// A region's samples form a tensor [region, channel, bin's row, bin's column, tap's row, tap's column].

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	roiRank = 6
	// maxBinSide is in pixels, and lets a bin's taps be counted in 32 bits.
	maxBinSide = 1 << 14
)

// roiTaps are what the bins read along one axis of the image.
type roiTaps struct {
	index  *graph.Node // always in range
	counts *graph.Node // false for a tap that only pads its bin
	weight *graph.Node // nil for 1
}

func roiAlign(c *call) *graph.Node {
	x := needFloat(c.ranked(0, 4, 4))
	boxes := c.boxes(4)
	halfPixel := c.Opset >= 16 && c.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") == "half_pixel"
	var taps [2]roiTaps
	samples := c.like(boxes, 1)
	for k, name := range []string{"output_height", "output_width"} {
		bins, size := sym.Const(checkCount(name, c.int(name, 1))), x.Shape[2+k]
		start := c.edge(boxes, 1-k)
		extent := c.sub(c.edge(boxes, 3-k), start)
		if halfPixel {
			start = c.plus(start, -.5)
		} else {
			extent = c.Map(graph.Max, extent, c.like(extent, 1))
		}
		width := c.divideBy(extent, bins)
		var most sym.Expr
		count := c.Map(graph.Max, c.Map(graph.Ceil, width), c.like(width, 0))
		if ratio := c.int("sampling_ratio", 0); ratio > 0 {
			count, most = c.like(width, float64(ratio)), sym.Const(checkCount("sampling_ratio", ratio))
		} else {
			most = c.mostTaps(count, size, bins)
		}
		samples = c.mul(samples, count)

		// Two taps in a row are the pixels on either side of one sample.
		shape := graph.With(graph.With(ones(roiRank), 2+k, bins), 4+k, most.Scale(2))
		i := graph.Coords(shape)
		number := func(e sym.Expr) *graph.Node { return c.Cast(c.Iota(shape, e), boxes.DType) }
		sample := number(i[4+k].Div(two))
		at := c.add(c.add(start, c.mul(number(i[2+k]), width)), c.div(c.mul(c.plus(sample, .5), width), count))
		taps[k] = c.pixelsAround(at, number(i[4+k].Mod(two)), size)
		taps[k].counts = c.less(sample, count)
	}
	images := c.Conform(needIndices(c.in(2)), boxes.Shape[:1])
	if c.choice("mode", "avg", "max") == "max" {
		return c.foldBins(graph.Max, x, images, taps)
	}
	total := c.foldBins(graph.Add, c.Cast(x, boxes.DType), images, taps)
	samples = c.Map(graph.Max, samples, c.like(samples, 1))
	return c.Cast(c.div(total, c.Reshape(samples, samples.Shape[:min(samples.Rank(), 4)])), x.DType)
}

// pixelsAround returns the pixel below (side 0) or above (1) a position. Within one pixel of the
// image a position is moved to its border, and further out it has no weight.
func (c *call) pixelsAround(at, side *graph.Node, size sym.Expr) roiTaps {
	last := c.Cast(c.Iota(nil, size.Offset(-1)), at.DType)
	near := c.Map(graph.And, c.Map(graph.LessEqual, c.like(at, -1), at), c.Map(graph.LessEqual, at, c.plus(last, 1)))
	at = c.Map(graph.Min, c.Map(graph.Max, at, c.like(at, 0)), last)
	pixel := c.add(c.Map(graph.Floor, at), side)
	weight := c.where(near, c.linearFilter(c.Map(graph.Abs, c.sub(at, pixel))), c.like(at, 0))
	return roiTaps{index: c.withinAxis(pixel, size), weight: weight}
}

func maxRoiPool(c *call) *graph.Node {
	x := needFloat(c.ranked(0, 4, 4))
	boxes := c.boxes(5)
	whole := func(column int) *graph.Node { // Halves go away from zero.
		v := c.edge(boxes, column)
		return c.where(c.less(v, c.like(v, 0)), c.Map(graph.Ceil, c.plus(v, -.5)), c.Map(graph.Floor, c.plus(v, .5)))
	}
	var taps [2]roiTaps
	for k, given := range needLength("pooled_shape", required[[]int64](c, "pooled_shape"), 2) {
		bins, size, start := sym.Const(checkCount("pooled_shape", given)), x.Shape[2+k], whole(2-k)
		width := c.divideBy(c.Map(graph.Max, c.plus(c.sub(whole(4-k), start), 1), c.like(start, 1)), bins)
		positions := func(axis int, count sym.Expr) *graph.Node {
			return c.Cast(c.positions(graph.With(ones(roiRank), axis, count), axis), boxes.DType)
		}
		bin := positions(2+k, bins)
		from := c.Map(graph.Max, c.add(start, c.Map(graph.Floor, c.mul(bin, width))), c.like(bin, 0))
		to := c.Map(graph.Min, c.add(start, c.Map(graph.Ceil, c.mul(c.plus(bin, 1), width))), c.Cast(c.Iota(nil, size), bin.DType))
		pixel := c.add(from, positions(4+k, c.mostTaps(c.sub(to, from), size, bins)))
		taps[k] = roiTaps{index: c.withinAxis(pixel, size), counts: c.less(pixel, to)}
	}
	return c.foldBins(graph.Max, x, c.Cast(c.Slice(boxes, 1, sym.Expr{}, sym.One, 1), tensor.Int64), taps)
}

// boxes returns input 1, which has a row for each region.
func (c *call) boxes(columns int64) *graph.Node {
	boxes := needFloat(c.ranked(1, 2, 2))
	return c.Cast(c.Conform(boxes, graph.With(boxes.Shape, 1, sym.Const(columns))), graph.Arithmetic(boxes.DType))
}

// edge returns one column of the boxes, in pixels.
func (c *call) edge(boxes *graph.Node, column int) *graph.Node {
	return c.times(c.trailing(c.Slice(boxes, 1, sym.Const(int64(column)), sym.One, 1), roiRank), c.float("spatial_scale", 1))
}

// withinAxis makes the nearest index of a whole number.
func (c *call) withinAxis(pixel *graph.Node, size sym.Expr) *graph.Node {
	index := c.Cast(pixel, tensor.Int64)
	return c.Map(graph.Min, c.Map(graph.Max, index, c.like(index, 0)), c.Iota(nil, size.Offset(-1)))
}

// mostTaps returns a size that none of counts exceeds. Where it cannot be measured it is a bound,
// which gives each region the work of one that is twice the image's size.
func (c *call) mostTaps(counts *graph.Node, size, bins sym.Expr) sym.Expr {
	if c.Scope == 0 {
		whole := c.Cast(counts, tensor.Int64)
		largest := c.Reshape(c.Reduce(graph.Max, whole, graph.Axes(0, roiRank)...), nil)
		return c.measure(c.Map(graph.Max, largest, c.integer(1)), sym.Range{Min: 1, Typical: 2, Max: maxBinSide})
	}
	most := size.Scale(2).Div(bins).Offset(2)
	c.Assert(c.Map(graph.LessEqual, counts, c.Cast(c.Iota(nil, most), counts.DType)), "a region is over twice as large as the image")
	return most
}

// foldBins folds each bin's weighted taps with fn. A bin that has none is 0.
func (c *call) foldBins(fn graph.Fn, x, images *graph.Node, taps [2]roiTaps) *graph.Node {
	rows, columns := taps[0], taps[1]
	shape := graph.With(graph.BroadcastShape(rows.index.Shape, columns.index.Shape), 1, x.Shape[1])
	terms := c.Gather(x, c.along(images, 0, roiRank), c.positions(shape, 1), rows.index, columns.index)
	if rows.weight != nil {
		terms = c.mul(c.Cast(terms, rows.weight.DType), c.mul(rows.weight, columns.weight))
	}
	counts := c.Map(graph.And, rows.counts, columns.counts)
	if fn == graph.Add {
		return c.drop(c.sum(c.where(counts, terms, c.like(terms, 0)), 4, 5), 4, 5)
	}
	largest := c.Reduce(fn, c.where(counts, terms, c.like(terms, math.Inf(-1))), 4, 5)
	first := c.Slice(c.Slice(counts, 4, sym.Expr{}, sym.One, 1), 5, sym.Expr{}, sym.One, 1)
	return c.Cast(c.drop(c.where(first, largest, c.like(largest, 0)), 4, 5), x.DType)
}
