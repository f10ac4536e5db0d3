package onnx

import (
	"math"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

func int32s(values ...float64) *tensor.Tensor {
	return onnxtest.Tensor(tensor.Int32, shape(int64(len(values))), values...)
}

// column returns so many sequences of tokens with one feature.
func column(batch int64, values ...float64) *tensor.Tensor {
	return floats(shape(batch, int64(len(values))/batch, 1), values...)
}

// cached is column as the cache of one head.
func cached(batch int64, values ...float64) *tensor.Tensor {
	return floats(shape(batch, 1, int64(len(values))/batch, 1), values...)
}

func checkExamples(t *testing.T, list []example) {
	for _, e := range list {
		t.Run(e.operator+" "+e.name, func(t *testing.T) {
			expect(t, mustImport(t, e.model().Save(t), Options{}), tensors{"x": e.x}, e.want)
		})
	}
}

// Queries of 0 take the mean of the values that they see.
func TestGroupQueryAttention(t *testing.T) {
	const op = "com.microsoft::GroupQueryAttention"
	with := func(name string, value any) attrs { return attrs{"num_heads": 1, "kv_num_heads": 1, name: value} }
	plain := with("scale", 0.0)
	step := func(past *tensor.Tensor, total float64, more ...*tensor.Tensor) []*tensor.Tensor {
		return append(inputs(column(2, 9, 7), column(2, 9, 7), past, past, int32s(2, 1), int32s(total)), more...)
	}
	zeros, growing, full := column(2, 0, 0), cached(2, 1, 2, 3, 99), cached(2, 1, 2, 99, 99, 3, 99, 99, 99)
	window := with("local_window_size", 2)
	evicting := attrs{"num_heads": 1, "kv_num_heads": 1, "local_window_size": 2, "sliding_window_cache": 1}
	turning := inputs(nil, nil, nil, nil, int32s(1), int32s(2), floats(shape(2, 1), 1, 0), floats(shape(2, 1), 0, 1))
	checkExamples(t, []example{
		{"packed prompt", 21, op, floats(shape(1, 2, 3), 0, 5, 2, 0, 6, 4), turning[:6], plain, 0, column(1, 2, 3)},
		{"uneven lengths", 21, op, zeros, step(growing, 3), plain, 0, column(2, 4, 5)},
		{"grown present", 21, op, zeros, step(growing, 3), plain, 2, cached(2, 1, 2, 9, 3, 7, 0)},
		{"full-size past", 21, op, zeros, step(full, 3), plain, 0, column(2, 4, 5)},
		{"full-size present", 21, op, zeros, step(full, 3), plain, 1, cached(2, 1, 2, 9, 99, 3, 7, 99, 99)},
		{"window", 21, op, zeros, step(full, 3), window, 0, column(2, 5.5, 5)},
		{"window's cache", 21, op, zeros, step(growing, 3), evicting, 0, column(2, 5.5, 5)},
		{"eviction", 21, op, zeros, step(growing, 3), evicting, 2, cached(2, 2, 9, 3, 7)},
		{"sink", 21, op, zeros, step(growing, 3, nil, nil, nil, nil, row(ln3)), plain, 0, column(2, 2, 2)},
		{"bias", 21, op, zeros, step(full, 3, nil, nil, nil, floats(shape(1, 1, 1, 3), 0, ln3, 0)), plain, 0, column(2, 3.2, 6)},
		{"softcap", 21, op, column(2, 50, 50), step(cached(2, -1, -2, -3, 0), 3), with("softcap", ln3/2), 0, column(2, 4.8, 4.5)},
		{"rotated keys", 21, op, counting(1, 2, 6), turning, with("do_rotary", 1), 1, floats(shape(1, 1, 2, 2), 2, 3, -9, 8)},
		{"normalized keys", 21, op, floats(shape(1, 1, 6), 1, 1, 1, 7, 0, 0),
			inputs(nil, nil, nil, nil, int32s(0), int32s(1), nil, nil, nil, nil, nil, nil, nil, row(1, 1), row(5, 10)), plain, 1, floats(shape(1, 1, 1, 2), 1, 14)},
		{"from an offset", 21, "com.microsoft::RotaryEmbedding", counting(1, 2, 2),
			inputs(list(1), floats(shape(3, 1), 1, 0, -1), floats(shape(3, 1), 0, 1, 0)), nil, 0, floats(shape(1, 2, 2), -1, 0, -2, -3)},
	})
}

func TestGroupQueryAttentionAppendsToTheCacheOfOneSequence(t *testing.T) {
	m := onnxtest.New(21)
	past := m.Input("past", f32, 1, 1, "n", 1)
	total := m.Op("Add", m.Op("Shape", past, attrs{"start": 2, "end": 3}), m.Ints(1))
	outputs := m.Ops(3, "com.microsoft::GroupQueryAttention", m.Input("x", f32, 1, 1, 3), "", "", past, past,
		m.Input("last", tensor.Int32, 1), total, attrs{"num_heads": 1, "kv_num_heads": 1})
	m.Output("y", outputs[0])
	m.Output("present", outputs[2])
	g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {0, 2, 4}}})
	if present := g.Outputs[1].Node; !graph.Is[graph.Concat](present) || present.Shape[2] != g.Dims[0].Var.Add(sym.One) {
		t.Errorf("the present is a %T of shape %v", present.Op, present.Shape)
	}
	given := tensors{"past": cached(1, 1, 2), "x": signal(0, math.Pi, 9), "last": int32s(2)}
	expect(t, g, given, column(1, 4))
	given["last"] = int32s(1)
	_, err := run(t, g, given)
	expectError(t, err, "seqlens_k does not agree")
}

func TestOperatorsOfTheOptimiser(t *testing.T) {
	const ms = "com.microsoft::"
	one, causal := attrs{"num_heads": 1}, attrs{"num_heads": 1, "unidirectional": 1}
	x, toValues := column(1, 2, 4, 9), floats(shape(1, 3), 0, 0, 1) // Queries are 0, so values are averaged.
	ids := onnxtest.Tensor(tensor.Int32, shape(1, 2), 1, 0)
	embedding := inputs(nil, floats(shape(2, 2), 0, 4, 9, 1), counting(3, 2), nil, row(1, 2), row(0, 10), ids)
	image, scales := floats(shape(1, 1, 1, 2), 1, 3), inputs(row(1, 2), row(0, 10), floats(shape(1, 2), 8, 0), row(0, 1))
	experts := inputs(floats(shape(1, 3), ln3, -9, 0), column(3, 1, 2, 3), nil, column(3, 4, 5, 8), floats(shape(3, 1), 0, 0, 4))
	checkExamples(t, []example{
		{"lengths", 21, ms + "Attention", x, inputs(toValues, row(0, 0, 1), int32s(2)), one, 0, column(1, 4, 4, 4)},
		{"ends and starts", 21, ms + "Attention", x, inputs(toValues, nil, int32s(3, 1)), one, 0, column(1, 6.5, 6.5, 6.5)},
		{"all hidden", 21, ms + "Attention", x, inputs(toValues, nil, int32s(0)), one, 0, column(1, 5, 5, 5)},
		{"past", 21, ms + "Attention", x, inputs(toValues, nil, nil, floats(shape(2, 1, 1, 1, 1), 1, 6)), causal, 0, column(1, 4, 4, 5.25)},
		{"present", 21, ms + "Attention", x, inputs(toValues), one, 1, floats(shape(2, 1, 1, 3, 1), 0, 0, 0, 2, 4, 9)},
		{"scaled", 21, ms + "QAttention", onnxtest.Tensor(tensor.Uint8, shape(1, 2, 1), 2, 4),
			inputs(onnxtest.Tensor(tensor.Int8, shape(1, 3), 0, 0, 3), row(0, 0, 1), row(2), row(.5)), one, 0, column(1, 10, 10)},
		{"mask and bias", 21, ms + "MultiHeadAttention", column(1, 0),
			inputs(x, x, row(0, 0, 1), onnxtest.Tensor(tensor.Int32, shape(1, 3), 1, 1, 0), floats(shape(1, 1, 1, 3), ln3, 0, 0)), one, 0, column(1, 3.5)},
		{"packed", 21, ms + "MultiHeadAttention", floats(shape(1, 2, 1, 3, 1), 0, 1, 2, 0, 3, 4), nil, causal, 0, column(1, 2, 3)},
		{"cached keys", 21, ms + "MultiHeadAttention", column(1, 0), inputs(cached(1, 1, 2), cached(1, 2, 4), row(0, 5, 5)), one, 0, column(1, 3)},
		{"result", 21, ms + "EmbedLayerNormalization", ids, embedding, nil, 0, floats(shape(1, 2, 2), 1, 8, -1, 12)},
		{"lengths", 21, ms + "EmbedLayerNormalization", ids, embedding, nil, 1, int32s(1)},
		{"buckets", 21, ms + "RelativePositionBias", counting(8, 1), inputs(list(1), list(8)),
			attrs{"max_distance": 7, "is_bidirectional": 1}, 0, floats(shape(1, 1, 1, 8), 0, 5, 6, 6, 7, 7, 7, 7)},
		{"sum and clip", 21, ms + "FusedConv", signal(1, 2), inputs(signal(2), row(1), signal(-9, 1)),
			attrs{"activation": "Clip", "activation_params": []float32{0, 7}}, 0, signal(0, 6)},
		{"leaky", 21, ms + "FusedGemm", floats(shape(1, 1), -2), inputs(floats(shape(1, 1), 3)),
			attrs{"activation": "LeakyRelu", "activation_alpha": .5}, 0, floats(shape(1, 1), -3)},
		{"bias", 21, ms + "GemmFastGelu", signal(2), inputs(floats(shape(1, 1), 1), row(-1)), nil, 0, signal(0.8411920)},
		{"sum", 21, ms + "BiasAdd", signal(1), inputs(row(2), signal(4)), nil, 0, signal(7)},
		{"halves", 21, ms + "BiasSplitGelu", signal(2, 0), inputs(row(0, 1)), nil, 0, signal(2 * 0.8413447)},
		{"inner", 21, ms + "BiasSoftmax", floats(shape(2, 2, 2), 0, 0, 0, 0, 0, 0, 0, 0), inputs(floats(shape(2, 1, 2), 0, ln3, 0, 0)),
			attrs{"axis": 2, "is_inner_broadcast": 1}, 0, floats(shape(2, 2, 2), .25, .75, .25, .75, .5, .5, .5, .5)},
		{"channels last", 21, ms + "GroupNorm", image, scales[:2], attrs{"groups": 1, "activation": 0}, 0, floats(shape(1, 1, 1, 2), -1, 12)},
		{"skip for each channel", 21, ms + "SkipGroupNorm", image, scales, attrs{"groups": 1, "activation": 0}, 0, floats(shape(1, 1, 1, 2), 1, 8)},
		{"channels last", 21, ms + "NhwcConv", image, inputs(counting(2, 1, 1, 2)), nil, 0, floats(shape(1, 1, 1, 2), 3, 11)},
		{"two of three", 21, ms + "MoE", floats(shape(1, 1), 1), experts, attrs{"k": 2, "normalize_routing_weights": 1}, 0, floats(shape(1, 1), 10)},
	})
}
