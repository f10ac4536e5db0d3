package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
)

// Nodes returns the graph's nodes, each after its arguments.
func (g *Graph) Nodes() []*Node { return Reachable(g.roots()...) }

func (g *Graph) roots() []*Node {
	var roots []*Node
	for _, port := range slices.Concat(g.Inputs, g.Outputs) {
		roots = append(roots, port.Node)
	}
	return append(roots, g.Effects...)
}

// Reachable returns roots and all that they read, each after its arguments.
func Reachable(roots ...*Node) []*Node { return Cone(roots, func(*Node) bool { return false }) }

// Cone is like Reachable, but does not look at the arguments of a node that is given.
func Cone(roots []*Node, isGiven func(*Node) bool) []*Node {
	var order []*Node
	seen := map[*Node]bool{}
	var visit func(*Node)
	visit = func(n *Node) {
		if !seen[n] {
			seen[n] = true
			if !isGiven(n) {
				for _, arg := range n.Args {
					visit(arg)
				}
			}
			order = append(order, n)
		}
	}
	for _, root := range roots {
		visit(root)
	}
	return order
}

// Users maps each node to the nodes that read it, once for each use.
func Users(nodes []*Node) map[*Node][]*Node {
	users := map[*Node][]*Node{}
	for _, n := range nodes {
		for _, arg := range n.Args {
			users[arg] = append(users[arg], n)
		}
	}
	return users
}

// Types returns the element type of each node.
func Types(nodes []*Node) []tensor.DType {
	types := make([]tensor.DType, len(nodes))
	for i, n := range nodes {
		types[i] = n.DType
	}
	return types
}

// MergeOrigins returns the union of ascending lists of sources.
func MergeOrigins(lists ...[]int) []int {
	merged := slices.Concat(lists...)
	slices.Sort(merged)
	return slices.Compact(merged)
}
