package refit

// Exporters merge equal tensors, so which initializers are one says more about a model's values
// than about its structure. This file undoes the merging.

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
)

// separateUses gives each node that reads an initializer, even through Identity nodes, one of its own.
// The first keeps the name.
func separateUses(g *onnxpb.Graph, fixed []string) {
	values, definitions, uses := valuesOf(g, fixed), countDefinitions(g), map[string]int{}
	for _, node := range g.Node {
		if isIdentity(node) {
			continue
		}
		for i, name := range node.Input {
			stored := values.initializers[values.resolve(name)]
			if stored == nil {
				continue
			}
			name = stored.GetName()
			if uses[name]++; uses[name] > 1 {
				for definitions[name] > 0 {
					name = fmt.Sprintf("%s#%d", stored.GetName(), uses[stored.GetName()])
					uses[stored.GetName()] += definitions[name]
				}
				definitions[name]++
				makeRaw(stored)
				g.Initializer = append(g.Initializer, renamed(stored, name))
			}
			node.Input[i] = name
		}
	}
}

// makeRaw lets all uses of a tensor share one copy of its bytes.
func makeRaw(stored *onnxpb.Tensor) {
	if t, err := onnx.DecodeTensor(stored); err == nil {
		stored.RawData = t.Data
	}
}

// renamed returns a tensor that shares the other's data.
func renamed(t *onnxpb.Tensor, name string) *onnxpb.Tensor {
	return &onnxpb.Tensor{
		Name: &name, Dims: t.Dims, DataType: t.DataType, RawData: t.RawData,
		FloatData: t.FloatData, DoubleData: t.DoubleData, Int32Data: t.Int32Data, Int64Data: t.Int64Data, Uint64Data: t.Uint64Data,
		ExternalData: t.ExternalData, DataLocation: t.DataLocation,
	}
}

func countDefinitions(g *onnxpb.Graph) map[string]int {
	count := map[string]int{}
	for _, name := range slices.Concat(onnxpb.ValueNames(g.Input), lists.Each(g.Initializer, (*onnxpb.Tensor).GetName)) {
		count[name]++
	}
	for _, node := range g.Node {
		for _, name := range node.Output {
			count[name]++
		}
	}
	return count
}

// namesRead returns the names that the graph's outputs, nodes and branches read.
func namesRead(g *onnxpb.Graph) map[string]bool {
	read := map[string]bool{}
	var visit func(*onnxpb.Graph)
	visit = func(g *onnxpb.Graph) {
		for _, name := range onnxpb.ValueNames(g.GetOutput()) {
			read[name] = true
		}
		for _, node := range g.GetNode() {
			for _, name := range node.Input {
				read[name] = true
			}
			for _, a := range node.Attribute {
				visit(a.G)
			}
		}
	}
	visit(g)
	return read
}

// initializersOf leaves out the inputs' defaults that --const overrides.
func initializersOf(g *onnxpb.Graph, fixed []string) map[string]*onnxpb.Tensor {
	initializers := map[string]*onnxpb.Tensor{}
	for _, stored := range g.Initializer {
		if !slices.Contains(fixed, stored.GetName()) {
			initializers[stored.GetName()] = stored
		}
	}
	return initializers
}

// A valueTable says where each value of a model's top-level graph comes from.
type valueTable struct {
	inputs       map[string]*onnxpb.Value
	initializers map[string]*onnxpb.Tensor
	producers    map[string]*onnxpb.Node
}

func valuesOf(g *onnxpb.Graph, fixed []string) valueTable {
	v := valueTable{map[string]*onnxpb.Value{}, initializersOf(g, fixed), map[string]*onnxpb.Node{}}
	for _, input := range g.Input {
		if v.initializers[input.GetName()] == nil {
			v.inputs[input.GetName()] = input
		}
	}
	for _, node := range g.Node {
		for _, name := range node.Output {
			v.producers[name] = node
		}
	}
	delete(v.producers, "")
	delete(v.initializers, "")
	return v
}

func (v valueTable) defines(name string) bool {
	return v.inputs[name] != nil || v.initializers[name] != nil || v.producers[name] != nil
}

// resolve follows Identity nodes back. It gives up on a cycle, which importing reports.
func (v valueTable) resolve(name string) string {
	for range len(v.producers) {
		producer := v.producers[name]
		if producer == nil || !isIdentity(producer) {
			break
		}
		name = producer.Input[0]
	}
	return name
}

func isIdentity(node *onnxpb.Node) bool {
	return onnxpb.OperatorName(node) == "Identity" && len(node.Input) == 1
}
