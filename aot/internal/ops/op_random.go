package ops

// A random number is a hash of the run's seed, the node and the element's position. So the graph
// stays pure, and neither fusion nor the device changes what is drawn.

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

var randomOperators = map[string]operator{
	"Bernoulli":         {bernoulli, 1, "dtype seed"},
	"Multinomial":       {multinomial, 1, "dtype sample_size seed"},
	"RandomNormal":      {drawn(normal), 0, "dtype mean scale seed shape"},
	"RandomNormalLike":  {drawnLike(normal), 1, "dtype mean scale seed"},
	"RandomUniform":     {drawn(uniform), 0, "dtype high low seed shape"},
	"RandomUniformLike": {drawnLike(uniform), 1, "dtype high low seed"},
}

// A distribution draws a tensor of floats.
type distribution func(c *call, dtype tensor.DType, shape graph.Shape) *graph.Node

func drawn(f distribution) definition {
	return func(c *call) *graph.Node {
		required[[]int64](c, "shape")
		return f(c, c.dtype("dtype", tensor.Float32), c.checked(c.sizes(0, "shape")))
	}
}

func drawnLike(f distribution) definition {
	return func(c *call) *graph.Node { return f(c, c.dtype("dtype", c.in(0).DType), c.in(0).Shape) }
}

func uniform(c *call, dtype tensor.DType, shape graph.Shape) *graph.Node {
	low, high := c.float("low", 0), c.float("high", 1)
	return c.Cast(c.plus(c.times(c.fractions(dtype, shape, 0), high-low), low), dtype)
}

// normal is the transform of Box and Muller.
func normal(c *call, dtype tensor.DType, shape graph.Shape) *graph.Node {
	wide := graph.Arithmetic(dtype)
	radius := c.Map(graph.Sqrt, c.times(c.Map(graph.Log1p, c.Map(graph.Neg, c.fractions(wide, shape, 0))), -2))
	standard := c.mul(radius, c.Map(graph.Cos, c.times(c.fractions(wide, shape, 1), 2*math.Pi)))
	return c.Cast(c.plus(c.times(standard, c.float("scale", 1)), c.float("mean", 0)), dtype)
}

func bernoulli(c *call) *graph.Node {
	p := needFloat(c.in(0))
	wide := graph.Arithmetic(p.DType)
	return c.Cast(c.less(c.fractions(wide, p.Shape, 0), c.Cast(p, wide)), c.dtype("dtype", p.DType))
}

// multinomial takes the class that wins a race of exponential times, with the odds as their rates.
func multinomial(c *call) *graph.Node {
	logits := needFloat(c.ranked(0, 2, 2))
	wide := graph.Arithmetic(logits.DType)
	shape := c.checked(graph.Shape{logits.Shape[0], sym.Const(c.int("sample_size", 1)), logits.Shape[1]})
	// Times are kept finite and above 0, so that a class with odds of 0 never wins.
	times := c.Map(graph.Neg, c.Map(graph.Log, c.Map(graph.Max, c.fractions(wide, shape, 0), c.Number(wide, 0x1p-60))))
	scores := c.sub(c.insert(c.Cast(logits, wide), 1), c.Map(graph.Log, times))
	return c.Cast(c.drop(c.Sort(scores, 2, sym.One, true), 2), c.dtype("dtype", tensor.Int32))
}

// fractions draws evenly from the multiples of dtype's precision in [0, 1), and returns them in the
// type of its arithmetic. Each draw of one node has its own number.
func (c *call) fractions(dtype tensor.DType, shape graph.Shape, draw uint64) *graph.Node {
	bits := significandBits[dtype]
	if !dtype.IsFloat() || dtype == tensor.Float8E4M3 {
		graph.Failf("it draws floats, not %v", dtype)
	}
	position := c.Cast(c.Iota(shape, sym.Linear(graph.Coords(shape), shape)), tensor.Uint64)
	words := c.splitMix(c.splitMix(c.stream(), c.word(draw)), position)
	return c.times(c.Cast(c.Map(graph.Shr, words, c.word(uint64(64-bits))), graph.Arithmetic(dtype)), math.Ldexp(1, -bits))
}

// stream returns the key of the node's numbers in this trip of the loops around it. Nodes share one
// only if the model gives them one seed.
func (c *call) stream() *graph.Node {
	var node uint64
	if c.has("seed") {
		node = 1<<32 | uint64(math.Float32bits(float32(c.float("seed", 0))))
	} else if len(c.Origins) > 0 {
		node = uint64(c.Origins[0])
	}
	key := c.splitMix(c.splitMix(c.word(0), c.Cast(c.seed(), tensor.Uint64)), c.word(node))
	for _, trip := range c.Trips {
		key = c.splitMix(key, c.Cast(trip, tensor.Uint64))
	}
	return key
}

// seed returns the run's seed, and makes it an input of the graph if it is none yet.
func (c *call) seed() *graph.Node {
	g := c.Graph
	if i := slices.IndexFunc(g.Inputs, func(p graph.Port) bool { return p.Name == plan.SeedInput }); i >= 0 {
		return c.Reshape(needIndices(g.Inputs[i].Node), nil)
	}
	defer func(scope int) { c.Scope = scope }(c.Scope)
	c.Scope = 0
	seed := c.Node(graph.Input{Index: len(g.Inputs)}, tensor.Int64, nil)
	g.Inputs = append(g.Inputs, graph.Port{Name: plan.SeedInput, Position: len(g.Inputs) + len(g.Fixed), Node: seed})
	return seed
}

// splitMix returns the outputs at the given positions of the generator SplitMix64, started from key.
func (c *call) splitMix(key, position *graph.Node) *graph.Node {
	fold := func(z *graph.Node, bits uint64) *graph.Node {
		return c.Map(graph.Xor, z, c.Map(graph.Shr, z, c.word(bits)))
	}
	z := c.add(key, c.mul(c.add(position, c.word(1)), c.word(0x9e3779b97f4a7c15)))
	z = c.mul(fold(z, 30), c.word(0xbf58476d1ce4e5b9))
	z = c.mul(fold(z, 27), c.word(0x94d049bb133111eb))
	return fold(z, 31)
}

func (c *call) word(v uint64) *graph.Node { return c.Splat(graph.Int(tensor.Uint64, int64(v)), nil) }
