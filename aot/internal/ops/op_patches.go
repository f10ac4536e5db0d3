package ops

// This file has the operators that undo a sliding window, or bend it.

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// col2Im has each pixel sum the taps that fall on it, so it needs no scatter.
func col2Im(c *call) *graph.Node {
	x, block := c.ranked(0, 3, 3), c.requiredShape(2)
	image := slices.Concat(graph.Shape{x.Shape[0], c.quotient(x.Shape[1], sym.Product(block...))}, c.requiredShape(1))
	if len(image) < 3 {
		graph.Failf("the image must have an axis")
	}
	w := c.slide(c.window(c.Splat(graph.Int(x.DType, 0), image), block))
	x = c.Reshape(c.Conform(x, graph.With(x.Shape, 2, sym.Product(w.output...))), slices.Concat(image[:2], block, w.output))

	// Without dilation, only every stride'th tap can fall on a given pixel.
	shape, rank := slices.Clone(image), len(image)
	for k, size := range block {
		if w.dilations[k] == 1 {
			size = size.CeilDiv(w.strides[k])
		}
		shape = append(shape, size)
	}
	i := graph.Coords(c.checked(shape))
	var taps, windows, misses []sym.Expr
	for k := range block {
		pixel, tap, stride := i[2+k].Add(w.before[k]), i[rank+k], sym.Const(w.strides[k])
		if w.dilations[k] == 1 {
			taps, windows = append(taps, pixel.Mod(stride).Add(tap.Mul(stride))), append(windows, pixel.Div(stride).Sub(tap))
			continue
		}
		start := pixel.Sub(tap.Scale(w.dilations[k]))
		taps, windows, misses = append(taps, tap), append(windows, start.Div(stride)), append(misses, start.Mod(stride).Scale(-1))
	}
	at, folded := slices.Concat(i[:2], taps, windows), graph.Axes(rank, len(shape))
	terms := c.View(x, shape, graph.View{Index: at, Mask: append(graph.Inside(x.Shape, at), misses...), Fill: graph.Int(x.DType, 0)})
	return c.drop(c.sum(terms, folded...), folded...)
}

func maxUnpool(c *call) *graph.Node {
	x := c.ranked(0, 3, MaxRank)
	w, shape := c.window(x, c.sizes(len(c.Inputs), "kernel_shape")), slices.Clone(x.Shape[:2])
	for k, size := range w.input {
		shape = append(shape, size.Offset(-1).Scale(w.strides[k]).Add(w.kernel[k]).Sub(w.before[k]).Sub(w.after[k]))
	}
	indices := c.Cast(c.Conform(needIndices(c.in(1)), x.Shape), tensor.Int64)
	if inferred := shape; c.optional(2) != nil {
		shape = needLength("output_shape", c.requiredShape(2), x.Rank())
		indices = c.offsetsIn(shape, inferred, indices, w)
	}
	zeros := c.Splat(graph.Int(x.DType, 0), graph.Shape{sym.Product(c.checked(shape)...)})
	return c.Reshape(c.scatter(zeros, x, []*graph.Node{indices}), shape)
}

// offsetsIn returns a pool's indices as offsets in shape. Versions of ONNX disagree on whether they
// are that already, or count in the inferred shape. A pool's index lies in its own window, so the
// second reading is taken just where all indices fit it and some do not fit the first.
func (c *call) offsetsIn(shape, inferred graph.Shape, indices *graph.Node, w *window) *graph.Node {
	if slices.Equal(shape[1:], inferred[1:]) {
		return indices
	}
	own := graph.Coords(indices.Shape)
	read := func(sizes graph.Shape) (offsets, fit *graph.Node) {
		rest, fit := indices, c.Splat(graph.Int(tensor.Bool, 1), nil)
		for axis := len(sizes) - 1; axis >= 0; axis-- {
			size, first, length := c.Iota(nil, sym.Max(sizes[axis], sym.One)), own[axis], sym.One
			if axis >= 2 {
				first, length = w.tap(axis-2, own[axis], sym.Expr{}), w.kernel[axis-2]
			}
			at := c.Map(graph.Rem, rest, size)
			inWindow := c.Map(graph.And, c.Map(graph.LessEqual, c.Iota(indices.Shape, first), at), c.less(at, c.Iota(indices.Shape, first.Add(length))))
			rest, fit = c.div(rest, size), c.Map(graph.And, fit, c.Map(graph.And, inWindow, c.less(at, c.Iota(nil, shape[axis]))))
			offsets = c.addOptional(c.mul(at, c.Iota(nil, sym.Product(shape[axis+1:]...))), offsets)
		}
		return offsets, c.Reduce(graph.Min, fit, graph.Axes(0, len(sizes))...)
	}
	_, fitsGiven := read(shape)
	moved, fitsInferred := read(inferred)
	return c.where(c.Map(graph.And, fitsInferred, c.Map(graph.Not, fitsGiven)), moved, indices)
}

// deformConv interpolates each tap at its offset, and multiplies those columns by the weights.
func deformConv(c *call) *graph.Node {
	const mostAxes = 3 // the corners are unrolled
	c.ranked(0, 3, 2+mostAxes)
	x, weights, w, groups := c.convolution()
	c.slide(w)
	batch, sets := x.Shape[0], sym.Const(checkCount("offset_group", c.int("offset_group", 1)))
	x = c.Conform(needFloat(x), graph.With(x.Shape, 1, weights.Shape[1].Scale(groups)))
	x = c.Reshape(x, slices.Concat(graph.Shape{batch, sets, c.quotient(x.Shape[1], sets)}, w.input))
	taps, pixels, rank := sym.Product(w.kernel...), sym.Product(w.output...), sym.Const(int64(len(w.input)))
	perTap := func(i int, parts sym.Expr) *graph.Node {
		given := c.Conform(c.in(i), append(graph.Shape{batch, sym.Product(sets, taps, parts)}, w.output...))
		return c.Reshape(c.Cast(given, graph.Arithmetic(x.DType)), graph.Shape{batch, sets, sym.One, taps, parts, pixels})
	}

	offsets, grid := perTap(2, rank), graph.Shape{taps, pixels}
	tap, pixel := sym.Unravel(graph.Coords(grid)[0], w.kernel), sym.Unravel(graph.Coords(grid)[1], w.output)
	corners := lists.Each(graph.Axes(0, len(w.input)), func(k int) []gridTap {
		offset := c.drop(c.Slice(offsets, 4, sym.Const(int64(k)), sym.One, 1), 4)
		return c.filterTaps(c.add(c.Cast(c.Iota(grid, w.tap(k, pixel[k], tap[k])), offset.DType), offset), w.input[k], c.linearFilter, 1)
	})
	columns := c.blend(x, slices.Concat(x.Shape[:3], grid), corners)
	if c.optional(4) != nil {
		columns = c.mul(columns, c.drop(perTap(4, sym.One), 4))
	}

	g, depth := sym.Const(groups), weights.Shape[1].Mul(taps)
	y := c.MatMul(c.Reshape(weights, graph.Shape{g, c.quotient(weights.Shape[0], g), depth}),
		c.Reshape(c.Cast(columns, x.DType), graph.Shape{batch, g, depth, pixels}))
	if y = c.Reshape(y, append(graph.Shape{batch, weights.Shape[0]}, w.output...)); c.optional(3) == nil {
		return y
	}
	return c.add(y, c.perChannel(3, y))
}

// affineGrid applies each matrix to the positions of a grid, which are listed from the last axis.
func affineGrid(c *call) *graph.Node {
	size := c.requiredShape(1)
	if len(size) != 4 && len(size) != 5 {
		graph.Failf("the size must have 4 or 5 values, not %d", len(size))
	}
	n, dtype := len(size)-2, needFloat(c.in(0)).DType
	theta := c.Cast(c.Conform(c.in(0), graph.Shape{size[0], sym.Const(int64(n)), sym.Const(int64(n + 1))}), graph.Arithmetic(dtype))
	column := func(k int) *graph.Node {
		return c.insert(c.drop(c.Slice(theta, 2, sym.Const(int64(k)), sym.One, 1), 2), graph.Axes(1, 1+n)...)
	}
	grid := column(n)
	for k, length := range size[2:] {
		line := graph.With(ones(n+2), 1+k, length)
		halfSteps, span := graph.Coords(line)[1+k].Scale(2).Sub(length).Offset(1), length
		if c.flag("align_corners") {
			span = sym.Max(length.Offset(-1), sym.One)
			halfSteps = graph.Coords(line)[1+k].Scale(2).Sub(span)
		}
		grid = c.add(grid, c.mul(column(n-1-k), c.divideBy(c.Cast(c.Iota(line, halfSteps), theta.DType), span)))
	}
	return c.Cast(grid, dtype)
}

func centerCropPad(c *call) *graph.Node {
	x := c.in(0)
	shape, chosen := slices.Clone(x.Shape), graph.Axes(0, x.Rank())
	if c.has("axes") {
		chosen = axes(c.ints("axes"), x.Rank())
	}
	for k, size := range needLength("the shape", c.requiredShape(1), len(chosen)) {
		shape[chosen[k]] = size
	}
	half := func(a, b sym.Expr) sym.Expr { return positivePart(a.Sub(b)).Div(two) }
	return c.Padded(x, shape, graph.Int(x.DType, 0), func(i []sym.Expr) []sym.Expr {
		for axis, size := range x.Shape {
			i[axis] = i[axis].Add(half(size, shape[axis])).Sub(half(shape[axis], size))
		}
		return i
	})
}

func reverseSequence(c *call) *graph.Node {
	x := c.ranked(0, 2, MaxRank)
	both := axes([]int64{c.int("batch_axis", 1), c.int("time_axis", 0)}, 2)
	batch, time := both[0], both[1]
	lengths := c.along(c.Cast(c.Conform(needIndices(c.in(1)), x.Shape[batch:batch+1]), tensor.Int64), batch, x.Rank())
	t := c.positions(x.Shape, time)
	return c.takeAlong(x, c.Expand(c.where(c.less(t, lengths), c.sub(c.plus(lengths, -1), t), t), x.Shape), time)
}
