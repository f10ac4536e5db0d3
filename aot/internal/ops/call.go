package ops

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A call is a Call being applied. Its methods fail on what it lacks or has wrong,
// so that an operator's function need only state its formula.
type call struct {
	*Builder
	Call
	results []*graph.Node
}

// give sets output i. The first is what the operator's function returns.
func (c *call) give(i int, n *graph.Node) {
	if i < len(c.results) {
		c.results[i] = n
	}
}

// wants reports whether the node has output i.
func (c *call) wants(i int) bool { return i < len(c.Outputs) && c.Outputs[i] != "" }

// optional returns input i, or nil if it is omitted.
func (c *call) optional(i int) *graph.Node {
	if i >= len(c.Inputs) {
		return nil
	}
	return c.Inputs[i]
}

func (c *call) in(i int) *graph.Node {
	if c.optional(i) == nil {
		graph.Failf("input %d is missing", i)
	}
	return c.Inputs[i]
}

// all returns the inputs of a variadic operator, of which there is at least one.
func (c *call) all() []*graph.Node { return lists.Each(graph.Axes(0, max(len(c.Inputs), 1)), c.in) }

// ranked returns input i, whose rank must be from least to most.
func (c *call) ranked(i, least, most int) *graph.Node {
	switch x := c.in(i); {
	case x.Rank() < least:
		graph.Failf("%s has shape %v, but its rank must be at least %d", c.describe(i), x.Shape, least)
	case x.Rank() > most:
		graph.Failf("%s has shape %v, but its rank must be at most %d", c.describe(i), x.Shape, most)
	}
	return c.in(i)
}

// single returns input i, which must have one element, with rank 0.
func (c *call) single(i int) *graph.Node { return c.Reshape(c.in(i), nil) }

func (c *call) describe(i int) string {
	if i >= len(c.InputNames) {
		return fmt.Sprint("input ", i)
	}
	return fmt.Sprintf("input %d (%q)", i, c.InputNames[i])
}

// axis checks an axis of a tensor of the given rank, and counts a negative one from the end.
func axis(value int64, rank int) int {
	if value < -int64(rank) || value >= int64(rank) {
		graph.Failf("axis %d is out of range for rank %d", value, rank)
	}
	return (int(value) + rank) % rank
}

// axes is axis for a list, which must not repeat any.
func axes(values []int64, rank int) []int {
	var result []int
	for _, value := range values {
		a := axis(value, rank)
		if slices.Contains(result, a) {
			graph.Failf("axes %v name axis %d twice", values, a)
		}
		result = append(result, a)
	}
	return result
}

func needLength[T any](what string, list []T, length int) []T {
	if len(list) != length {
		graph.Failf("%s must have %d values, not %d", what, length, len(list))
	}
	return list
}

func needFloat(x *graph.Node) *graph.Node {
	if !x.DType.IsFloat() {
		graph.Failf("it takes floats, not %v", x.DType)
	}
	return x
}

func isInteger(t tensor.DType) bool { return t.IsSigned() || t.IsUnsigned() }

func ones(rank int) graph.Shape { return slices.Repeat(graph.Shape{sym.One}, rank) }

func must[T any](value T, err error) T {
	if err != nil {
		graph.Failf("%v", err)
	}
	return value
}
