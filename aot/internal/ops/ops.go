// Package ops defines operators, for any importer, as short functions onto the graph's primitives.
// They have ONNX's names and meanings, and are listed in operators.go.
//
// Nothing is folded: arithmetic on weights stays in the graph, and only the values that decide a
// shape or an attribute are worked out, by symbolic.go. Failures are by graph.Failf.
package ops

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A Builder is a graph's builder that also applies operators.
type Builder struct {
	*graph.Builder
	symbolic *symbolic
	// Ranges, if set, has the last word on the range of a size that depends on data.
	Ranges func(name string, guess sym.Range) sym.Range
}

// NewBuilder returns a builder for g. bake, if not nil, is told of each constant node whose value
// has decided a shape or an attribute, and so cannot change.
func NewBuilder(g *graph.Graph, bake func(*graph.Node)) *Builder {
	return &Builder{Builder: graph.NewBuilder(g), symbolic: newSymbolic(bake)}
}

// A Call is one use of an operator.
type Call struct {
	Operator string // "Relu" or, outside the standard domain, "domain::Name"
	Opset    int64  // whose meaning a standard operator has
	Name     string // of the constant that it makes, if it makes one

	Inputs     []*graph.Node // nil where omitted
	InputNames []string      // for messages; may be left out
	// Outputs has "" for one that is not wanted. The first is always computed.
	Outputs []string
	// An attribute is an int64, float64, string, []int64, []float32, *tensor.Tensor or Subgraph.
	// Any other value is refused if the operator reads it.
	Attributes map[string]any
}

// A Subgraph builds its nodes, each time that it is called, and returns its outputs.
type Subgraph func(inputs ...*graph.Node) []*graph.Node

// Apply returns the outputs of a call to one of the [Operators], with nil for any that it cannot give.
func (b *Builder) Apply(use Call) []*graph.Node {
	op, known := operators[use.Operator]
	if !known {
		graph.Failf("the operator %s is not supported", use.Operator)
	}
	// What an operator does not know might change its meaning, so it is refused, never ignored.
	if op.inputs != variadic && len(use.Inputs) > op.inputs {
		graph.Failf("it has %d inputs but takes at most %d", len(use.Inputs), op.inputs)
	}
	for _, name := range slices.Sorted(maps.Keys(use.Attributes)) {
		if !slices.Contains(strings.Fields(op.attributes), name) {
			graph.Failf("the attribute %q is not supported", name)
		}
	}
	use.Inputs = lists.Each(use.Inputs, b.Use)
	c := &call{b, use, make([]*graph.Node, max(len(use.Outputs), 1))}
	c.results[0] = c.run(op)
	for i, result := range c.results {
		if result != nil && !graph.Is[container](result) {
			CheckShape(result.Shape)
			c.results[i] = c.settle(result)
		}
	}
	return c.results
}

// Supported reports whether Apply knows the operator.
func Supported(operator string) bool { return operators[operator].define != nil }

// Operators returns each operator with the attributes that it takes.
func Operators() map[string][]string {
	all := map[string][]string{}
	for name, op := range operators {
		all[name] = strings.Fields(op.attributes)
	}
	return all
}

// Use gives each reader of stored data a node of its own, so that a plan does not depend on which
// equal tensors an exporter merged.
func (b *Builder) Use(n *graph.Node) *graph.Node {
	if n == nil || !graph.Is[graph.Constant](n) {
		return n
	}
	constant := n.Op.(graph.Constant)
	data := *constant.Data
	return b.Constant(constant.Name, &data)
}

// NeedText checks a name that the manifest will hold.
func NeedText(name string) string {
	if !utf8.ValidString(name) {
		graph.Failf("%q is not UTF-8, as ONNX's text must be; the file may be damaged", name)
	}
	return name
}
