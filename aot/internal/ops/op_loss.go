package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

func negativeLogLikelihood(c *call) *graph.Node { return c.loss(needFloat(c.ranked(0, 2, MaxRank))) }

func softmaxCrossEntropy(c *call) *graph.Node {
	logs := logSoftmax(c, needFloat(c.ranked(0, 2, MaxRank)), 1)
	c.give(1, logs)
	return c.loss(logs)
}

// loss scores the targets in input 1 by logarithms of probabilities, whose classes lie on axis 1.
func (c *call) loss(logs *graph.Node) *graph.Node {
	targets := c.Cast(c.Conform(needIndices(c.in(1)), slices.Concat(logs.Shape[:1], logs.Shape[2:])), tensor.Int64)
	wide := graph.Arithmetic(logs.DType)
	unlessIgnored := func(x *graph.Node) *graph.Node { return x }
	if c.has("ignore_index") {
		ignored := c.Map(graph.Equal, targets, c.Splat(graph.Int(tensor.Int64, c.anyInt("ignore_index")), nil))
		unlessIgnored = func(x *graph.Node) *graph.Node { return c.where(ignored, c.like(x, 0), x) }
	}
	classes, weights := unlessIgnored(targets), c.Splat(graph.Float(wide, 1), targets.Shape)
	losses := c.Map(graph.Neg, c.Cast(c.drop(c.takeAlong(logs, c.insert(classes, 1), 1), 1), wide))
	if c.optional(2) != nil {
		weights = c.Cast(c.take(c.Conform(c.in(2), logs.Shape[1:2]), classes, 0), wide)
		losses = c.mul(losses, weights)
	}
	total := func(x *graph.Node) *graph.Node { return c.Reshape(c.sum(x, graph.Axes(0, x.Rank())...), nil) }
	switch losses = unlessIgnored(losses); c.choice("reduction", "mean", "sum", "none") {
	case "mean":
		losses = c.div(total(losses), total(unlessIgnored(weights)))
	case "sum":
		losses = total(losses)
	}
	return c.Cast(losses, logs.DType)
}
