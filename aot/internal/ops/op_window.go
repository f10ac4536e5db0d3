package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A window slides over the spatial axes, which are those after the batch and the channels.
type window struct {
	input, kernel, output graph.Shape
	strides, dilations    []int64
	before, after         []sym.Expr
	autoPad               string
}

// window reads the attributes that convolutions and pools share. It leaves the output open.
func (c *call) window(x *graph.Node, kernel graph.Shape) *window {
	n := x.Rank() - 2
	counts := func(name string) []int64 {
		return lists.Each(c.perAxis(name, n, 1), func(v int64) int64 { return checkCount(name, v) })
	}
	pads := c.perAxis("pads", 2*n, 0)
	if slices.Min(pads) < 0 {
		graph.Failf("pads %v must not be negative", pads)
	}
	for _, size := range needLength("the kernel's shape", kernel, n) {
		c.Require(size.Offset(-1), "the kernel %v must not be empty", kernel)
	}
	w := &window{
		input: x.Shape[2:], kernel: kernel, strides: counts("strides"), dilations: counts("dilations"),
		before: sym.Consts(pads[:n]...), after: sym.Consts(pads[n:]...), autoPad: "NOTSET",
	}
	if c.text("auto_pad", "") != "" {
		w.autoPad = c.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
	}
	return w
}

// reach is the number of elements from the window's first tap to its last.
func (w *window) reach(k int) sym.Expr { return w.kernel[k].Offset(-1).Scale(w.dilations[k]).Offset(1) }

func (w *window) keepsSize() bool { return w.autoPad == "SAME_UPPER" || w.autoPad == "SAME_LOWER" }

// share divides padding between the two ends of an axis.
func (w *window) share(k int, total sym.Expr) {
	total = positivePart(total)
	w.before[k] = total.CeilDiv(2)
	if w.autoPad == "SAME_UPPER" {
		w.before[k] = total.Div(sym.Const(2))
	}
	w.after[k] = total.Sub(w.before[k])
}

// slide works out the positions that the window takes.
func (c *call) slide(w *window) *window {
	for k, size := range w.input {
		stride := w.strides[k]
		if w.keepsSize() {
			w.output = append(w.output, size.CeilDiv(stride))
			w.share(k, w.output[k].Offset(-1).Scale(stride).Add(w.reach(k)).Sub(size))
			continue
		}
		room := size.Add(w.before[k]).Add(w.after[k]).Sub(w.reach(k))
		if c.flag("ceil_mode") && w.autoPad == "NOTSET" {
			// The last window may hang over the end, but must not start in the padding there.
			room = sym.Min(room.Offset(stride-1), size.Add(w.before[k]).Offset(-1))
		}
		c.Require(room, "axis %d has size %v, which with its padding must hold a window of %v", k+2, size, w.reach(k))
		w.output = append(w.output, asStaircase(room.Div(sym.Const(stride)).Offset(1)))
	}
	CheckShape(w.output)
	return w
}

// convolution returns the input and weights of a convolution, its window and its group count.
func (c *call) convolution() (x, weights *graph.Node, w *window, groups int64) {
	x = c.ranked(0, 3, MaxRank)
	weights = c.ranked(1, x.Rank(), x.Rank())
	if kernel := sym.Consts(c.ints("kernel_shape")...); len(kernel) > 0 {
		weights = c.Conform(weights, append(weights.Shape[:2:2], kernel...))
	}
	return x, weights, c.window(x, weights.Shape[2:]), checkCount("group", c.int("group", 1))
}

func (c *call) convolve(x, weights *graph.Node, w *window, groups int64, transposed bool) *graph.Node {
	y := c.Conv(x, weights, graph.Conv{Strides: w.strides, Dilations: w.dilations, Pads: w.before, Groups: groups, Transposed: transposed}, w.output)
	if c.optional(2) == nil {
		return y
	}
	return c.add(y, c.perChannel(2, y))
}

func conv(c *call) *graph.Node {
	x, weights, w, groups := c.convolution()
	return c.convolve(x, weights, c.slide(w), groups, false)
}

func convTranspose(c *call) *graph.Node {
	x, weights, w, groups := c.convolution()
	extra, wanted := c.perAxis("output_padding", len(w.input), 0), c.sizes(len(c.Inputs), "output_shape")
	if len(wanted) == x.Rank() {
		wanted = wanted[2:]
	}
	for k, size := range w.input {
		full := size.Offset(-1).Scale(w.strides[k]).Add(w.reach(k)).Offset(extra[k])
		output := full.Sub(w.before[k]).Sub(w.after[k])
		if len(wanted) > 0 {
			output = needLength("output_shape", wanted, len(w.input))[k]
		} else if w.keepsSize() {
			output = size.Scale(w.strides[k])
		}
		if len(wanted) > 0 || w.keepsSize() {
			w.share(k, full.Sub(output))
		}
		w.output = append(w.output, output)
	}
	c.checked(w.output)

	// ONNX has the weights as [in, out/groups, ...]; the primitive as [out, in/groups, ...].
	in, out := c.quotient(weights.Shape[0], sym.Const(groups)), weights.Shape[1]
	weights = c.Reindex(weights, append(graph.Shape{out.Scale(groups), in}, w.kernel...), func(i []sym.Expr) []sym.Expr {
		return append([]sym.Expr{i[0].Div(out).Mul(in).Add(i[1]), i[0].Mod(out)}, i[2:]...)
	})
	return c.convolve(x, weights, w, groups, true)
}

// tap returns where tap t of the window at output position o reads, along spatial axis k.
func (w *window) tap(k int, o, t sym.Expr) sym.Expr {
	return o.Scale(w.strides[k]).Add(t.Scale(w.dilations[k])).Sub(w.before[k])
}

// pool returns the window of a pooling operator.
func (c *call) pool() *window {
	return c.slide(c.window(c.ranked(0, 3, MaxRank/2), c.sizes(len(c.Inputs), "kernel_shape")))
}

// patches returns x as [batch, channel, output..., kernel...], and the axes of the kernel.
func (c *call) patches(x *graph.Node, w *window, fill graph.Scalar) (*graph.Node, []int) {
	shape, rank := slices.Concat(x.Shape[:2], w.output, w.kernel), x.Rank()
	CheckShape(shape)
	return c.Padded(x, shape, fill, func(i []sym.Expr) []sym.Expr {
		index := slices.Clone(i[:2])
		for k := range w.kernel {
			index = append(index, w.tap(k, i[2+k], i[rank+k]))
		}
		return index
	}), graph.Axes(rank, len(shape))
}

func averagePool(c *call) *graph.Node {
	x, w := needFloat(c.in(0)), c.pool()
	patches, taps := c.patches(x, w, graph.Float(x.DType, 0))
	total := c.drop(c.sum(patches, taps...), taps...)
	count := sym.One
	for k, o := range graph.Coords(total.Shape)[2:] {
		lo, hi := sym.Expr{}, w.input[k]
		if c.flag("count_include_pad") {
			lo, hi = lo.Sub(w.before[k]), hi.Add(w.after[k])
		}
		tapsBelow := func(limit sym.Expr) sym.Expr {
			return clamp(limit.Sub(w.tap(k, o, sym.Expr{})).CeilDiv(w.dilations[k]), sym.Expr{}, w.kernel[k])
		}
		count = count.Mul(tapsBelow(hi).Sub(tapsBelow(lo)))
	}
	return c.divideBy(total, count)
}

func lpPool(c *call) *graph.Node {
	patches, taps := c.patches(c.in(0), c.pool(), graph.Int(c.in(0).DType, 0))
	return c.drop(normLp(c, patches, taps...), taps...)
}

func maxPool(c *call) *graph.Node {
	x, w := c.in(0), c.pool()
	patches, taps := c.patches(x, w, graph.Max.Identity(x.DType))
	if c.wants(1) {
		c.give(1, c.maxPoolIndices(x, w, patches))
	}
	return c.drop(c.Reduce(graph.Max, patches, taps...), taps...)
}

// maxPoolIndices returns the offset in x of each window's maximum.
func (c *call) maxPoolIndices(x *graph.Node, w *window, patches *graph.Node) *graph.Node {
	order, rank := graph.Axes(0, x.Rank()), x.Rank()
	if c.flag("storage_order") {
		slices.Reverse(order[2:])
	}
	offsets := c.Iota(x.Shape, sym.Linear(pick(graph.Coords(x.Shape), order), pick(x.Shape, order)))
	offsets, taps := c.patches(offsets, w, graph.Min.Identity(tensor.Int64))
	flat := append(patches.Shape[:rank:rank], sym.Product(w.kernel...))
	best := c.takeAlong(c.Reshape(offsets, flat), c.Sort(c.Reshape(patches, flat), rank, sym.One, true), rank)
	// Padding wins only a tie with the type's lowest value, and then any real element will do.
	padding := c.Map(graph.Equal, best, c.Splat(graph.Min.Identity(tensor.Int64), nil))
	return c.where(c.drop(padding, rank), c.drop(c.Reduce(graph.Min, offsets, taps...), taps...), c.drop(best, rank))
}

func globalPool(f reducer) definition {
	return func(c *call) *graph.Node { return f(c, c.ranked(0, 2, MaxRank), graph.Axes(2, c.in(0).Rank())...) }
}
