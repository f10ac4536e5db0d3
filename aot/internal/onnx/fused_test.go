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
