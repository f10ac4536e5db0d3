package passes

import "github.com/aotpack/aotpack/aot/internal/graph"

// splatValue returns the value of a float tensor that has only one.
func splatValue(n *graph.Node) (float64, bool) {
	splat, ok := n.Op.(graph.Splat)
	return splat.Value.Float(), ok && n.DType.IsFloat()
}

func isSplatOf(n *graph.Node, want float64) bool {
	value, ok := splatValue(n)
	return ok && value == want
}

// userCounts says how often each node of g is read, by another or as an output.
func userCounts(g *graph.Graph) map[*graph.Node]int {
	counts := map[*graph.Node]int{}
	for n, users := range graph.Users(g.Nodes()) {
		counts[n] = len(users)
	}
	for _, port := range g.Outputs {
		counts[port.Node]++
	}
	return counts
}
