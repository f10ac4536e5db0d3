package onnx

import (
	"math"
	"slices"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// linear returns attributes under which so many activations change nothing, so that results are whole.
func linear(activations int, more attrs) attrs {
	more["activations"] = slices.Repeat([]string{"Affine"}, activations)
	return more
}

func TestRecurrentLayers(t *testing.T) {
	// With these weights, an RNN's state is x + 10·state.
	sequence, one, ten := floats(shape(3, 1, 1), 1, 2, 3), column(1, 1), column(1, 10)
	both := inputs(column(2, 1, 1), column(2, 10, 10), nil, int32s(2), column(2, 0, 5))
	twoWays := func() attrs { return linear(2, attrs{"direction": "bidirectional"}) }
	cell := inputs(column(1, 1, 2, 3, 4), column(1, 1, 0, 0, 0), nil, nil, nil, column(1, 1))
	units := inputs(column(1, 1, 2, 3), column(1, 0, 0, 1), floats(shape(1, 6), 0, 0, 0, 0, 0, 1), nil, column(1, 5))
	halves := onnxtest.Tensor(tensor.Int8, shape(1, 1, 4), 2, 4, 6, 8)
	none := onnxtest.Tensor(tensor.Int8, shape(1), 0)
	checkExamples(t, []example{
		{"default activation", 22, "RNN", one, inputs(one, ten), nil, 1, column(1, math.Tanh(1))},
		{"odd length", 22, "RNN", sequence, inputs(one, ten), linear(1, attrs{}), 0, floats(shape(3, 1, 1, 1), 1, 12, 123)},
		{"reverse", 22, "RNN", sequence, inputs(one, ten), linear(1, attrs{"direction": "reverse"}), 0, floats(shape(3, 1, 1, 1), 321, 32, 3)},
		{"batch first", 22, "RNN", column(2, 1, 2, 3, 4), inputs(one, ten), linear(1, attrs{"layout": 1}), 0, floats(shape(2, 2, 1, 1), 1, 12, 3, 34)},
		{"clip", 22, "RNN", sequence, inputs(one, ten), linear(1, attrs{"clip": 20.0}), 1, column(1, 20)},
		{"lengths", 22, "RNN", sequence, both, twoWays(), 0, floats(shape(3, 2, 1, 1), 1, 521, 12, 52, 0, 0)},
		{"last states", 22, "RNN", sequence, both, twoWays(), 1, column(2, 12, 521)},
		{"an activation for each direction", 22, "RNN", column(1, -1), both[:2],
			attrs{"direction": "bidirectional", "activations": []string{"Relu", "LeakyRelu"}, "activation_alpha": []float32{.5}}, 1, column(2, 0, -.5)},
		{"order of gates", 22, "LSTM", floats(shape(2, 1, 1), 1, 1), cell, linear(3, attrs{}), 0, floats(shape(2, 1, 1, 1), 14, 162)},
		{"coupled gates", 22, "LSTM", one, cell, linear(3, attrs{"input_forget": 1}), 2, column(1, 4)},
		{"peepholes", 22, "LSTM", one, append(cell[:6:6], floats(shape(1, 3), 1, 2, 3)), linear(3, attrs{}), 1, column(1, 420)},
		{"reset first", 22, "GRU", column(1, 2), units, linear(2, attrs{}), 1, column(1, -17)},
		{"reset last", 22, "GRU", column(1, 2), units, linear(2, attrs{"linear_before_reset": 1}), 1, column(1, -20)},
		{"scaled weights", 22, "com.microsoft::DynamicQuantizeLSTM", floats(shape(2, 1, 1), 1, 1),
			inputs(halves, onnxtest.Tensor(tensor.Int8, shape(1, 1, 4), 1, 0, 0, 0), nil, nil, nil, one, nil, row(.5), none, row(1), none),
			linear(3, attrs{"hidden_size": 1}), 1, column(1, 162)},
	})
}

func TestARecurrentLayerIsOneLoopOrNone(t *testing.T) {
	for steps, loops := range map[any]int{1: 0, 1000: 1, "n": 1} {
		m := onnxtest.New(22)
		weights := func(name string) string { return m.Weight(name, counting(2, 8, 2)) }
		m.Output("y", m.Op("LSTM", m.Input("x", f32, steps, 3, 2), weights("w"), weights("r"), attrs{"direction": "bidirectional"}))
		if g := mustImport(t, m.Save(t), Options{}); count[graph.Loop](g) != loops || count[graph.MatMul](g) != 2+loops {
			t.Errorf("%v steps take %d loops and %d products", steps, count[graph.Loop](g), count[graph.MatMul](g))
		}
	}
}

func TestLinearAttentionAndCausalConv(t *testing.T) {
	rule := func(name string) attrs { return attrs{"q_num_heads": 1, "kv_num_heads": 1, "update_rule": name} }
	q, k, v, halving := column(1, 1, 10), column(1, 1, 2), column(1, 4, 6), column(1, -math.Ln2, -math.Ln2)
	checkExamples(t, []example{
		{"linear", 29, "LinearAttention", q, inputs(k, v), rule("linear"), 0, column(1, 4, 160)},
		{"gated", 29, "LinearAttention", q, inputs(k, v, cached(1, 8), halving), rule("gated"), 1, cached(1, 16)},
		{"every state", 29, "LinearAttention", q, inputs(k, v, nil, halving, column(1, 1, .5)), rule("gated_delta"), 2, floats(shape(1, 2, 1, 1, 1), 4, 4)},
		{"more value heads", 29, "LinearAttention", q, inputs(k, counting(1, 2, 2)),
			attrs{"q_num_heads": 1, "kv_num_heads": 1, "v_num_heads": 2, "update_rule": "linear"}, 0, floats(shape(1, 2, 2), 0, 1, 40, 70)},
		{"dilated", 29, "CausalConvWithState", signal(3), inputs(signal(10, 1), row(.5), signal(1, 2)), attrs{"dilation": 2}, 0, signal(13.5)},
		{"history", 29, "CausalConvWithState", signal(3), inputs(signal(1, 1, 1)), nil, 1, signal(0, 3)},
	})
}
