package aten

import (
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// A recurrence is one of ONNX's recurrent layers.
type recurrence struct {
	onnx    string
	gates   []int // PyTorch's place for each of ONNX's
	options with
}

var (
	gru     = recurrence{"GRU", []int{1, 0, 2}, with{"linear_before_reset": true}}
	lstm    = recurrence{"LSTM", []int{0, 3, 1, 2}, nil}
	rnnRelu = recurrence{"RNN", []int{0}, with{"activations": []string{"Relu", "Relu"}}}
	rnnTanh = recurrence{"RNN", []int{0}, nil}
)

// layer takes, for each direction, two weights and perhaps two biases. It returns the outputs as
// [time, batch, features], and the last value of each state.
func (r recurrence) layer(c *call, x *graph.Node, params [][]*graph.Node, first []*graph.Node) (y *graph.Node, last []*graph.Node) {
	attributes := with{"direction": []string{"forward", "bidirectional"}[len(params)-1]}
	maps.Copy(attributes, r.options)
	stacked := func(i int) *graph.Node {
		return c.Concat(0, lists.Each(params, func(own []*graph.Node) *graph.Node {
			gates := c.several(len(r.gates), "Split", nil, own[i])
			return c.insert(c.Concat(0, graph.Permute(gates, r.gates)...), 0)
		})...)
	}
	inputs := []*graph.Node{x, stacked(0), stacked(1), nil, nil}
	if len(params[0]) == 4 {
		inputs[3] = c.Concat(1, stacked(2), stacked(3))
	}
	if len(first) > 2 {
		graph.Failf("it takes at most 2 states, not %d", len(first))
	}
	outputs := c.several(3, r.onnx, attributes, append(inputs, first...)...)
	y = c.swap(outputs[0], 1, 2) // [time, batch, direction, unit]
	return c.reshape(y, y.Shape[0], y.Shape[1], y.Shape[2].Mul(y.Shape[3])), outputs[1:][:len(first)]
}

// cell defines one step of a layer.
func (r recurrence) cell() operator {
	return operator{func(c *call) *graph.Node {
		params := []*graph.Node{c.tensor("w_ih"), c.tensor("w_hh")}
		if c.has("b_ih") || c.has("b_hh") {
			params = append(params, c.tensor("b_ih"), c.tensor("b_hh"))
		}
		first := lists.Each(c.tensors("hx"), func(state *graph.Node) *graph.Node { return c.insert(state, 0) })
		_, last := r.layer(c, c.insert(c.ranked("self", 2, 2), 0), [][]*graph.Node{params}, first)
		return c.giveAll(lists.Each(last, func(state *graph.Node) *graph.Node { return c.drop(state, 0) }))
	}, "self hx w_ih w_hh b_ih b_hh"}
}

// stack defines layers that each take the outputs of the one before.
func (r recurrence) stack() operator {
	return operator{func(c *call) *graph.Node {
		if c.flag("train") && c.float("dropout") > 0 {
			failTraining()
		}
		x, first, params := c.ranked("self", 3, 3), c.tensors("hx"), c.tensors("params")
		directions, each := 1, 2
		if c.flag("bidirectional") {
			directions = 2
		}
		if c.flag("has_biases") {
			each = 4
		}
		if len(params) != int(c.count("num_layers"))*directions*each {
			graph.Failf("its weights do not fit its layers; projections are not supported")
		}
		if c.flag("batch_first") {
			x = c.swap(x, 0, 1)
		}
		lasts := make([][]*graph.Node, len(params)/directions/each)
		for k := range lasts {
			from, to := k*directions, (k+1)*directions
			own := func(state *graph.Node) *graph.Node {
				return c.between(state, 0, sym.Const(int64(from)), sym.Const(int64(to)))
			}
			x, lasts[k] = r.layer(c, x, slices.Collect(slices.Chunk(params[from*each:to*each], each)), lists.Each(first, own))
		}
		for i := range first {
			c.give(1+i, func() *graph.Node {
				return c.Concat(0, lists.Each(lasts, func(last []*graph.Node) *graph.Node { return last[i] })...)
			})
		}
		if c.flag("batch_first") {
			return c.swap(x, 0, 1)
		}
		return x
	}, "self hx params has_biases num_layers dropout=0 train bidirectional batch_first"}
}
