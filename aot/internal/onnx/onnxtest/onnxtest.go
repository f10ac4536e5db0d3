// Package onnxtest builds small ONNX files for tests.
//
//	m := onnxtest.New(20)
//	x := m.Input("x", tensor.Float32, "batch", 64)
//	w := m.Weight("w", onnxtest.Random(1, tensor.Float32, 64, 8))
//	m.Output("y", m.Op("Softmax", m.Op("MatMul", x, w), onnxtest.Attrs{"axis": -1}))
//	path := m.Save(t)
//
// It checks nothing, so that it can build faulty models too. Misuse panics.
package onnxtest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Model is a model being built, or a branch of one. Values are known by their names.
type Model struct {
	Proto *onnxpb.Model // for whatever the methods do not cover
	names *int
}

// Attrs are a node's attributes: int, int64, tensor.DType, float64, string, []int, []int64,
// []float32, *tensor.Tensor, a *Model from Branch, or a Ref.
type Attrs map[string]any

// A Ref, in a function's body, stands for the caller's attribute of that name.
type Ref string

// New starts a model for an opset of the standard domain.
func New(opset int64) *Model {
	return &Model{&onnxpb.Model{
		IrVersion:   new(int64(10)),
		OpsetImport: []*onnxpb.Opset{{Domain: new(""), Version: &opset}},
		Graph:       &onnxpb.Graph{Name: new("test")},
	}, new(0)}
}

// Branch starts a subgraph, or a function's body, whose generated names differ from m's.
func (m *Model) Branch() *Model {
	return &Model{&onnxpb.Model{Graph: &onnxpb.Graph{Name: new("branch")}}, m.names}
}

// Input declares an input. Each axis is a size, or a string: a name, a formula, or "" for neither.
func (m *Model) Input(name string, dtype tensor.DType, axes ...any) string {
	shape := &onnxpb.Shape{}
	for _, axis := range axes {
		dim := &onnxpb.Dimension{}
		switch axis := axis.(type) {
		case string:
			dim.DimParam = &axis
		case int:
			dim.DimValue = new(int64(axis))
		default:
			dim.DimValue = new(axis.(int64))
		}
		shape.Dim = append(shape.Dim, dim)
	}
	t := &onnxpb.Type{TensorType: &onnxpb.TensorType{ElemType: new(int32(dtype)), Shape: shape}}
	m.Proto.Graph.Input = append(m.Proto.Graph.Input, &onnxpb.Value{Name: &name, Type: t})
	return name
}

// Weight adds an initializer.
func (m *Model) Weight(name string, t *tensor.Tensor) string {
	m.Proto.Graph.Initializer = append(m.Proto.Graph.Initializer, Stored(name, t))
	return name
}

// Ints adds a list of int64, such as a shape, as an initializer.
func (m *Model) Ints(values ...int64) string {
	t := tensor.New(tensor.Int64, int64(len(values)))
	for i, v := range values {
		t.SetInt(i, v)
	}
	return m.Weight(m.fresh("ints"), t)
}

// Scalar adds an initializer of rank 0.
func (m *Model) Scalar(dtype tensor.DType, v float64) string {
	return m.Weight(m.fresh("scalar"), Tensor(dtype, nil, v))
}

// Op adds a node with one output and returns that, which is also the node's name. The operator is
// "Name" or "domain::Name". Each argument is an input ("" omits one) or Attrs.
func (m *Model) Op(operator string, args ...any) string { return m.Ops(1, operator, args...)[0] }

// Ops is Op for any number of outputs.
func (m *Model) Ops(outputs int, operator string, args ...any) []string {
	node := &onnxpb.Node{OpType: &operator}
	if domain, name, ok := strings.Cut(operator, "::"); ok {
		node.Domain, node.OpType = &domain, &name
		if !slices.ContainsFunc(m.Proto.OpsetImport, func(o *onnxpb.Opset) bool { return o.GetDomain() == domain }) {
			m.Proto.OpsetImport = append(m.Proto.OpsetImport, &onnxpb.Opset{Domain: &domain, Version: new(int64(1))})
		}
	}
	node.Name = new(m.fresh(node.GetOpType()))
	for i := range outputs {
		node.Output = append(node.Output, strings.TrimSuffix(fmt.Sprintf("%s.%d", node.GetName(), i), ".0"))
	}
	for _, arg := range args {
		if attrs, ok := arg.(Attrs); ok {
			node.Attribute = append(node.Attribute, attributes(attrs)...)
		} else {
			node.Input = append(node.Input, arg.(string))
		}
	}
	m.Proto.Graph.Node = append(m.Proto.Graph.Node, node)
	return node.Output
}

// Output makes value an output, through an Identity if its name differs.
func (m *Model) Output(name, value string) {
	if name != value {
		m.Proto.Graph.Node = append(m.Proto.Graph.Node, &onnxpb.Node{OpType: new("Identity"), Input: []string{value}, Output: []string{name}})
	}
	m.Proto.Graph.Output = append(m.Proto.Graph.Output, &onnxpb.Value{Name: &name})
}

// Function defines the operator "domain::Name" by the nodes and outputs of body.
func (m *Model) Function(operator string, inputs []string, defaults Attrs, body *Model) {
	domain, name, _ := strings.Cut(operator, "::")
	f := &onnxpb.Function{Domain: &domain, Name: &name, Input: inputs, Node: body.Proto.Graph.Node, AttributeProto: attributes(defaults)}
	for _, output := range body.Proto.Graph.Output {
		f.Output = append(f.Output, output.GetName())
	}
	m.Proto.Functions = append(m.Proto.Functions, f)
}

// Bytes returns the model's file.
func (m *Model) Bytes() []byte {
	data, err := proto.Marshal(m.Proto)
	if err != nil {
		panic(err)
	}
	return data
}

// Save writes model.onnx into a new temporary folder and returns its path.
func (m *Model) Save(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.onnx")
	if err := os.WriteFile(path, m.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func (m *Model) fresh(stem string) string {
	*m.names++
	return fmt.Sprintf("%s_%d", stem, *m.names)
}

func attributes(attrs Attrs) (list []*onnxpb.Attribute) {
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		a := attribute(attrs[name])
		a.Name = &name
		list = append(list, a)
	}
	return list
}

func attribute(value any) *onnxpb.Attribute {
	switch v := value.(type) {
	case int:
		return attribute(int64(v))
	case tensor.DType:
		return attribute(int64(v))
	case int64:
		return &onnxpb.Attribute{Type: onnxpb.Attribute_INT.Enum(), I: &v}
	case float64:
		return &onnxpb.Attribute{Type: onnxpb.Attribute_FLOAT.Enum(), F: new(float32(v))}
	case string:
		return &onnxpb.Attribute{Type: onnxpb.Attribute_STRING.Enum(), S: []byte(v)}
	case []int:
		a := attribute([]int64(nil))
		for _, i := range v {
			a.Ints = append(a.Ints, int64(i))
		}
		return a
	case []int64:
		return &onnxpb.Attribute{Type: onnxpb.Attribute_INTS.Enum(), Ints: v}
	case []float32:
		return &onnxpb.Attribute{Type: onnxpb.Attribute_FLOATS.Enum(), Floats: v}
	case []string:
		a := &onnxpb.Attribute{Type: onnxpb.Attribute_STRINGS.Enum()}
		for _, s := range v {
			a.Strings = append(a.Strings, []byte(s))
		}
		return a
	case *tensor.Tensor:
		return &onnxpb.Attribute{Type: onnxpb.Attribute_TENSOR.Enum(), T: Stored("", v)}
	case *Model:
		return &onnxpb.Attribute{Type: onnxpb.Attribute_GRAPH.Enum(), G: v.Proto.Graph}
	case Ref:
		return &onnxpb.Attribute{RefAttrName: new(string(v))}
	}
	panic(fmt.Sprintf("onnxtest: an attribute cannot be a %T", value))
}

// Stored returns t as ONNX stores it.
func Stored(name string, t *tensor.Tensor) *onnxpb.Tensor {
	return &onnxpb.Tensor{Name: &name, DataType: new(int32(t.DType)), Dims: t.Shape, RawData: t.Data}
}

// Tensor returns values, which must fill the shape, converted to dtype.
func Tensor(dtype tensor.DType, shape []int64, values ...float64) *tensor.Tensor {
	t := tensor.New(dtype, shape...)
	if len(values) != t.Len() {
		panic(fmt.Sprintf("onnxtest: %d values for %v", len(values), t))
	}
	for i, v := range values {
		t.SetFloat(i, v)
	}
	return t
}

// Random returns seeded values: floats from -1 to 1, integers from 0 to 9, or bools.
func Random(seed uint64, dtype tensor.DType, shape ...int64) *tensor.Tensor {
	t, random := tensor.New(dtype, shape...), rand.New(rand.NewPCG(seed, 0))
	for i := range t.Len() {
		switch {
		case dtype.IsFloat():
			t.SetFloat(i, 2*random.Float64()-1)
		case dtype == tensor.Bool:
			t.SetInt(i, random.Int64N(2))
		default:
			t.SetInt(i, random.Int64N(10))
		}
	}
	return t
}
