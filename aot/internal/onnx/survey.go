package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
)

// refusals give the reason why an operator has no place in a plan.
var refusals = []struct{ reason, operators string }{
	{"decoding images is not supported", "ImageDecoder"},
	{"strings are not supported", "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer"},
}

// A census counts what the model holds once its functions are inlined. It grows as branches are taken.
type census struct {
	nodes, operands, nameBytes, repeatedBytes int
	seen                                      map[*onnxpb.Node]bool
	unsupported                               map[string]*sighting
}

const operandsText = "inputs and outputs of nodes"

type sighting struct {
	count   int
	example string
}

// describe says where the thing was seen and, for some operators, why they are refused.
func (seen *sighting) describe(what string) string {
	text := fmt.Sprintf("%s (%d nodes, such as %q)", what, seen.count, seen.example)
	if seen.count == 1 {
		text = fmt.Sprintf("%s (1 node, %q)", what, seen.example)
	}
	for _, refusal := range refusals {
		if slices.Contains(strings.Fields(refusal.operators), what) {
			text += ": " + refusal.reason
		}
	}
	return text
}

// survey refuses the scope, before any of it is imported, if it is past a limit or has operators
// that are not supported. It lists them all.
func (s *scope) survey() {
	c := &s.im.census
	s.im.count(s.nodes, s.depth, len(s.prefix))
	if len(c.unsupported) == 0 {
		return
	}
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.unsupported)) {
		list.WriteString("\n  " + c.unsupported[name].describe(name))
	}
	if s.im.file.exported.Model != nil {
		list.WriteString("\nPyTorch can write many operators in terms of others: save program.run_decompositions()")
	}
	graph.Failf("unsupported operators:%s\ndocs/operators.md lists the supported ones. A user-defined kernel can supply another: see docs/kernels.md", &list)
}

func (im *importer) count(nodes []*onnxpb.Node, depth, prefixBytes int) {
	if depth > maxNesting {
		graph.Failf("functions and branches are nested deeper than the limit of %d, or a function calls itself", maxNesting)
	}
	c := &im.census
	for _, node := range nodes {
		nameBytes := prefixBytes + len(onnxpb.NodeName(node))
		c.add(node, nameBytes)
		name := onnxpb.OperatorName(node)
		if f := im.functionFor(node); f != nil {
			spend(&c.operands, len(f.Input)+len(f.Output)+len(f.AttributeProto)+len(f.OpsetImport), maxOperands, operandsText)
			im.count(f.Node, depth+1, nameBytes+1)
		} else if !im.knows(node) {
			if c.unsupported[name] == nil {
				c.unsupported[name] = &sighting{example: onnxpb.NodeName(node)}
			}
			c.unsupported[name].count++
		}
	}
}

func (c *census) add(node *onnxpb.Node, nameBytes int) {
	if len(node.Input) > maxVariadic || len(node.Output) > maxVariadic {
		graph.Failf("node %q has more than the limit of %d inputs or outputs", onnxpb.NodeName(node), maxVariadic)
	}
	spend(&c.nodes, 1, maxNodes, "nodes")
	spend(&c.operands, len(node.Input)+len(node.Output), maxOperands, operandsText)
	spend(&c.nameBytes, nameBytes, maxNameBytes, "bytes in its nodes' names")
	if c.seen[node] {
		c.repeat(proto.Size(node))
	}
	c.seen[node] = true
}

func (c *census) repeat(bytes int) {
	spend(&c.repeatedBytes, bytes, maxRepeatedBytes, "repeated bytes")
}

func spend(total *int, amount, limit int, what string) {
	if *total += amount; *total > limit {
		graph.Failf("the model has more than the limit of %d %s, with its functions inlined", limit, what)
	}
}
