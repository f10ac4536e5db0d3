package aten

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A transform is a Fourier transform along some axes.
type transform struct {
	inverse bool
	// onesided says that the signal is real, and that its spectrum's last axis lacks the mirrored bins.
	onesided bool
}

var (
	fft   = transform{}
	ifft  = transform{inverse: true}
	rfft  = transform{onesided: true}
	irfft = transform{inverse: true, onesided: true}
)

// signal returns "self" with a last axis for its parts, of which a real number has one.
func (c *call) signal() *graph.Node {
	if c.flag(SelfIsComplex) {
		return c.Cast(c.ranked("self", 2, ops.MaxRank), c.dtype)
	}
	return c.insert(c.Cast(c.ranked("self", 1, ops.MaxRank), c.dtype), -1)
}

// apply takes the lengths of the last few axes, with -1 for an axis's own. The sums are divided by
// the number of their terms to the given power.
func (t transform) apply(c *call, lengths []sym.Expr, power float64) *graph.Node {
	x := c.signal()
	listed := c.ints("dim")
	if !c.has("dim") {
		for k := range x.Rank() - 1 {
			if k < len(lengths) || len(lengths) == 0 {
				listed = slices.Insert(listed, 0, int64(-1-k))
			}
		}
	}
	order := graph.Axes(0, len(listed))
	if t.inverse {
		power-- // ONNX's has divided already.
	} else {
		slices.Reverse(order)
	}
	terms := sym.One
	for _, k := range order {
		axis, isHalved := axisOf(listed[k], x.Rank()-1), t.onesided && k == len(listed)-1
		var length *graph.Node
		if given := k - len(listed) + len(lengths); given >= 0 && lengths[given] != sym.Const(-1) {
			length = c.integer(lengths[given])
		}
		y := c.onnx("DFT", with{"inverse": t.inverse, "onesided": isHalved}, x, length, c.integer(sym.Const(int64(axis))))
		switch {
		case !isHalved || t.inverse:
			terms = terms.Mul(y.Shape[axis])
		case length == nil:
			terms = terms.Mul(x.Shape[axis])
		default:
			terms = terms.Mul(lengths[len(lengths)-1])
		}
		x = y
	}
	if t.inverse && t.onesided {
		x = c.drop(x, -1)
	}
	return c.dividedBy(x, terms, power)
}

func (c *call) dividedBy(x *graph.Node, count sym.Expr, power float64) *graph.Node {
	if power == 0 {
		return x
	}
	n := c.Cast(c.integer(count), graph.Arithmetic(x.DType))
	return c.mul(x, c.Cast(c.op("Pow", n, c.like(n, -power)), x.DType))
}

// along defines a function of torch.fft. dim is its default for the axes.
func (t transform) along(dim string) operator {
	return operator{func(c *call) *graph.Node {
		power := choice(c, "norm", map[string]float64{"backward": 0, "ortho": 0.5, "forward": 1})
		if t.inverse {
			power = 1 - power
		}
		return t.apply(c, c.sizes(c.firstOf("n", "s")), power)
	}, `self n s norm="backward" dim=` + dim + " " + SelfIsComplex}
}

// coreTransform defines what those functions become in Core ATen.
func coreTransform(defaults string) operator {
	return operator{func(c *call) *graph.Node {
		power := choice(c, "normalization", map[int64]float64{0: 0, 1: 0.5, 2: 1})
		return transform{inverse: !c.flag("forward"), onesided: c.flag("onesided")}.apply(c, c.sizes("last_dim_size"), power)
	}, "self dim normalization last_dim_size " + defaults + " " + SelfIsComplex}
}

// stft takes a real signal that is padded already. A window that is shorter than a frame lies in its middle.
func stft(c *call) *graph.Node {
	frame := c.count("n_fft")
	step, width := c.like(c.tensor("n_fft"), float64(frame/4)), c.count(c.firstOf("win_length", "n_fft"))
	if c.has("hop_length") {
		step = c.tensor("hop_length")
	}
	before := (frame - width) / 2
	window := c.op("Pad", c.parameter("window", 1, sym.Consts(width)), c.shape(sym.Consts(before, frame-width-before)...))
	y := c.batched(0, func(x *graph.Node) *graph.Node {
		return c.swap(c.onnx("STFT", with{"onesided": c.flag("onesided")}, c.insert(x, -1), step, window), 1, 2)
	})
	if c.flag("normalized") {
		return c.dividedBy(y, sym.Const(frame), 0.5)
	}
	return y
}

// raisedCosine defines the windows α - β·cos(2πk/n).
func raisedCosine(defaults string) operator {
	return operator{func(c *call) *graph.Node {
		length := c.count("window_length")
		period := length
		if length == 1 {
			return c.Splat(graph.Float(c.dtype, 1), sym.Consts(1))
		} else if !c.flag("periodic") {
			period--
		}
		k := c.Cast(c.positions(sym.Consts(length), 0), tensor.Float64)
		wave := c.op("Cos", c.mul(k, c.like(k, 2*math.Pi/float64(period))))
		return c.sub(c.as("alpha", k.DType), c.scaled(wave, "beta"))
	}, "window_length periodic=true " + defaults}
}
