package userkernel

import (
	"errors"
	"fmt"
	"go/types"
	"regexp"
	"strconv"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
)

// A Program is the [program] table: a model that is only a list of calls.
type Program struct {
	Inputs  []string `toml:"inputs"`
	Calls   []string `toml:"calls"`
	Outputs []string `toml:"outputs"`
}

// ONNX returns the program as an ONNX model, so that it meets the same importer as any model.
func (p *Project) ONNX() (*onnxpb.Model, error) {
	if p.Program == nil {
		return nil, errors.New("there is no [program] table")
	}
	const irVersion, opset = 10, 23
	g := &onnxpb.Graph{}
	err := graph.Catch(func() {
		for _, text := range p.Program.Inputs {
			g.Input = append(g.Input, inputValue(parsePattern(text)))
		}
		for _, text := range p.Program.Calls {
			g.Node = append(g.Node, p.callNode(text))
		}
	})
	if err != nil {
		return nil, fmt.Errorf("[program]: %w", err)
	}
	for _, name := range p.Program.Outputs {
		g.Output = append(g.Output, &onnxpb.Value{Name: &name})
	}
	return &onnxpb.Model{IrVersion: new(int64(irVersion)), OpsetImport: []*onnxpb.Opset{{Version: new(int64(opset))}}, Graph: g}, nil
}

func inputValue(p pattern) *onnxpb.Value {
	if !p.hasShape {
		graph.Failf("the input %s needs a type and a shape, as in %[1]s: float32[n]", p.name)
	}
	shape := &onnxpb.Shape{}
	for _, size := range p.shape {
		text := types.ExprString(size)
		dim := &onnxpb.Dimension{DimParam: new(strings.ReplaceAll(text, "/", "//"))}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			dim = &onnxpb.Dimension{DimValue: &n}
		}
		shape.Dim = append(shape.Dim, dim)
	}
	dtype := int32(p.elementType(scope{}))
	return &onnxpb.Value{Name: &p.name, Type: &onnxpb.Type{TensorType: &onnxpb.TensorType{ElemType: &dtype, Shape: shape}}}
}

var callSyntax = regexp.MustCompile(`^([\w\s,]+)=\s*(\w+)\s*\((.*)\)\s*$`)

// callNode reads "y, z = kernel(x, scale=0.5)".
func (p *Project) callNode(text string) *onnxpb.Node {
	parts := callSyntax.FindStringSubmatch(text)
	if parts == nil {
		graph.Failf("%q is not of the form OUTPUT, ... = KERNEL(INPUT, ..., ATTRIBUTE=VALUE, ...)", text)
	}
	d := p.Kernels[parts[2]]
	if d == nil {
		graph.Failf("%q: there is no [kernel.%s]", text, parts[2])
	}
	node := &onnxpb.Node{Name: &text, OpType: &d.Op, Output: commaList(parts[1])}
	if domain, op, ok := strings.Cut(d.Op, "::"); ok {
		node.Domain, node.OpType = &domain, &op
	}
	for _, item := range commaList(parts[3]) {
		if name, value, ok := strings.Cut(item, "="); ok {
			node.Attribute = append(node.Attribute, attribute(strings.TrimSpace(name), scope{}.value(value)))
		} else {
			node.Input = append(node.Input, item)
		}
	}
	return node
}

func commaList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func attribute(name string, value any) *onnxpb.Attribute {
	switch v := value.(type) {
	case float64:
		return &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_FLOAT.Enum(), F: new(float32(v))}
	case string:
		return &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_STRING.Enum(), S: []byte(v)}
	case bool:
		value = boolValue(v)
	}
	n := pyexpr.Known(scope{name: value}.integer(name), name)
	return &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_INT.Enum(), I: &n}
}
