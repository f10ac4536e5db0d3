package onnx

import (
	"fmt"
	"math"
	"math/cmplx"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

func octets(values ...float64) *tensor.Tensor {
	return onnxtest.Tensor(tensor.Uint8, shape(int64(len(values))), values...)
}

// The expected values follow from each operator's specification.
var rarerExamples = []example{
	{"small", 29, "Expm1", row(1e-10), nil, nil, 0, row(1e-10)},
	{"small", 29, "Log1p", row(1e-10), nil, nil, 0, row(1e-10)},
	{"float32", 26, "BitCast", row(1, -2), nil, attrs{"to": 6}, 0, onnxtest.Tensor(tensor.Int32, shape(2), 0x3f800000, -0x40000000)},
	{"to float16", 26, "BitCast", onnxtest.Tensor(tensor.Uint16, shape(1), 0x3c00), nil, attrs{"to": 10}, 0, onnxtest.Tensor(tensor.Float16, shape(1), 1)},
	{"signed", 26, "BitCast", octets(255), nil, attrs{"to": 3}, 0, onnxtest.Tensor(tensor.Int8, shape(1), -1)},
	{"exact", 29, "GeGLU", row(1), inputs(row(2)), nil, 0, row(1.6826894)},
	{"alpha", 28, "SwiGLU", row(1), inputs(row(4)), attrs{"alpha": ln3}, 0, row(3)},
	{"reverse and exclusive", 26, "CumProd", row(2, 3, 4), inputs(integers(nil, 0)), attrs{"reverse": 1, "exclusive": 1}, 0, row(12, 4, 1)},
	{"large", 29, "LogCumSumExp", row(-inf, 0, 0, 1000), nil, nil, 0, row(-inf, 0, math.Ln2, 1000)},
	{"all axes", 29, "MeanVarianceNormalization", row(9999, 10001), nil, attrs{"axes": []int{0}, "epsilon": 1.0}, 0, row(-.5, .5)},
	{"a pivot of 0", 22, "Det", floats(shape(3, 3), 0, 1, 2, 3, 0, 1, 1, 1, 0), nil, nil, 0, floats(nil, 7)},
	{"singular", 22, "Det", floats(shape(2, 2), 0, 1, 0, 2), nil, nil, 0, floats(nil, 0)},
	{"few choices", 29, "GroupedMatMul", floats(shape(1, 2), 1, 10), inputs(counting(2, 2, 1), integers(shape(1, 1), 1), counting(2, 1)), nil, 0, signal(33)},
	{"many choices", 29, "GroupedMatMul", floats(shape(1, 2), 1, 10), inputs(counting(2, 1, 2), integers(shape(1, 3), 1, 0, 1)), attrs{"transB": 1}, 0, floats(shape(1, 3, 1), 32, 10, 32)},

	{"both", 18, "CenterCropPad", counting(4, 1), inputs(list(1, 4)), nil, 0, floats(shape(1, 4), 0, 1, 0, 0)},
	{"by row", 10, "ReverseSequence", counting(2, 3), inputs(list(2, 3)), attrs{"batch_axis": 0, "time_axis": 1}, 0, floats(shape(2, 3), 1, 0, 2, 5, 4, 3)},
	{"overlapping", 18, "Col2Im", counting(1, 3, 2), inputs(list(5), list(3)), attrs{"strides": []int{2}}, 0, signal(0, 2, 5, 3, 5)},
	{"dilated", 18, "Col2Im", counting(1, 2, 2), inputs(list(5), list(2)), attrs{"strides": []int{2}, "dilations": []int{2}}, 0, signal(0, 0, 3, 0, 3)},
	{"cubes", 22, "LpPool", signal(-3, 0, 2), nil, attrs{"kernel_shape": []int{2}, "p": 3}, 0, signal(3, 2)},
	{"squares", 22, "GlobalLpPool", signal(3, 4), nil, nil, 0, signal(5)},
	{"inferred", 22, "MaxUnpool", signal(7, 8), inputs(integers(shape(1, 1, 2), 1, 2)), attrs{"kernel_shape": []int{2}, "strides": []int{2}}, 0, signal(0, 7, 8, 0)},
	{"indices into the output", 22, "MaxUnpool", floats(shape(1, 2, 1), 7, 8), inputs(integers(shape(1, 2, 1), 1, 3), list(1, 2, 3)),
		attrs{"kernel_shape": []int{2}, "strides": []int{2}}, 0, floats(shape(1, 2, 3), 0, 7, 0, 8, 0, 0)},
	{"indices into the inferred shape", 22, "MaxUnpool", floats(shape(1, 2, 1), 7, 8), inputs(integers(shape(1, 2, 1), 1, 2), list(1, 2, 3)),
		attrs{"kernel_shape": []int{2}, "strides": []int{2}}, 0, floats(shape(1, 2, 3), 0, 7, 0, 8, 0, 0)},
	{"half a pixel", 22, "DeformConv", signal(2, 4), inputs(signal(10), signal(.5, .5), row(1), signal(1, 2)), nil, 0, signal(31, 41)},
	{"corners", 20, "AffineGrid", floats(shape(1, 2, 3), 2, 0, 1, 0, 1, 0), inputs(list(1, 1, 1, 2)), attrs{"align_corners": 1}, 0, floats(shape(1, 1, 2, 2), -1, -1, 3, -1)},
	{"adaptive", 22, "RoiAlign", floats(shape(1, 1, 1, 4), 1, 2, 4, 9), inputs(floats(shape(2, 4), 0, 0, 4, 1, 1, 0, 1, 1), list(0, 0)), nil, 0, floats(shape(2, 1, 1, 1), 4, 0)},
	{"an empty bin", 22, "MaxRoiPool", floats(shape(1, 1, 1, 4), -1, -2, -4, -3), inputs(floats(shape(1, 5), 0, 2, 0, 5, 0)), attrs{"pooled_shape": []int{1, 2}}, 0, floats(shape(1, 1, 1, 2), -3, 0)},

	{"periodic", 17, "HannWindow", nil, inputs(integers(nil, 4)), nil, 0, row(0, .5, 1, .5)},
	{"symmetric", 17, "BlackmanWindow", nil, inputs(integers(nil, 5)), attrs{"periodic": 0}, 0, row(0, .34, 1, .34, 0)},
	{"before opset 29", 17, "HammingWindow", nil, inputs(integers(nil, 2)), nil, 0, row(4.0/46, 1)},
	{"from opset 29", 29, "HammingWindow", nil, inputs(integers(nil, 2)), nil, 0, row(.08, 1)},
	{"one band", 17, "MelWeightMatrix", nil, inputs(integers(nil, 1), integers(nil, 8), integers(nil, 4000), floats(nil, 0), floats(nil, 4900)), nil, 0, floats(shape(5, 1), 0, 1, 2.0/3, 1.0/3, 0)},
	{"of half a spectrum", 20, "DFT", floats(shape(3, 2), 6, 0, -2, 2, -2, 0), nil, attrs{"inverse": 1, "onesided": 1}, 0, counting(4, 1)},
	{"no last axis", 17, "STFT", counting(1, 5), inputs(integers(nil, 2), row(1, 10)), nil, 0, floats(shape(1, 2, 2, 2), 10, 0, -10, 0, 32, 0, -28, 0)},

	{"weighted", 22, "NegativeLogLikelihoodLoss", counting(3, 2), inputs(list(1, -100, 0), row(1, 3)), attrs{"ignore_index": -100}, 0, floats(nil, -7.0/4)},
	{"each", 13, "SoftmaxCrossEntropyLoss", floats(shape(1, 2), 0, ln3), inputs(list(0)), attrs{"reduction": "none"}, 0, row(2 * math.Ln2)},
	{"bits", 29, "Pack", octets(0, 1, 2, 3, 4, 5, 6, 7), nil, attrs{"bits": 3}, 0, octets(136, 198, 250)},
	{"ternary", 29, "Unpack", octets(102), inputs(integers(nil, 4)), attrs{"radix": 3, "group_size": 5}, 0, octets(0, 1, 2, 0)},
}

func TestRarerOperators(t *testing.T) {
	for _, e := range rarerExamples {
		t.Run(e.operator+" "+e.name, func(t *testing.T) {
			generates := e.x == nil
			if generates {
				e.x = row(0)
			}
			m := e.model()
			if node := m.Proto.Graph.Node[0]; generates {
				node.Input = node.Input[1:]
			}
			expect(t, mustImport(t, m.Save(t), Options{}), tensors{"x": e.x}, e.want)
		})
	}
}

// The lengths take each way to the transform: one product, factors, a prime, and a length that varies.
func TestFourierTransformsOfEveryLength(t *testing.T) {
	for _, c := range []struct{ n, most int64 }{{400, 0}, {4096, 0}, {1031, 0}, {1042, 0}, {77, 100}, {700, 1 << 20}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			m, options, length := onnxtest.New(20), Options{}, any(c.n)
			if c.most > 0 {
				options.Dims, length = ranges{"n": {1, c.n, c.most}}, "n"
			}
			m.Output("y", m.Op("DFT", m.Input("x", f32, length, 2)))
			x := onnxtest.Random(1, f32, c.n, 2)
			outputs, err := run(t, mustImport(t, m.Save(t), options), tensors{"x": x})
			if err != nil {
				t.Fatal(err)
			}
			at := func(t *tensor.Tensor, i int64) complex128 { return complex(t.Float(int(2*i)), t.Float(int(2*i+1))) }
			for k := int64(0); k < c.n; k += 1 + c.n/50 {
				var want complex128
				for j := range c.n {
					want += at(x, j) * cmplx.Rect(1, -2*math.Pi*float64(j*k)/float64(c.n))
				}
				if got := at(outputs["y"], k); cmplx.Abs(got-want) > 1e-5*math.Sqrt(float64(c.n)) {
					t.Fatalf("bin %d is %v, want %v", k, got, want)
				}
			}
		})
	}
}

func TestLongRunningProducts(t *testing.T) {
	m := onnxtest.New(26)
	m.Output("y", m.Op("CumProd", m.Input("x", i64, "n"), m.Scalar(i64, 0)))
	x, want, product := tensor.New(i64, 300), tensor.New(i64, 300), int64(1)
	for i := range x.Len() {
		product *= int64(2*i + 1)
		x.SetInt(i, int64(2*i+1))
		want.SetInt(i, product)
	}
	expect(t, mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 8, 1000}}}), tensors{"x": x}, want)
}
