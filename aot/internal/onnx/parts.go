package onnx

// Some models come as several files. Joined into one, they have one outline and one release.

import (
	"fmt"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
)

// Join moves the graph of other, which lies in the same folder, beside f's own. Each of its values gets the
// name that rename gives it. An input that then has the name of one of f's is that input. Joining releases other.
func (f *File) Join(other *File, rename func(string) string) error {
	maps.Copy(f.mapped, other.mapped)
	clear(other.mapped)
	own := onnxpb.OpsetsOf(f.Model.OpsetImport)
	for domain, version := range onnxpb.OpsetsOf(other.Model.OpsetImport) {
		if has, ok := own[domain]; ok && has != version {
			return fmt.Errorf("%s has opset %d and %s has %d; export them together", f.Path, has, other.Path, version)
		}
	}
	if len(other.Model.Functions) > 0 {
		return fmt.Errorf("%s defines functions; inline them", other.Path)
	}
	g, part := f.Model.Graph, other.Model.Graph
	renameValues(part, rename)
	f.Model.OpsetImport = append(other.Model.OpsetImport, f.Model.OpsetImport...)
	g.Node, g.Initializer, g.Output = append(g.Node, part.Node...), append(g.Initializer, part.Initializer...), append(g.Output, part.Output...)
	for _, input := range part.Input {
		if !slices.Contains(onnxpb.ValueNames(g.Input), input.GetName()) {
			g.Input = append(g.Input, input)
		}
	}
	return nil
}

func renameValues(g *onnxpb.Graph, rename func(string) string) {
	for _, value := range slices.Concat(g.GetInput(), g.GetOutput()) {
		value.Name = new(rename(value.GetName()))
	}
	for _, stored := range g.GetInitializer() {
		stored.Name = new(rename(stored.GetName()))
	}
	for _, node := range g.GetNode() {
		for _, names := range [][]string{node.Input, node.Output} {
			for i, name := range names {
				if name != "" {
					names[i] = rename(name)
				}
			}
		}
		for _, a := range node.Attribute {
			renameValues(a.G, rename)
		}
	}
}

// Part returns a model with f's initializers and the given rest, which is valid until f is released.
func (f *File) Part(nodes []*onnxpb.Node, inputs, outputs []*onnxpb.Value) *File {
	whole := f.Model.Graph
	g := &onnxpb.Graph{Node: nodes, Input: inputs, Output: outputs, Initializer: whole.Initializer, SparseInitializer: whole.SparseInitializer}
	return NewFile(&onnxpb.Model{OpsetImport: f.Model.OpsetImport, Functions: f.Model.Functions, Graph: g}, f.Path)
}
