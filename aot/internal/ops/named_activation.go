package ops

import (
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
)

// A namedActivation is one that another operator names in an attribute.
type namedActivation struct {
	apply      func(c *call, x *graph.Node) *graph.Node
	parameters []string
}

func mapped(fn graph.Fn) func(c *call, x *graph.Node) *graph.Node {
	return func(c *call, x *graph.Node) *graph.Node { return c.Map(fn, x) }
}

var namedActivations = map[string]namedActivation{
	"elu":             {elu, []string{"alpha"}},
	"hardsigmoid":     {hardSigmoid, []string{"alpha", "beta"}},
	"hardswish":       {hardSwish, nil},
	"leakyrelu":       {leakyRelu, []string{"alpha"}},
	"selu":            {selu, []string{"alpha", "gamma"}},
	"sigmoid":         {mapped(graph.Sigmoid), nil},
	"softplus":        {softplus, nil},
	"softsign":        {softsign, nil},
	"tanh":            {mapped(graph.Tanh), nil},
	"thresholdedrelu": {thresholdedRelu, []string{"alpha"}},
	"relu":            {func(c *call, x *graph.Node) *graph.Node { return relu(c.withInputs(x)) }, nil},
	"affine": {func(c *call, x *graph.Node) *graph.Node {
		return c.plus(c.times(x, c.float("alpha", 1)), c.float("beta", 0))
	}, []string{"alpha", "beta"}},
	"clip": {func(c *call, x *graph.Node) *graph.Node {
		return c.clamp(x, required[float64](c, "min"), required[float64](c, "max"))
	}, []string{"min", "max"}},
	"scaledtanh": {func(c *call, x *graph.Node) *graph.Node {
		return c.times(c.Map(graph.Tanh, c.times(x, required[float64](c, "beta"))), required[float64](c, "alpha"))
	}, []string{"alpha", "beta"}},
}

// activationNamed returns an activation, whatever the case of its name. It asks value for each of its
// parameters in turn, which is nil for the default.
func (c *call) activationNamed(name string, value func(parameter string) any) func(*graph.Node) *graph.Node {
	named, known := namedActivations[strings.ToLower(name)]
	if !known {
		graph.Failf("the activation %q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(namedActivations)), ", "))
	}
	use := c.withInputs()
	use.Attributes = map[string]any{}
	for _, parameter := range named.parameters {
		use.Attributes[parameter] = value(parameter)
	}
	return func(x *graph.Node) *graph.Node { return named.apply(use, x) }
}

// floatQueue returns a function that hands out the values of a list one by one, and then nil.
func (c *call) floatQueue(attribute string) func() any {
	var rest []float32
	if c.has(attribute) {
		rest = required[[]float32](c, attribute)
	}
	return func() any {
		if len(rest) == 0 {
			return nil
		}
		first := rest[0]
		rest = rest[1:]
		return float64(first)
	}
}
