package onnxpb

import "slices"

// Captures returns the names that a node's subgraphs read but do not define, once for each read.
func Captures(node *Node) (names []string) {
	for _, a := range node.Attribute {
		if a.G == nil {
			continue
		}
		read, defined := ValueNames(a.G.Output), map[string]bool{"": true}
		for _, name := range ValueNames(a.G.Input) {
			defined[name] = true
		}
		for _, stored := range a.G.Initializer {
			defined[stored.GetName()] = true
		}
		for _, inner := range a.G.Node {
			read = append(append(read, inner.Input...), Captures(inner)...)
			for _, name := range inner.Output {
				defined[name] = true
			}
		}
		names = append(names, slices.DeleteFunc(read, func(name string) bool { return defined[name] })...)
	}
	return names
}
