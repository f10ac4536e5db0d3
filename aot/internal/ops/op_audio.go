package ops

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func blackmanWindow(c *call) *graph.Node { return c.cosineWindow(.42, -.5, .08) }
func hannWindow(c *call) *graph.Node     { return c.cosineWindow(.5, -.5) }

func hammingWindow(c *call) *graph.Node {
	if c.Opset < 29 {
		return c.cosineWindow(25.0/46, -21.0/46)
	}
	return c.cosineWindow(c.float("alpha", .54), -c.float("beta", .46))
}

// cosineWindow returns a sum of harmonics with the given weights.
func (c *call) cosineWindow(weights ...float64) (sum *graph.Node) {
	shape := c.checked(graph.Shape{c.scalar(0)})
	period := shape[0]
	if c.int("periodic", 1) == 0 {
		period = period.Offset(-1)
	}
	for k, weight := range weights {
		harmonic := c.cosines(tensor.Float64, shape, graph.Coords(shape)[0].Scale(4*int64(k)), sym.Max(period, sym.One))
		sum = c.addOptional(c.times(harmonic, weight), sum)
	}
	return c.Cast(sum, c.dtype("output_datatype", tensor.Float32))
}

// melWeightMatrix has a triangle for each band, whose corners are whole bins evenly spaced in mels.
func melWeightMatrix(c *call) *graph.Node {
	const cornerHertz = 700
	bands, length := c.scalar(0), c.scalar(1)
	shape := c.checked(graph.Shape{length.Div(two).Offset(1), bands})
	wide := func(x *graph.Node) *graph.Node { return c.Cast(x, tensor.Float64) }
	mel := func(i int) *graph.Node {
		return c.Map(graph.Log1p, c.divideBy(wide(c.single(i)), sym.Const(cornerHertz)))
	}
	step := c.divideBy(c.sub(mel(4), mel(3)), bands.Offset(2))
	corner := func(k float64) *graph.Node {
		hertz := c.times(c.Map(graph.Expm1, c.add(mel(3), c.mul(c.plus(wide(c.positions(shape, 1)), k), step))), cornerHertz)
		return c.Map(graph.Floor, c.div(c.mul(hertz, wide(c.Iota(nil, length.Offset(1)))), wide(c.single(2))))
	}
	bin, peak := wide(c.positions(shape, 0)), corner(1)
	foot := c.where(c.less(bin, peak), corner(0), corner(2))
	drop := c.div(c.Map(graph.Abs, c.sub(bin, peak)), c.Map(graph.Abs, c.sub(foot, peak)))
	weight := c.where(c.Map(graph.Equal, bin, peak), c.like(bin, 1), c.Map(graph.Max, c.sub(c.like(bin, 1), drop), c.like(bin, 0)))
	return c.Cast(weight, c.dtype("output_datatype", tensor.Float32))
}
