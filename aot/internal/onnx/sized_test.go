package onnx

import (
	"math"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxtest"
	"github.com/aotpack/aotpack/aot/tensor"
)

// ofInputs is like model, but makes every operand an input, so that no value is known at build time.
func (e example) ofInputs() (*model, tensors) {
	m, given, args := onnxtest.New(e.opset), tensors{}, []any{}
	for i, t := range append(inputs(e.x), e.more...) {
		name := string(rune('a' + i))
		given[name], args = t, append(args, m.Input(name, t.DType, lists.Each(t.Shape, func(n int64) any { return n })...))
	}
	m.Output("y", m.Ops(e.output+1, e.operator, append(args, e.attrs)...)[e.output])
	return m, given
}

func TestShapesThatDependOnData(t *testing.T) {
	flags := func(values ...float64) *tensor.Tensor {
		return onnxtest.Tensor(tensor.Bool, shape(int64(len(values))), values...)
	}
	whole, real := func(v float64) *tensor.Tensor { return integers(nil, v) }, func(v float64) *tensor.Tensor { return floats(nil, v) }
	repeats, table := row(5, 2, math.NaN(), 5, 1, math.NaN(), 2), floats(shape(4, 3), 1, 2, 9, 1, 2, 3, 0, 7, 7, 1, 2, 9)
	// The second box overlaps both neighbours, and so spares the third once it is gone itself.
	boxes, scores := floats(shape(1, 4, 4), 0, 0, 1, 4, 1, 5, 0, 1, 0, 2, 1, 6, 9, 9, 10, 10), floats(shape(1, 2, 4), 9, 8, 7, 1, 3, 4, 3, math.NaN())
	for _, e := range []example{
		{"of a matrix", 13, "NonZero", floats(shape(2, 3), 0, 4, 0, math.NaN(), 0, -1), nil, nil, 0, integers(shape(2, 3), 0, 1, 1, 1, 0, 2)},
		{"of zeros", 13, "NonZero", row(0, 0), nil, nil, 0, integers(shape(1, 0))},
		{"of a scalar", 13, "NonZero", real(3), nil, nil, 0, integers(shape(0, 1))},
		{"with a short condition", 11, "Compress", counting(2, 3), inputs(flags(0, 1)), attrs{"axis": -1}, 0, floats(shape(2, 1), 1, 4)},
		{"first places", 11, "Unique", repeats, nil, nil, 1, list(4, 1, 0, 2)},
		{"inverse as they come", 11, "Unique", repeats, nil, attrs{"sorted": 0}, 2, list(0, 1, 2, 0, 3, 2, 1)},
		{"counts as they come", 11, "Unique", repeats, nil, attrs{"sorted": 0}, 3, list(2, 2, 2, 1)},
		{"rows", 11, "Unique", table, nil, attrs{"axis": 0}, 0, floats(shape(3, 3), 0, 7, 7, 1, 2, 3, 1, 2, 9)},
		{"of nothing", 11, "Unique", row(), nil, nil, 3, list()},
		{"in a chain", 11, "NonMaxSuppression", boxes, inputs(scores, list(9), row(.5), row(1)), nil, 0, integers(shape(3, 3), 0, 0, 0, 0, 0, 2, 0, 1, 1)},
		{"up to a count", 11, "NonMaxSuppression", boxes, inputs(scores, list(1), row(.5), row(0)), nil, 0, integers(shape(2, 3), 0, 0, 0, 0, 1, 1)},
		{"downwards", 11, "Range", whole(7), inputs(whole(0), whole(-3)), nil, 0, list(7, 4, 1)},
		{"that is empty", 11, "Range", whole(7), inputs(whole(0), whole(3)), nil, 0, list()},
		{"of fractions", 11, "Range", real(1), inputs(real(2.25), real(.5)), nil, 0, row(1, 1.5, 2)},
		{"from the end", 13, "Slice", counting(5), inputs(list(-3), list(1e15)), nil, 0, row(2, 3, 4)},
		{"that is empty", 13, "Slice", counting(5), inputs(list(4), list(2)), nil, 0, row()},
		{"both ways", 13, "Expand", counting(2, 1), inputs(list(1, 2)), nil, 0, floats(shape(2, 2), 0, 0, 1, 1)},
		{"with 0 and -1", 14, "Reshape", counting(2, 6), inputs(list(0, -1, 2)), nil, 0, counting(2, 3, 2)},
		{"of a matrix", 20, "ConstantOfShape", list(2, 3), nil, nil, 0, tensor.New(f32, 2, 3)},
		{"twice", 13, "Tile", row(1, 2), inputs(list(2)), nil, 0, row(1, 2, 1, 2)},
		{"that also cuts", 18, "Pad", counting(3), inputs(list(2, -1)), nil, 0, row(0, 0, 0, 1)},
		{"by reflection", 18, "Pad", counting(3), inputs(list(1, 2)), attrs{"mode": "reflect"}, 0, row(1, 0, 1, 2, 1, 0)},
		{"second part", 13, "Split", counting(5), inputs(list(2, 3)), nil, 1, row(2, 3, 4)},
		{"two", 11, "TopK", row(3, 9, 4), inputs(list(2)), nil, 0, row(9, 4)},
	} {
		t.Run(e.operator+" "+e.name, func(t *testing.T) {
			m, given := e.ofInputs()
			expect(t, mustImport(t, m.Save(t), Options{}), given, e.want)
		})
	}
}

func TestBadSizesFailTheRun(t *testing.T) {
	for want, e := range map[string]example{
		"constantofshape_1 a size outside": {opset: 20, operator: "ConstantOfShape", x: list(-2)},
		"a step is 0":                      {opset: 11, operator: "Range", x: integers(nil, 0), more: inputs(integers(nil, 4), integers(nil, 0))},
		"as many elements":                 {opset: 14, operator: "Reshape", x: counting(6), more: inputs(list(4, -1))},
		"outside its range of 0 to 2":      {opset: 11, operator: "TopK", x: row(1, 2), more: inputs(list(3))},
	} {
		m, given := e.ofInputs()
		_, err := run(t, mustImport(t, m.Save(t), Options{}), given)
		expectError(t, err, e.operator+" node", want)
	}
}

func TestOnlyWhatDependsOnDataIsMeasured(t *testing.T) {
	for name, c := range map[string]struct {
		build    func(m *model, x string) string
		measures int
		want     *tensor.Tensor
	}{
		"a constant": {func(m *model, _ string) string { return m.Op("NonZero", m.Weight("w", row(0, 3, 4))) }, 0, integers(shape(1, 2), 1, 2)},
		"all true": {func(m *model, x string) string {
			return m.Op("NonZero", m.Op("ConstantOfShape", m.Op("Shape", x), attrs{"value": list(1)}))
		}, 0, integers(shape(1, 3), 0, 1, 2)},
		"a mask of lengths that are all equal": {func(m *model, x string) string {
			lengths := m.Op("ConstantOfShape", m.Op("Shape", x), attrs{"value": list(2)})
			steps := m.Op("Range", m.Scalar(i64, 0), m.Op("ReduceMax", lengths, attrs{"keepdims": 0}), m.Scalar(i64, 1))
			return m.Op("NonZero", m.Op("Less", steps, m.Op("Unsqueeze", lengths, m.Ints(1))))
		}, 0, integers(shape(2, 6), 0, 0, 1, 1, 2, 2, 0, 1, 0, 1, 0, 1)},
		"one mask twice": {func(m *model, x string) string { return m.Op("Add", m.Op("NonZero", x), m.Op("NonZero", x)) }, 1, integers(shape(1, 2), 0, 4)},
		"one size of a shape, twice": {func(m *model, x string) string {
			sizes := m.Op("Concat", m.Op("Shape", x), m.Op("ReduceMax", x), attrs{"axis": 0})
			exported := m.Op("Where", m.Op("Equal", sizes, m.Ints(-1)), m.Ints(1), sizes)
			return m.Op("Add", m.Op("ConstantOfShape", sizes), m.Op("Expand", m.Scalar(f32, 0), exported))
		}, 1, tensor.New(f32, 3, 2)},
	} {
		t.Run(name, func(t *testing.T) {
			m := onnxtest.New(20)
			m.Output("y", c.build(m, m.Input("x", i64, "n")))
			g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 3, 8}}})
			if got := count[graph.Measure](g); got != c.measures {
				t.Errorf("%d sizes are measured, want %d", got, c.measures)
			}
			expect(t, g, tensors{"x": list(2, 0, 1)}, c.want)
		})
	}
}

func TestAMeasuredSizeTakesTheUsersRange(t *testing.T) {
	m, given := example{opset: 20, operator: "ConstantOfShape", x: list(9)}.ofInputs()
	_, err := run(t, mustImport(t, m.Save(t), Options{Dims: ranges{"constantofshape_1": {1, 4, 8}}}), given)
	expectError(t, err, "range of 1 to 8")
	_, err = Import(m.Save(t), Options{Dims: ranges{"range_1": {1, 4, 8}}})
	expectError(t, err, "no such dimension; it has constantofshape_1")
}

// From 223,696 on, float32 rounds nearly every length that is scaled by 300 in a way of its own.
func TestAWideRangeLeavesAScaledLengthSimple(t *testing.T) {
	m := onnxtest.New(20)
	m.Output("y", m.Op("Resize", m.Input("x", f32, "n"), "", m.Weight("scales", row(300))))
	g := mustImport(t, m.Save(t), Options{Dims: ranges{"n": {1, 4, 1 << 18}}})
	if got := g.Outputs[0].Node.Shape[0]; got != g.Dims[0].Var.Scale(300) {
		t.Errorf("the length is %v", got)
	}
}
