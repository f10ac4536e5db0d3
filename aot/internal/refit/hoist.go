package refit

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
)

// hoistConstants makes initializers of g of the tensors in its Constant nodes, and of those that its
// branches and loops' bodies hold. Where names clash, the inner tensors get new ones.
func hoistConstants(g *onnxpb.Graph) {
	definitions, inner := map[string]int{}, subgraphsWithin(g)
	for _, scope := range append(inner, g) {
		for name, count := range countDefinitions(scope) {
			definitions[name] += count
		}
	}
	constantsToInitializers(g)
	for _, scope := range inner {
		constantsToInitializers(scope)
		own, renames := countDefinitions(scope), map[string]string{}
		scope.Initializer = slices.DeleteFunc(scope.Initializer, func(stored *onnxpb.Tensor) bool {
			name := stored.GetName()
			if _, err := ops.ElementType(int64(stored.GetDataType())); err != nil || own[name] != 1 || name == "" {
				return false
			}
			if definitions[name] > 1 {
				for i := 2; definitions[name] > 0; i++ {
					name = fmt.Sprintf("%s#%d", stored.GetName(), i)
				}
				definitions[name], renames[stored.GetName()] = 1, name
			}
			g.Initializer = append(g.Initializer, renamed(stored, name))
			return true
		})
		renameReads(scope, renames)
	}
}

func constantsToInitializers(g *onnxpb.Graph) {
	definitions := countDefinitions(g)
	g.Node = slices.DeleteFunc(g.Node, func(node *onnxpb.Node) bool {
		if onnxpb.OperatorName(node) != "Constant" || len(node.Output) != 1 || definitions[node.Output[0]] != 1 ||
			len(node.Attribute) != 1 || node.Attribute[0].GetName() != "value" || node.Attribute[0].T == nil {
			return false
		}
		g.Initializer = append(g.Initializer, renamed(node.Attribute[0].T, node.Output[0]))
		return true
	})
}

func subgraphsOf(nodes ...*onnxpb.Node) (graphs []*onnxpb.Graph) {
	for _, node := range nodes {
		for _, a := range node.Attribute {
			if a.G != nil {
				graphs = append(graphs, a.G)
			}
		}
	}
	return graphs
}

// subgraphsWithin lists those at any depth, each after those inside it.
func subgraphsWithin(g *onnxpb.Graph) (graphs []*onnxpb.Graph) {
	for _, inner := range subgraphsOf(g.Node...) {
		graphs = append(append(graphs, subgraphsWithin(inner)...), inner)
	}
	return graphs
}

// renameReads makes g read other values, except where it or a subgraph defines the name for itself.
func renameReads(g *onnxpb.Graph, renames map[string]string) {
	own, visible := countDefinitions(g), map[string]string{}
	for name, other := range renames {
		if own[name] == 0 {
			visible[name] = other
		}
	}
	for _, node := range g.Node {
		for i, name := range node.Input {
			if other, ok := visible[name]; ok {
				node.Input[i] = other
			}
		}
	}
	for _, output := range g.Output {
		if other, ok := visible[output.GetName()]; ok {
			output.Name = &other
		}
	}
	for _, inner := range subgraphsOf(g.Node...) {
		renameReads(inner, visible)
	}
}
