package onnx

import (
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

func u8(shape []int64, values ...float64) *tensor.Tensor {
	return onnxtest.Tensor(tensor.Uint8, shape, values...)
}

func s8(shape []int64, values ...float64) *tensor.Tensor {
	return onnxtest.Tensor(tensor.Int8, shape, values...)
}

func s32(shape []int64, values ...float64) *tensor.Tensor {
	return onnxtest.Tensor(tensor.Int32, shape, values...)
}

func nibbles(dtype tensor.DType, shape []int64, pairs ...byte) *tensor.Tensor {
	return &tensor.Tensor{DType: dtype, Shape: shape, Data: pairs}
}

func step(size float64) *tensor.Tensor { return floats(nil, size) }

// Two rows of three values in blocks of two: 1 2 3 and 15 0 9.
var (
	packedRows  = u8(shape(2, 2, 1), 0x21, 0x03, 0x0f, 0x09)
	blockScales = floats(shape(2, 2), 1, 10, 2, 20)
	threeByTwo  = attrs{"K": 3, "N": 2, "bits": 4, "block_size": 2}
)

var quantizedExamples = []example{
	{"ties to even", 11, "DynamicQuantizeLinear", row(-10, 1, 3, 500), nil, nil, 0, u8(shape(4), 0, 5, 7, 255)},
	{"scale of zeros", 11, "DynamicQuantizeLinear", row(0, 0), nil, nil, 1, step(1)},
	{"range includes 0", 11, "DynamicQuantizeLinear", row(-510, -2), nil, nil, 2, u8(nil, 255)},
	{"to int4", 21, "QuantizeLinear", row(-100, 2.5, 100), inputs(step(1), nibbles(graph.Int4, nil, 0x0f)), nil, 0, s8(shape(3), -8, 1, 7)},
	{"to uint4", 21, "QuantizeLinear", row(-1, 100), inputs(step(1)), attrs{"output_dtype": 21}, 0, u8(shape(2), 0, 15)},
	{"of int4", 21, "Concat", s8(shape(1), 0), inputs(nibbles(graph.Int4, shape(3), 0x78, 0x0f)), attrs{"axis": 0}, 0, s8(shape(4), 0, -8, 7, -1)},

	{"does not saturate", 10, "MatMulInteger", u8(shape(1, 2), 255, 255), inputs(s8(shape(2, 1), 127, 127)), nil, 0, s32(shape(1, 1), 64770)},
	{"zeros by row and column", 10, "MatMulInteger", u8(shape(2, 1), 5, 7), inputs(s8(shape(1, 2), 1, 2), u8(shape(2), 1, 2), s8(shape(2), -1, 5)), nil, 0, s32(shape(2, 2), 8, -12, 10, -15)},
	{"pads with the zero point", 10, "ConvInteger", u8(shape(1, 1, 2), 11, 12), inputs(u8(shape(2, 1, 2), 1, 2, 3, 4), u8(nil, 10), u8(shape(2), 0, 1)), attrs{"pads": []int{1, 0}}, 0, s32(shape(1, 2, 2), 2, 5, 3, 8)},
	{"saturates", 21, "QLinearMatMul", u8(shape(1, 1), 12), inputs(step(.5), u8(nil, 2), s8(shape(1, 2), 3, 100), row(1, 2), s8(shape(2), 0, 0), step(2), u8(nil, 1)), nil, 0, u8(shape(1, 2), 9, 255)},
	{"scales by channel", 10, "QLinearConv", u8(shape(1, 1, 1), 5), inputs(step(1), u8(nil, 1), s8(shape(2, 1, 1), 1, -1), row(1, 2), s8(nil, 0), step(2), u8(nil, 10), s32(shape(2), 2, 1)), nil, 0, u8(shape(1, 2, 1), 13, 7)},
	{"channels last", 10, "com.microsoft::QLinearConv", u8(shape(1, 1, 2), 5, 6), inputs(step(1), u8(nil, 0), s8(shape(1, 2, 1), 1, 2), step(1), s8(nil, 0), step(1), u8(nil, 0)), attrs{"channels_last": 1}, 0, u8(shape(1, 1, 1), 17)},
	{"bias", 10, "com.microsoft::DynamicQuantizeMatMul", row(0.4, 255), inputs(s8(shape(2, 2), 9, 9, 2, 3), row(1, 2), s8(shape(2), 1, 1), row(.5, 0)), nil, 0, row(255.5, 1020)},
	{"bias", 10, "com.microsoft::MatMulIntegerToFloat", u8(shape(1, 1), 5), inputs(s8(shape(1, 1), 4), step(.5), step(3), u8(nil, 1), s8(nil, 2), row(1)), nil, 0, floats(shape(1, 1), 13)},
	{"to floats", 10, "com.microsoft::QGemm", u8(shape(1, 1), 5), inputs(step(.5), u8(nil, 1), s8(shape(2, 1), 1, 2), row(1, 3), s8(shape(2), 0, 0), s32(shape(2), 1, 2)), attrs{"transB": 1, "alpha": 2.0}, 0, floats(shape(1, 2), 5, 30)},

	{"zero point of 8", 21, "com.microsoft::MatMulNBits", row(1, 1, 1), inputs(packedRows, blockScales), threeByTwo, 0, row(-63, 18)},
	{"packed zeros and a bias", 21, "com.microsoft::MatMulNBits", row(1, 1, 1), inputs(packedRows, blockScales, u8(shape(2), 0x10, 0x32), nil, row(.5, 0)), threeByTwo, 0, row(23.5, 142)},
	{"float zeros and groups", 21, "com.microsoft::MatMulNBits", row(1, 1, 1), inputs(packedRows, blockScales, row(0, .5, 0, 0), s32(shape(3), 1, 0, 0)), threeByTwo, 0, row(10, 318)},
	{"two bits", 21, "com.microsoft::MatMulNBits", row(1, 10, 100, 1000), inputs(u8(shape(1, 1, 1), 0b11100100), row(1)), attrs{"K": 4, "N": 1, "bits": 2, "block_size": 4}, 0, row(988)},

	{"no segments", 10, "com.microsoft::QEmbedLayerNormalization", s32(shape(1, 1), 1), inputs(
		nil, u8(shape(2, 2), 0, 0, 5, 1), u8(shape(1, 2), 1, 2), nil, u8(shape(2), 2, 3), u8(shape(2), 4, 0), nil,
		step(1), step(8), nil, step(2), step(.5), u8(nil, 1), u8(nil, 1), nil, u8(nil, 1), u8(nil, 2)), nil, 0, floats(shape(1, 1, 2), -1, 3)},
	{"rescales", 10, "com.microsoft::QLinearAdd", u8(shape(2), 3, 200), inputs(step(2), u8(nil, 1), u8(shape(1), 4), step(.5), nil, step(1), u8(nil, 5)), nil, 0, u8(shape(2), 11, 255)},
	{"no zero points", 10, "com.microsoft::QLinearMul", s8(shape(1), -3), inputs(step(2), nil, s8(shape(1), 4), step(1), nil, step(3)), nil, 0, s8(shape(1), -8)},
	{"slope", 10, "com.microsoft::QLinearLeakyRelu", s8(shape(2), -8, 8), inputs(step(1), nil, step(1)), attrs{"alpha": .25}, 0, s8(shape(2), -2, 8)},
	{"half", 10, "com.microsoft::QLinearSigmoid", u8(shape(1), 7), inputs(step(1), u8(nil, 7), step(1.0/256), u8(nil, 0)), nil, 0, u8(shape(1), 128)},
	{"last axis", 10, "com.microsoft::QLinearSoftmax", u8(shape(2, 2), 7, 7, 9, 9), inputs(step(1), nil, step(1.0/256), u8(nil, 0)), attrs{"opset": 13}, 0, u8(shape(2, 2), 128, 128, 128, 128)},
	{"channels last", 10, "com.microsoft::QLinearGlobalAveragePool", u8(shape(1, 2, 2), 1, 10, 3, 20), inputs(step(1), u8(nil, 0), step(1), u8(nil, 0)), attrs{"channels_last": 1}, 0, u8(shape(1, 1, 2), 2, 15)},
	{"pairs", 10, "com.microsoft::QLinearAveragePool", u8(shape(1, 1, 3), 2, 4, 8), inputs(step(1), u8(nil, 0), step(.5), u8(nil, 0)), attrs{"kernel_shape": []int{2}}, 0, u8(shape(1, 1, 2), 6, 12)},
	{"rescales", 10, "com.microsoft::QLinearConcat", step(2), inputs(u8(nil, 1), u8(shape(1), 4), step(1), u8(nil, 0), u8(shape(1), 4), step(4), u8(nil, 1)), attrs{"axis": 0}, 0, u8(shape(2), 3, 7)},
	{"rescales", 10, "com.microsoft::QLinearWhere", onnxtest.Tensor(tensor.Bool, shape(2), 1, 0), inputs(u8(shape(1), 4), step(1), u8(nil, 0), u8(shape(1), 4), step(4), u8(nil, 1), step(2), u8(nil, 1)), nil, 0, u8(shape(2), 3, 7)},
}

func TestQuantizedOperators(t *testing.T) {
	for _, e := range quantizedExamples {
		t.Run(e.operator+" "+e.name, func(t *testing.T) {
			expect(t, mustImport(t, e.model().Save(t), Options{}), tensors{"x": e.x}, e.want)
		})
	}
}

func TestGatherBlockQuantized(t *testing.T) {
	for name, e := range map[string]struct{ data, zero, want *tensor.Tensor }{
		"bytes":        {u8(shape(2, 1), 0x21, 0xf9), nil, floats(shape(3, 2), 2, 14, -7, -6, 0, 0)},
		"packed zeros": {u8(shape(2, 1), 0x21, 0xf9), u8(shape(2, 1), 1, 2), floats(shape(3, 2), 14, 26, 0, 1, 0, 0)},
		"uint4":        {nibbles(graph.Uint4, shape(2, 2), 0x21, 0xf9), nil, floats(shape(3, 2), 18, 30, 1, 2, 0, 0)},
		"int4":         {nibbles(graph.Int4, shape(2, 2), 0x21, 0xf9), nibbles(graph.Int4, shape(2, 1), 0xf1), floats(shape(3, 2), -12, 0, 0, 1, 0, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			m := onnxtest.New(21)
			args := []any{m.Weight("data", e.data), m.Input("x", tensor.Int64, int64(3)), m.Weight("scales", floats(shape(2, 1), 1, 2))}
			if e.zero != nil {
				args = append(args, m.Weight("zero", e.zero))
			}
			m.Output("y", m.Op("com.microsoft::GatherBlockQuantized", append(args, attrs{"block_size": 16})...))
			expect(t, mustImport(t, m.Save(t), Options{}), tensors{"x": list(-1, 0, 2)}, e.want)
		})
	}
}

func TestFaultyQuantizedNodes(t *testing.T) {
	for _, e := range []example{ // the name is what the error must say
		{name: "prepacked", operator: "com.microsoft::MatMulNBits", x: row(1), attrs: attrs{"weight_prepacked": 1}},
		{name: "bits must be 2, 4 or 8", operator: "com.microsoft::MatMulNBits", x: row(1), attrs: attrs{"K": 1, "N": 1, "bits": 3, "block_size": 16}},
		{name: "must hold int8 or uint8", operator: "MatMulInteger", x: row(1), more: inputs(row(1))},
		{name: "as pairs of 4 bits", operator: "Add", x: row(1), more: inputs(nibbles(graph.Int4, shape(3), 0))},
	} {
		t.Run(e.name, func(t *testing.T) {
			e.opset = 21
			_, err := Import(e.model().Save(t), Options{})
			expectError(t, err, e.name)
		})
	}
}
