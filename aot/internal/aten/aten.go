// Package aten defines PyTorch's operators in terms of package ops, which holds their formulas.
// They have ATen's names and arguments, and are listed in operators.go. One definition serves all
// of an operator's overloads, since their arguments' names tell them apart.
//
// The operators are pure: package pt2 has undone what a program does in place. Failures are by graph.Failf.
package aten

import (
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Domain is the namespace of the operators.
const Domain = "aten"

// Every call may have these arguments, which say what PyTorch found its first result to be. So no
// definition needs PyTorch's rules for the types of results, and each is checked against its shapes.
const (
	// ResultType is ONNX's number for the element type.
	ResultType = "result_type"
	// ResultShape has None for each size that varies.
	ResultShape = "result_shape"
)

// A Call is one use of an operator.
type Call struct {
	Operator string // without its namespace or overload, such as "add"
	Inputs   []*graph.Node
	// Outputs has "" for one that is not wanted.
	Outputs []string
	// Arguments has each as [Format] writes it. The first is "self" where ATen says "input".
	Arguments map[string]string
}

// Supported reports whether Apply knows the operator.
func Supported(operator string) bool { return operators[operator].define != nil }

// Takes reports whether the operator knows an argument.
func Takes(operator, argument string) bool {
	_, known := operators[operator].defaults()[argument]
	return known
}

func (op operator) defaults() map[string]any {
	arguments := map[string]any{ResultType: int64(tensor.Bool), ResultShape: nil}
	for parameter := range strings.FieldsSeq(op.signature) {
		name, fallback, _ := strings.Cut(parameter, "=")
		arguments[name] = parse(fallback)
	}
	return arguments
}

// Operators returns the names of all that are supported, in order.
func Operators() []string { return slices.Sorted(maps.Keys(operators)) }

// Apply returns the outputs of a call, with nil for any that it cannot give.
func Apply(b *ops.Builder, use Call) []*graph.Node {
	op := operators[use.Operator]
	c := &call{Builder: b, Call: use, arguments: op.defaults(), results: make([]*graph.Node, max(len(use.Outputs), 1))}
	// What an operator does not know might change its meaning, so it is refused, never ignored.
	for _, name := range slices.Sorted(maps.Keys(use.Arguments)) {
		if _, known := c.arguments[name]; !known && name == SelfIsComplex {
			graph.Failf("it is not supported for complex numbers")
		} else if !known {
			graph.Failf("the argument %q is not supported", name)
		}
		c.arguments[name] = parse(use.Arguments[name])
	}
	c.dtype = must(ops.ElementType(c.int(ResultType)))
	c.results[0] = c.asRecorded(op.define(c))
	for _, result := range c.results {
		if result != nil {
			ops.CheckShape(result.Shape)
		}
	}
	return c.results
}

func (c *call) asRecorded(result *graph.Node) *graph.Node {
	if result == nil {
		return nil
	}
	if sizes, ok := c.arguments[ResultShape].([]any); ok {
		const differs = "its result has shape %v, where PyTorch's has %s"
		if len(sizes) != result.Rank() {
			graph.Failf(differs, result.Shape, Format(sizes))
		}
		for axis, size := range sizes {
			if fixed, ok := size.(int64); ok {
				c.RequireEqual(result.Shape[axis], sym.Const(bounded(fixed)), differs, result.Shape, Format(sizes))
			}
		}
	}
	return c.Cast(result, c.dtype)
}

func must[T any](value T, err error) T {
	if err != nil {
		graph.Failf("%v", err)
	}
	return value
}
