package state_test

import (
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/internal/state"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const f32 = tensor.Float32

type (
	attrs   = onnxtest.Attrs
	tensors = map[string]*tensor.Tensor
)

// streaming returns a model that joins x to past, with the outputs y and present that define gives.
func streaming(t *testing.T, define func(m *onnxtest.Model, all string) (y, present string)) (pure, stateful *graph.Graph, err error) {
	m := onnxtest.New(23)
	x, past := m.Input("x", f32, "n", 4), m.Input("past", f32, "p", 4)
	y, present := define(m, m.Op("Concat", past, x, attrs{"axis": 0}))
	m.Output("y", y)
	m.Output("present", present)
	if pure, err = onnx.Import(m.Save(t), onnx.Options{Dims: map[string]onnx.Dim{"n": {Min: 1, Max: 3}, "p": {Max: 6}}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pure.Release)
	stateful = pure.Clone()
	if err = state.Declare(stateful, map[string]string{"past": "present"}); err == nil {
		err = stateful.Check()
	}
	return pure, stateful, err
}

// run fills in a state that is missing with zeros.
func run(t *testing.T, g *graph.Graph, inputs tensors) (tensors, error) {
	dims := sym.Env{}
	for _, d := range g.Dims {
		dims[d.Var] = inputs[g.Inputs[d.Input].Name].Shape[d.Axis]
	}
	for _, port := range g.Inputs {
		if inputs[port.Name] == nil {
			inputs[port.Name] = tensor.New(port.Node.DType, sym.EvalAll(port.Node.Shape, dims)...)
		}
	}
	return eval.Run(t.Context(), g, dims, inputs)
}

func TestAGrowingStateGivesWhatPassingItDoes(t *testing.T) {
	over := func(m *onnxtest.Model, operator, x string) string { return m.Op(operator, x, m.Ints(0)) }
	keepsAll := func(y func(m *onnxtest.Model, all string) string) func(*onnxtest.Model, string) (string, string) {
		return func(m *onnxtest.Model, all string) (string, string) { return y(m, all), all }
	}
	zero := func(m *onnxtest.Model) string { return m.Scalar(tensor.Int64, 0) }
	for name, define := range map[string]func(m *onnxtest.Model, all string) (y, present string){
		"mean":    keepsAll(func(m *onnxtest.Model, all string) string { return over(m, "ReduceMean", m.Op("Exp", all)) }),
		"minimum": keepsAll(func(m *onnxtest.Model, all string) string { return over(m, "ReduceMin", m.Op("Abs", all)) }),
		"gram": keepsAll(func(m *onnxtest.Model, all string) string {
			inverse := m.Op("Reciprocal", all)
			return m.Op("MatMul", m.Op("Transpose", inverse), inverse)
		}),
		"softmax": keepsAll(func(m *onnxtest.Model, all string) string {
			return m.Op("MatMul", m.Op("Softmax", m.Op("MatMul", "x", m.Op("Transpose", all))), all)
		}),
		"softmax of the past alone, which starts empty": keepsAll(func(m *onnxtest.Model, _ string) string {
			return m.Op("MatMul", m.Op("Softmax", m.Op("MatMul", "x", m.Op("Transpose", "past"))), "past")
		}),
		"shares of the past alone": keepsAll(func(m *onnxtest.Model, _ string) string {
			return over(m, "ReduceSum", m.Op("Div", "past", over(m, "ReduceSum", m.Op("Abs", "past"))))
		}),
		"divided by the start of a table": keepsAll(func(m *onnxtest.Model, all string) string {
			table, _ := tensor.Of([]float32{1, 2, 3, 4, 5, 6, 7, 8, 0, 0}, 10, 1)
			start := m.Op("Slice", m.Weight("table", table), m.Ints(0), m.Op("Shape", all, attrs{"end": 1}))
			return over(m, "ReduceSum", m.Op("Div", all, start))
		}),
		"last of a running sum": keepsAll(func(m *onnxtest.Model, all string) string {
			return m.Op("Gather", m.Op("CumSum", all, zero(m)), m.Op("Sub", m.Op("Cast", m.Op("Abs", "x"), attrs{"to": tensor.Int64}), m.Ints(1)))
		}),
		"reversed": keepsAll(func(m *onnxtest.Model, all string) string {
			reversed := m.Op("Slice", all, m.Ints(-1), m.Ints(math.MinInt64), m.Ints(0), m.Ints(-1))
			return over(m, "ReduceSum", m.Op("CumSum", m.Op("Cos", reversed), zero(m)))
		}),
		"best": keepsAll(func(m *onnxtest.Model, all string) string {
			return m.Ops(2, "TopK", m.Op("Log", m.Op("Abs", all)), m.Ints(1), attrs{"axis": 0, "largest": 0})[1]
		}),
		"joined": keepsAll(func(m *onnxtest.Model, all string) string {
			return over(m, "ReduceSum", m.Op("CumSum", m.Op("Concat", all, "past", "x", attrs{"axis": 0}), zero(m)))
		}),
		"flat": keepsAll(func(m *onnxtest.Model, all string) string {
			return over(m, "ReduceSum", m.Op("CumSum", m.Op("Reshape", m.Op("Transpose", all), m.Ints(-1)), zero(m)))
		}),
		"scattered": keepsAll(func(m *onnxtest.Model, all string) string {
			at := m.Op("Cast", m.Op("Mul", m.Op("Sin", all), m.Scalar(f32, 2.9)), attrs{"to": tensor.Int64})
			data := m.Weight("data", onnxtest.Random(1, f32, 3, 4))
			return m.Op("Add", m.Op("ScatterElements", data, at, m.Op("Exp", all), attrs{"reduction": "add"}), m.Op("ScatterElements", data, at, all))
		}),
		"masked by the caller": keepsAll(func(m *onnxtest.Model, all string) string {
			return m.Op("Mul", all, m.Input("mask", f32, "p + n", 1))
		}),
		"window": func(m *onnxtest.Model, all string) (string, string) {
			return over(m, "ReduceMean", all), m.Op("Slice", all, m.Ints(-4), m.Ints(math.MaxInt64))
		},
		"decayed": func(m *onnxtest.Model, all string) (string, string) {
			return over(m, "ReduceSum", all), m.Op("Cos", all)
		},
	} {
		t.Run(name, func(t *testing.T) {
			pure, stateful, err := streaming(t, define)
			if err != nil {
				t.Fatal(err)
			}
			past, kept := tensor.New(f32, 0, 4), tensors{}
			for step, n := range []int64{2, 1, 3, 3, 1} {
				inputs := tensors{"x": onnxtest.Random(uint64(step), f32, n, 4), "mask": onnxtest.Random(9, f32, past.Shape[0]+n, 1)}
				maps.Copy(kept, inputs)
				if kept, err = run(t, stateful, kept); past.Shape[0] > 6 {
					if err == nil || !strings.Contains(err.Error(), "the state is full") {
						t.Errorf("past the capacity: %v", err)
					}
					return
				} else if err != nil {
					t.Fatal(err)
				}
				inputs["past"] = past
				want, err := run(t, pure, inputs)
				if err != nil {
					t.Fatal(err)
				}
				if d, err := tensor.Compare(kept["y"], want["y"], 1e-5); err != nil || !d.OK {
					t.Fatalf("step %d: %v, %v", step, d, err)
				}
				past = want["present"]
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for want, define := range map[string]func(m *onnxtest.Model, all string) (y, present string){
		"only the state knows": func(m *onnxtest.Model, all string) (string, string) { return m.Op("Neg", all), all },
		"keeps its type": func(m *onnxtest.Model, all string) (string, string) {
			return "x", m.Op("Cast", all, attrs{"to": tensor.Int32})
		},
	} {
		if _, _, err := streaming(t, define); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAMaskMustAgreeWithTheState(t *testing.T) {
	_, g, _ := streaming(t, func(m *onnxtest.Model, all string) (string, string) {
		return m.Op("Mul", all, m.Input("mask", f32, "p + n", 1)), all
	})
	if _, err := run(t, g, tensors{"x": tensor.New(f32, 1, 4), "mask": tensor.New(f32, 3, 1)}); err == nil || !strings.Contains(err.Error(), "do not agree") {
		t.Error(err)
	}
}
