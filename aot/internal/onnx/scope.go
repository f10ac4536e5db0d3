package onnx

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
)

// A scope is the model's graph, a branch of an If, a loop's body, or one call of a function.
type scope struct {
	im     *importer
	nodes  []*onnxpb.Node
	opsets map[string]int64

	outer      *scope                       // whose values a branch sees
	depth      int                          // of functions and branches around it
	prefix     string                       // of its nodes' names
	attributes map[string]*onnxpb.Attribute // of the function's call

	values    map[string]*graph.Node // nil for an argument that the caller omits
	stored    map[string]*onnxpb.Tensor
	producers map[string]*onnxpb.Node
	started   map[*onnxpb.Node]bool
}

func (im *importer) newScope(nodes []*onnxpb.Node, opsets map[string]int64) *scope {
	s := &scope{
		im: im, nodes: nodes, opsets: opsets,
		values: map[string]*graph.Node{}, stored: map[string]*onnxpb.Tensor{},
		producers: map[string]*onnxpb.Node{}, started: map[*onnxpb.Node]bool{},
	}
	for _, node := range nodes {
		for _, output := range node.Output {
			s.producers[output] = node
		}
	}
	return s
}

func (s *scope) addInitializers(g *onnxpb.Graph) {
	if len(g.SparseInitializer) > 0 {
		graph.Failf("sparse initializers are not supported")
	}
	for _, stored := range g.Initializer {
		s.stored[stored.GetName()] = stored
	}
}

func (s *scope) define(name string, n *graph.Node) {
	if _, taken := s.values[name]; taken || s.stored[name] != nil {
		graph.Failf("the value %q is defined twice", name)
	}
	s.values[name] = n
}

// lookup returns a value that must be there.
func (s *scope) lookup(name string) *graph.Node {
	n := s.optional(name)
	if n == nil {
		graph.Failf("the value %q is omitted but needed", name)
	}
	return n
}

// optional returns a value, or nil if it is omitted. Initializers are read when first needed, and
// so are nodes, which some tools write out of order.
func (s *scope) optional(name string) *graph.Node {
	if n, ok := s.values[name]; ok || name == "" {
		return n
	}
	switch stored, producer := s.stored[name], s.producers[name]; {
	case stored != nil:
		within(fmt.Sprintf("initializer %q", name), func() {
			s.im.from(graph.Source{Name: name, OpType: "Constant"})
			s.values[name] = s.im.Constant(name, must(s.im.file.Tensor(stored)))
			ops.CheckShape(s.values[name].Shape)
		})
	case producer != nil && s.started[producer]:
		graph.Failf("the value %q depends on itself", name)
	case producer != nil:
		s.run(producer)
	case s.outer != nil:
		return s.outer.optional(name)
	default:
		graph.Failf("the value %q is read but never defined", name)
	}
	return s.values[name]
}

func (s *scope) runAll() {
	for _, node := range s.nodes {
		if !s.started[node] {
			s.run(node)
		}
	}
}

func (s *scope) run(node *onnxpb.Node) {
	s.started[node] = true
	inputs := lists.Each(node.Input, s.optional)
	s.runCaptured(node)
	source := graph.Source{Name: s.prefix + onnxpb.NodeName(node), OpType: node.GetOpType()}
	s.im.from(source)
	within(source.String(), func() {
		c := &call{importer: s.im, scope: s, node: node, name: source.Name, inputs: inputs, attributes: s.attributesOf(node)}
		outputs := c.outputs()
		for i, name := range node.Output {
			if name == "" {
				continue
			}
			if i >= len(outputs) || outputs[i] == nil {
				graph.Failf("output %d (%q) is not supported", i, name)
			}
			s.define(name, outputs[i])
		}
	})
	if s.im.Len() > maxPrimitives {
		graph.Failf("the model's nodes come to more than the limit of %d primitive operations", maxPrimitives)
	}
}

// attributesOf returns a node's attributes, with references to the caller's resolved.
func (s *scope) attributesOf(node *onnxpb.Node) map[string]*onnxpb.Attribute {
	attributes := map[string]*onnxpb.Attribute{}
	for _, a := range node.Attribute {
		value := a
		if ref := a.GetRefAttrName(); ref != "" {
			value = s.attributes[ref]
			s.im.census.repeat(proto.Size(value))
		}
		if value != nil {
			attributes[a.GetName()] = value
		}
	}
	return attributes
}
