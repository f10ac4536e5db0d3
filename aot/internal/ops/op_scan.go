package ops

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func scan(c *call) *graph.Node {
	if c.Opset < 9 {
		return scanBatch(c)
	}
	states, scanned := c.scanInputs(c.all())
	for k, along := range c.perAxis("scan_input_axes", len(scanned), 0) {
		first := []int{axis(along, scanned[k].Rank())}
		scanned[k] = c.Transpose(scanned[k], append(first, others(first, scanned[k].Rank())...))
	}
	final, stacks := c.scanRows(states, scanned, c.perAxis("scan_input_directions", len(scanned), 0), nil)
	backward := c.perAxis("scan_output_directions", len(stacks), 0)
	for k, along := range c.perAxis("scan_output_axes", len(stacks), 0) {
		if backward[k] != 0 {
			stacks[k] = c.flip(stacks[k], 0)
		}
		stacks[k] = c.moveFirstTo(stacks[k], axis(along, stacks[k].Rank()))
	}
	return c.giveAll(slices.Concat(final, stacks))
}

func (c *call) scanInputs(inputs []*graph.Node) (states, scanned []*graph.Node) {
	count := int(c.count("num_scan_inputs"))
	if count > len(inputs) {
		graph.Failf("num_scan_inputs is %d, but there are only %d", count, len(inputs))
	}
	return inputs[:len(inputs)-count], inputs[len(inputs)-count:]
}

// scanRows runs the body along the first axis of scanned. Trips from length on, if there is one,
// leave the states as they are, and stack zeros.
func (c *call) scanRows(states, scanned []*graph.Node, backward []int64, length *graph.Node) (final, stacks []*graph.Node) {
	body, count := required[Subgraph](c, "body"), c.leading(scanned)
	return c.Loop(count, states, func(trip *graph.Node, carried []*graph.Node) (next, rows []*graph.Node) {
		last := c.Iota(nil, count.Offset(-1))
		if length != nil {
			last = c.plus(length, -1)
		}
		inputs := slices.Clone(carried)
		for k, x := range scanned {
			position := trip
			if length != nil { // The body is given nothing that lies beyond.
				position = c.Map(graph.Min, trip, c.Map(graph.Max, last, c.like(last, 0)))
			}
			if backward[k] != 0 {
				position = c.sub(last, position)
			}
			inputs = append(inputs, c.Row(x, 0, position))
		}
		outputs := c.tensors(body(inputs...))
		if len(outputs) < len(carried) {
			graph.Failf("the body has %d outputs, but there are %d states", len(outputs), len(carried))
		}
		for i, output := range outputs {
			if length != nil && i < len(carried) {
				outputs[i] = c.where(c.less(trip, length), output, carried[i])
			} else if length != nil {
				outputs[i] = c.where(c.less(trip, length), output, c.like(output, 0))
			}
		}
		return outputs[:len(carried)], outputs[len(carried):]
	})
}

// leading returns the size of the first axis, which all of tensors must share.
func (c *call) leading(tensors []*graph.Node) sym.Expr {
	for _, x := range tensors {
		if x.Rank() == 0 {
			graph.Failf("a tensor of rank 0 has no axis to go along")
		}
		c.RequireEqual(x.Shape[0], tensors[0].Shape[0], "the lengths %v and %v must be equal", tensors[0].Shape[0], x.Shape[0])
	}
	return tensors[0].Shape[0]
}

// scanBatch is the Scan of opset 8, whose tensors all have a batch axis first.
func scanBatch(c *call) *graph.Node {
	inputs := lists.Each(graph.Axes(1, max(len(c.Inputs), 2)), c.in)
	_, stacks := c.Loop(c.leading(inputs), nil, func(member *graph.Node, _ []*graph.Node) (next, rows []*graph.Node) {
		var length *graph.Node
		if c.optional(0) != nil {
			length = c.Cast(c.Row(c.ranked(0, 1, 1), 0, member), tensor.Int64)
		}
		states, scanned := c.scanInputs(lists.Each(inputs, func(x *graph.Node) *graph.Node { return c.Row(x, 0, member) }))
		final, stacks := c.scanRows(states, scanned, c.perAxis("directions", len(scanned), 0), length)
		return nil, slices.Concat(final, stacks)
	})
	return c.giveAll(stacks)
}
