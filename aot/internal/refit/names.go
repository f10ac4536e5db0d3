package refit

// This file takes names out of what is compared, and puts differences into words.

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
)

// A renamer numbers values in the order in which it meets them.
type renamer struct {
	numbers map[string]int
	met     []string
}

func (r *renamer) rename(name string) string {
	if name == "" {
		return ""
	}
	if _, ok := r.numbers[name]; !ok {
		r.numbers[name] = len(r.met)
		r.met = append(r.met, name)
	}
	return strconv.Itoa(r.numbers[name])
}

func (r *renamer) nodes(nodes []*onnxpb.Node) {
	for _, node := range nodes {
		node.Name, node.Input, node.Output = nil, lists.Each(node.Input, r.rename), lists.Each(node.Output, r.rename)
		r.attributes(node.Attribute)
	}
}

func (r *renamer) attributes(attributes []*onnxpb.Attribute) {
	slices.SortFunc(attributes, func(a, b *onnxpb.Attribute) int { return cmp.Compare(a.GetName(), b.GetName()) })
	for _, a := range attributes {
		if a.G == nil {
			continue
		}
		a.G.Name = nil
		r.nodes(a.G.Node)
		for _, stored := range a.G.Initializer {
			stored.Name = new(r.rename(stored.GetName()))
		}
		for _, value := range slices.Concat(a.G.Input, a.G.Output) {
			value.Name, value.Type = new(r.rename(value.GetName())), nil
		}
	}
}

// anonymousAttributes numbers the values in the branches of a node, which it changes, and returns
// its attributes and the top-level values that those branches read.
func (v valueTable) anonymousAttributes(node *onnxpb.Node) (attributes map[string]*onnxpb.Attribute, reads []string) {
	r := renamer{numbers: map[string]int{}}
	r.attributes(node.Attribute)
	attributes = map[string]*onnxpb.Attribute{}
	for _, a := range node.Attribute {
		attributes[a.GetName()] = a
	}
	return attributes, slices.DeleteFunc(r.met, func(name string) bool { return !v.defines(name) })
}

func anonymousFunction(function *onnxpb.Function) *onnxpb.Function {
	function, r := proto.CloneOf(function), renamer{numbers: map[string]int{}}
	function.Input = lists.Each(function.Input, r.rename)
	r.nodes(function.Node)
	function.Output = lists.Each(function.Output, r.rename)
	slices.SortFunc(function.OpsetImport, func(a, b *onnxpb.Opset) int { return cmp.Compare(a.GetDomain(), b.GetDomain()) })
	return function
}

func describeNode(node *onnxpb.Node) string {
	return graph.Source{Name: onnxpb.NodeName(node), OpType: node.GetOpType()}.String()
}

// describeInput leaves out the names of dimensions, which exporters invent.
func describeInput(input *onnxpb.Value) string {
	sizes := lists.Each(onnxpb.AxesOf(input), func(dim *onnxpb.Dimension) string {
		if size, ok := onnxpb.FixedSize(dim); ok {
			return fmt.Sprint(size)
		}
		return "?"
	})
	return fmt.Sprintf("%s%v", ops.TypeName(int64(input.GetType().GetTensorType().GetElemType())), sizes)
}

// describeAttribute gives a value that can be spelt out, and otherwise the article and its kind.
func describeAttribute(a *onnxpb.Attribute, article string) string {
	switch {
	case a == nil:
		return "absent"
	case a.G != nil:
		return article + " graph"
	case a.T != nil:
		return describeTensor(a.T, article)
	case a.S != nil:
		return strconv.Quote(string(a.S))
	case a.GetType() == onnxpb.Attribute_FLOAT:
		return fmt.Sprint(a.GetF())
	case a.GetType() == onnxpb.Attribute_INT:
		return fmt.Sprint(a.GetI())
	case a.Floats != nil:
		return fmt.Sprint(a.Floats)
	}
	return fmt.Sprint(a.Ints)
}

func describeTensor(abridged *onnxpb.Tensor, article string) string {
	t, err := onnx.DecodeTensor(abridged)
	if err != nil {
		return article + " tensor"
	}
	values := lists.Each(graph.Axes(0, t.Len()), func(i int) string {
		if t.DType.IsFloat() {
			return strconv.FormatFloat(t.Float(i), 'g', -1, max(32, 8*t.DType.Size()))
		}
		return strconv.FormatInt(t.Int(i), 10)
	})
	if len(t.Shape) == 0 {
		return values[0]
	}
	return "[" + strings.Join(values, " ") + "]"
}
