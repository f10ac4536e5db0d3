package onnx

import (
	"math"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// An example is one operator applied to x and to further inputs, which are initializers.
type example struct {
	name     string
	opset    int64
	operator string
	x        *tensor.Tensor
	more     []*tensor.Tensor // nil omits one
	attrs    attrs
	output   int
	want     *tensor.Tensor
}

func (e example) model() *model {
	m := onnxtest.New(e.opset)
	args := []any{m.Input("x", e.x.DType, lists.Each(e.x.Shape, func(n int64) any { return n })...)}
	for i, t := range e.more {
		if args = append(args, ""); t != nil {
			args[i+1] = m.Weight(string(rune('a'+i)), t)
		}
	}
	m.Output("y", m.Ops(e.output+1, e.operator, append(args, e.attrs)...)[e.output])
	return m
}

func inputs(list ...*tensor.Tensor) []*tensor.Tensor { return list }
func row(values ...float64) *tensor.Tensor           { return floats(shape(int64(len(values))), values...) }
func list(values ...float64) *tensor.Tensor          { return integers(shape(int64(len(values))), values...) }
func signal(values ...float64) *tensor.Tensor {
	return floats(shape(1, 1, int64(len(values))), values...)
}

var ln3, inf = math.Log(3), math.Inf(1)

// The expected values follow from each operator's specification.
var examples = []example{
	{"flattens before opset 13", 11, "Softmax", floats(shape(1, 2, 2), 0, 0, ln3, ln3), nil, nil, 0, floats(shape(1, 2, 2), .125, .125, .375, .375)},
	{"has one axis from opset 13", 13, "Softmax", floats(shape(1, 2, 2), 0, 0, ln3, ln3), nil, attrs{"axis": 1}, 0, floats(shape(1, 2, 2), .25, .25, .75, .75)},
	{"large", 13, "LogSoftmax", row(1000, 1000), nil, nil, 0, row(-math.Ln2, -math.Ln2)},
	{"first of a tie", 13, "Hardmax", row(1, 3, 3), nil, nil, 0, row(0, 1, 0)},
	{"legacy broadcast", 6, "Add", counting(2, 3), inputs(row(10, 20)), attrs{"broadcast": 1, "axis": 0}, 0, floats(shape(2, 3), 10, 11, 12, 23, 24, 25)},
	{"attributes", 6, "Clip", row(-2, 0, 2), nil, attrs{"min": -1.0, "max": 1.0}, 0, row(-1, 0, 1)},
	{"only a maximum", 13, "Clip", row(-2, 2), inputs(nil, floats(nil, 1)), nil, 0, row(-2, 1)},
	{"sign of the divisor", 13, "Mod", list(-7, 7, 6), inputs(list(3, -3, -3)), nil, 0, list(2, -2, 0)},
	{"large odd exponent", 15, "Pow", row(-1, -1, -2, math.Copysign(0, -1), 1), inputs(list(1<<24+1, 1<<40, 1<<40+1, -1<<30-1, 1<<24+1)), nil, 0, row(-1, 1, -inf, -inf, 1)},
	{"float64 exponent", 15, "Pow", row(-1), inputs(onnxtest.Tensor(tensor.Float64, nil, 1<<24+1)), nil, 0, row(-1)},
	{"exponent beyond int64", 15, "Pow", list(-1, -1), inputs(row(1e30, 3)), nil, 0, list(1, -1)},
	{"integer base", 15, "Pow", list(5, 9), inputs(row(3, .5)), nil, 0, list(125, 3)},
	{"large", 22, "Softplus", row(-200, 0, 200), nil, nil, 0, row(0, math.Ln2, 200)},
	{"by channel", 6, "PRelu", floats(shape(1, 2, 1), -1, -1), inputs(row(.5, 2)), nil, 0, floats(shape(1, 2, 1), -.5, -2)},

	{"attributes", 9, "Slice", counting(5), nil, attrs{"starts": []int{1}, "ends": []int{math.MaxInt64}}, 0, row(1, 2, 3, 4)},
	{"backwards", 13, "Slice", counting(5), inputs(list(-1), list(math.MinInt64), list(0), list(-2)), nil, 0, row(4, 2, 0)},
	{"attributes", 2, "Pad", row(1), nil, attrs{"pads": []int{1, 2}, "value": 7.0}, 0, row(7, 1, 7, 7)},
	{"negative", 18, "Pad", counting(4), inputs(list(-1, 1)), attrs{"mode": "edge"}, 0, row(1, 2, 3, 3)},
	{"longer than the axis", 18, "Pad", counting(3), inputs(list(5, 0)), attrs{"mode": "reflect"}, 0, row(1, 0, 1, 2, 1, 0, 1, 2)},
	{"attribute", 11, "Squeeze", counting(1, 2, 1), nil, attrs{"axes": []int{-1}}, 0, counting(1, 2)},
	{"attribute", 11, "Unsqueeze", counting(2), nil, attrs{"axes": []int{2, 0}}, 0, counting(1, 2, 1)},
	{"attribute", 11, "Split", counting(3), nil, attrs{"split": []int{1, 2}}, 1, row(1, 2)},
	{"uneven", 18, "Split", counting(5), nil, attrs{"num_outputs": 3}, 2, row(4)},
	{"copied and inferred sizes", 14, "Reshape", counting(2, 6), inputs(list(0, -1, 2)), nil, 0, counting(2, 3, 2)},
	{"PyTorch's empty list", 13, "Concat", counting(1, 2), inputs(row()), attrs{"axis": 1}, 0, counting(1, 2)},
	{"repeats", 13, "Tile", row(1, 2), inputs(list(2)), nil, 0, row(1, 2, 1, 2)},
	{"blocks", 13, "DepthToSpace", counting(1, 4, 1, 1), nil, attrs{"blocksize": 2}, 0, counting(1, 1, 2, 2)},
	{"blocks", 13, "SpaceToDepth", counting(1, 1, 2, 2), nil, attrs{"blocksize": 2}, 0, counting(1, 4, 1, 1)},
	{"lower", 14, "Trilu", floats(shape(2, 2), 1, 2, 3, 4), nil, attrs{"upper": 0}, 0, floats(shape(2, 2), 1, 0, 3, 4)},

	{"negative", 13, "Gather", counting(4), inputs(list(-1, 0, 2)), nil, 0, row(3, 0, 2)},
	{"batched", 13, "GatherND", counting(2, 2), inputs(integers(shape(2, 1), 1, 0)), attrs{"batch_dims": 1}, 0, row(1, 2)},
	{"from the start", 24, "TensorScatter", counting(1, 3, 1), inputs(floats(shape(1, 2, 1), 8, 9)), nil, 0, floats(shape(1, 3, 1), 8, 9, 2)},
	{"linear", 24, "TensorScatter", counting(2, 3), inputs(floats(shape(2, 1), 8, 9), list(2, 0)), attrs{"axis": 1}, 0, floats(shape(2, 3), 0, 1, 8, 9, 4, 5)},
	{"circular", 24, "TensorScatter", counting(2, 3), inputs(floats(shape(2, 2), 6, 7, 8, 9), list(2, 7)), attrs{"axis": -1, "mode": "circular"}, 0, floats(shape(2, 3), 7, 1, 6, 3, 8, 9)},
	{"old name", 9, "Scatter", counting(3), inputs(list(2), row(9)), nil, 0, row(0, 1, 9)},
	{"repeated", 18, "ScatterND", counting(2), inputs(integers(shape(2, 1), 1, 1), row(10, 20)), attrs{"reduction": "add"}, 0, row(0, 31)},
	{"mean", 29, "ScatterND", row(1, 3e38, 5), inputs(integers(shape(3, 1), 0, 1, 0), row(2, 3e38, 6)), attrs{"reduction": "mean"}, 0, row(3, 3e38, 5)},
	{"mean of integers", 29, "ScatterElements", list(-1, 1<<62, 5), inputs(list(0, 1, 2, 2), list(-2, 1<<62, 5, 7)), attrs{"reduction": "mean"}, 0, list(-2, 1<<62, 5)},
	{"fractional depth", 11, "OneHot", list(-1), inputs(floats(nil, 3.7), row(5, 8)), nil, 0, floats(shape(1, 3), 5, 5, 8)},
	{"negative", 11, "OneHot", list(-1), inputs(integers(nil, 3), row(5, 8)), nil, 0, floats(shape(1, 3), 5, 5, 8)},
	{"attribute", 1, "TopK", row(1, 5, 3), nil, attrs{"k": 2}, 1, list(1, 2)},
	{"last of a tie", 13, "ArgMax", row(5, 5, 1), nil, attrs{"select_last_index": 1}, 0, list(1)},
	{"reverse and exclusive", 14, "CumSum", row(1, 2, 3), inputs(integers(nil, 0)), attrs{"reverse": 1, "exclusive": 1}, 0, row(5, 3, 0)},
	{"attribute", 11, "ReduceSum", counting(2, 2), nil, attrs{"axes": []int{0}, "keepdims": 0}, 0, row(2, 4)},
	{"no axes", 18, "ReduceSumSquare", row(2, 3), nil, attrs{"noop_with_empty_axes": 1}, 0, row(4, 9)},
	{"all masked", 18, "ReduceLogSumExp", row(math.Inf(-1), math.Inf(-1)), nil, nil, 0, row(math.Inf(-1))},

	{"far from zero", 17, "LayerNormalization", row(9999, 10001), inputs(row(2, 2), row(1, 1)), nil, 0, row(-1, 3)},
	{"rank 1", 15, "BatchNormalization", row(1, 5), inputs(row(2), row(1), row(3), row(4)), nil, 0, row(-1, 3)},
	{"statistics", 15, "BatchNormalization", signal(1, 5), inputs(row(2), row(1), row(3), row(4)), nil, 0, signal(-1, 3)},
	{"a scale for each group", 18, "GroupNormalization", floats(shape(1, 2, 1), 0, 2), inputs(row(3), row(1)), attrs{"num_groups": 1}, 0, floats(shape(1, 2, 1), -2, 4)},
	{"even size", 13, "LRN", floats(shape(1, 2, 1), 1, 2), nil, attrs{"size": 2, "alpha": 2.0, "beta": 1.0}, 0, floats(shape(1, 2, 1), 1.0/6, .4)},

	{"vector", 13, "MatMul", counting(2, 2), inputs(row(1, 10)), nil, 0, row(10, 32)},
	{"all attributes", 13, "Gemm", counting(2, 1), inputs(floats(shape(1, 2), 1, 10), row(1)), attrs{"transA": 1, "transB": 1, "alpha": 2.0, "beta": 3.0}, 0, floats(shape(1, 1), 23)},
	{"trace", 12, "Einsum", counting(2, 2), nil, attrs{"equation": "ii"}, 0, floats(nil, 3)},
	{"three operands", 12, "Einsum", row(1, 2), inputs(counting(2, 2), row(1, 10)), attrs{"equation": "i,ij,j->j"}, 0, row(4, 70)},

	{"dilated", 11, "Conv", signal(1, 2, 3), inputs(signal(1, 10), row(.5)), attrs{"dilations": []int{2}, "pads": []int{1, 0}}, 0, signal(20.5, 31.5)},
	{"strided", 11, "ConvTranspose", signal(1, 2), inputs(signal(1, 10, 100)), attrs{"strides": []int{2}}, 0, signal(1, 10, 102, 20, 200)},
	{"overhang", 19, "AveragePool", signal(1, 2, 3), nil, attrs{"kernel_shape": []int{2}, "strides": []int{2}, "ceil_mode": 1, "count_include_pad": 1}, 0, signal(1.5, 3)},
	{"never padding", 12, "MaxPool", signal(math.Inf(-1), 2), nil, attrs{"kernel_shape": []int{2}, "pads": []int{1, 0}}, 1, integers(shape(1, 1, 2), 0, 1)},
	{"attribute", 7, "Upsample", row(1, 2), nil, attrs{"scales": []float32{2}}, 0, row(1, 1, 2, 2)},
	{"asymmetric", 10, "Resize", row(0, 2), inputs(row(2)), attrs{"mode": "linear"}, 0, row(0, 1, 2, 2)},
	{"half pixel", 13, "Resize", row(0, 4), inputs(nil, nil, list(4)), attrs{"mode": "linear"}, 0, row(0, 1, 3, 4)},
	{"beside an infinity", 13, "Resize", row(0, 2, inf), inputs(nil, row(2)), attrs{"mode": "linear", "coordinate_transformation_mode": "asymmetric"}, 0, row(0, 1, 2, inf, inf, inf)},
	{"antialias", 18, "Resize", row(0, 8, 16, 24), inputs(nil, row(.5)), attrs{"mode": "linear", "antialias": 1}, 0, row(5, 19)},
	{"a scale that float32 rounds down", 13, "Resize", counting(10), inputs(nil, row(.7)), nil, 0, row(0, 2, 3, 4, 6, 7, 9)},
	{"outside", 20, "GridSample", signal(2, 4), inputs(floats(shape(1, 3, 1), 0, 1, 9)), nil, 0, signal(3, 2, 0)},
	{"saturates", 13, "QuantizeLinear", row(-9, 1, 3, 999), inputs(floats(nil, 2)), nil, 0, onnxtest.Tensor(tensor.Uint8, shape(4), 0, 0, 2, 255)},

	{"causal", 23, "Attention", floats(shape(1, 1, 2, 1), 0, 0), inputs(counting(1, 1, 2, 1), floats(shape(1, 1, 2, 1), 2, 4)), attrs{"is_causal": 1}, 0, floats(shape(1, 1, 2, 1), 2, 3)},
	{"a row with no key", 23, "Attention", floats(shape(1, 1, 2, 1), 0, 0),
		inputs(counting(1, 1, 2, 1), floats(shape(1, 1, 2, 1), 2, 4), onnxtest.Tensor(tensor.Bool, shape(2, 2), 0, 0, 0, 1)), nil, 0, floats(shape(1, 1, 2, 1), 0, 4)},
	{"quarter turn", 23, "RotaryEmbedding", floats(shape(1, 1, 1, 3), 1, 2, 3), inputs(signal(0), signal(1)), attrs{"rotary_embedding_dim": 2}, 0, floats(shape(1, 1, 1, 3), -2, 1, 3)},

	{"exact", 17, "com.microsoft::Gelu", row(1), nil, nil, 0, row(0.8413447)},
	{"bias", 17, "com.microsoft::BiasGelu", row(0), inputs(row(1)), nil, 0, row(0.8413447)},
	{"bias", 17, "com.microsoft::FastGelu", row(0), inputs(row(1)), nil, 0, row(0.8411920)},
	{"default", 17, "com.microsoft::QuickGelu", row(1), nil, nil, 0, row(0.8457958)},
	{"transposed", 17, "com.microsoft::FusedMatMul", counting(1, 2), inputs(floats(shape(1, 2), 1, 10)), attrs{"transB": 1, "alpha": .5}, 0, floats(shape(1, 1), 5)},
	{"batch inside", 17, "com.microsoft::FusedMatMul", counting(2, 3, 1), inputs(floats(shape(3, 1, 1), 1, 1, 1)), attrs{"transBatchA": 1}, 0, floats(shape(3, 2, 1), 0, 3, 1, 4, 2, 5)},
	{"result", 17, "com.microsoft::SkipLayerNormalization", signal(1, 2), inputs(signal(0, 1), row(2, 2), row(1, 1), row(0, 4)), nil, 0, signal(-1, 3)},
	{"sum", 17, "com.microsoft::SkipLayerNormalization", signal(1, 2), inputs(signal(0, 1), row(2, 2), nil, row(0, 4)), nil, 3, signal(1, 7)},
	{"bias", 17, "com.microsoft::SkipSimplifiedLayerNormalization", signal(1, 2), inputs(signal(0, 1), row(5, 10), row(0, 4)), nil, 0, signal(1, 14)},
	{"standard domain", 14, "SimplifiedLayerNormalization", row(1, 7), inputs(row(5, 10)), nil, 0, row(1, 14)},
}

func TestOperators(t *testing.T) {
	for _, e := range examples {
		t.Run(e.operator+" "+e.name, func(t *testing.T) {
			expect(t, mustImport(t, e.model().Save(t), Options{}), tensors{"x": e.x}, e.want)
		})
	}
}

func TestFaultyNodes(t *testing.T) {
	for _, e := range []example{ // the name is what the error must say
		{name: `the attribute "mood" is not supported`, operator: "Relu", attrs: attrs{"mood": 1}},
		{name: "2 inputs but takes at most 1", operator: "Relu", more: inputs(row(1))},
		{name: "input 1 is missing", operator: "Add"},
		{name: "output 1", operator: "Relu", output: 1},
		{name: "float32 and int64", operator: "Add", more: inputs(list(1))},
		{name: "3 must equal 2", operator: "Add", more: inputs(row(1, 2, 3))},
		{name: "axis 5 is out of range for rank 2", operator: "Softmax", attrs: attrs{"axis": 5}},
		{name: "must be of kind INT", operator: "Softmax", attrs: attrs{"axis": 1.0}},
		{name: "4 must be a multiple of 3", operator: "Reshape", more: inputs(list(-1, 3))},
		{name: "element type string is not supported", operator: "Cast", attrs: attrs{"to": 8}},
		{name: "strings are not supported", operator: "Constant", attrs: attrs{"value_string": "a"}},
		{name: `mode "mirror" is not one of`, operator: "Pad", more: inputs(list(0, 0, 0, 0)), attrs: attrs{"mode": "mirror"}},
		{name: "model.eval()", operator: "BatchNormalization", attrs: attrs{"training_mode": 1}},
		{name: "give sizes instead of scales", operator: "Resize", more: inputs(nil, row(1, .6)), attrs: attrs{"coordinate_transformation_mode": "align_corners"}},
		{name: "rank 17 is above the limit of 16", operator: "Unsqueeze", attrs: attrs{"axes": make([]int, 15)}},
		{name: "limit of 2^44 elements", operator: "Tile", more: inputs(list(1<<40, 1<<40))},
		{name: "the axis must not be 0", operator: "TensorScatter", more: inputs(counting(1, 2))},
		{name: "3 positions must fit a cache of 2", operator: "TensorScatter", more: inputs(counting(2, 3)), attrs: attrs{"axis": 1}},
		{name: "opset 99 is newer", opset: 99, operator: "Relu"},
	} {
		t.Run(e.name, func(t *testing.T) {
			e.x, e.opset = counting(2, 2), max(e.opset, 20)
			m := e.model()
			if node := m.Proto.Graph.Node[0]; e.operator == "Constant" {
				node.Input = nil
			}
			_, err := Import(m.Save(t), Options{})
			expectError(t, err, e.operator+` node "`+e.operator+`_1"`, e.name)
		})
	}
}

func TestConstantsDividedByZeroNameTheNode(t *testing.T) {
	for _, operator := range []string{"Div", "Mod"} {
		m := onnxtest.New(20)
		node := m.Op(operator, m.Ints(4, 4), m.Ints(2, 0))
		m.Output("y", m.Op("Reshape", m.Input("x", f32, 4), node))
		_, err := Import(m.Save(t), Options{})
		expectError(t, err, node, "divided by 0")
	}
}

func TestGroupNormAsPyTorchWritesIt(t *testing.T) {
	m := onnxtest.New(17)
	x := m.Input("x", f32, "n", 4, 1, 2)
	groups := m.Op("Reshape", x, m.Ints(0, 2, -1))
	m.Output("y", m.Op("InstanceNormalization", groups, m.Weight("scale", row(1, 2)), m.Weight("shift", row(0, 10))))
	g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 1, 4}}})
	expect(t, g, tensors{"x": floats(shape(1, 4, 1, 2), 0, 0, 2, 2, 9, 1, 1, 9)}, floats(shape(1, 2, 4), -1, -1, 1, 1, 12, 8, 8, 12))
}

func TestBatchNormOfWeightsMayBeInTrainingMode(t *testing.T) {
	m := onnxtest.New(17)
	one, zero := m.Weight("one", row(1)), m.Weight("zero", row(0))
	m.Output("y", m.Ops(3, "BatchNormalization", m.Weight("w", signal(3, 7)), one, zero, zero, one, attrs{"training_mode": 1})[0])
	expect(t, mustImport(t, m.Save(t), Options{}), nil, signal(-1, 1))
}

func TestTensorScatterIsDistinctAndChecked(t *testing.T) {
	for mode, fault := range map[string]bool{"linear": true, "circular": false} {
		m := onnxtest.New(24)
		cache, update, at := m.Input("cache", f32, 1, 4, 1), m.Input("update", f32, 1, "n", 1), m.Input("at", i64, 1)
		m.Output("y", m.Op("TensorScatter", cache, update, at, attrs{"mode": mode}))
		g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 1, 4}}})
		if op := g.Outputs[0].Node.Op; op != (graph.Scatter{Fn: graph.Replace, Distinct: true}) {
			t.Errorf("%s: got %+v", mode, op)
		}
		if _, err := run(t, g, tensors{"cache": counting(1, 4, 1), "update": counting(1, 2, 1), "at": list(3)}); (err != nil) != fault {
			t.Errorf("%s: writing past the end gives the error %v", mode, err)
		}
	}
}

func TestAttributesOfTheOldestFilesHaveNoKind(t *testing.T) {
	for _, e := range examples {
		m := e.model()
		for _, a := range m.Proto.Graph.Node[0].Attribute {
			a.Type = nil
		}
		expect(t, mustImport(t, m.Save(t), Options{}), tensors{"x": e.x}, e.want)
	}
}
