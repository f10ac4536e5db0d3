package narrowing

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
)

func loopsAmong(nodes []*graph.Node) map[int]*graph.Node {
	loops := map[int]*graph.Node{}
	for _, n := range nodes {
		if loop, ok := n.Op.(graph.Loop); ok {
			loops[loop.ID] = n
		}
	}
	return loops
}

// IntoRegions adds to needs that go backwards. If a carried value or a result of control flow has one,
// so has all that it may be computed from, in any trip.
func (a *Analysis) IntoRegions(needs Needs) Needs {
	seen := map[*graph.Node]bool{}
	var mark func(n, cause *graph.Node)
	mark = func(n, cause *graph.Node) {
		if seen[n] || !isWide(n) {
			return
		}
		seen[n], needs[n] = true, cause
		for _, source := range slices.Concat(n.Args, n.Flow(a.loops)) {
			mark(source, cause)
		}
	}
	for _, n := range a.nodes {
		if needs[n] != nil && n.Flow(a.loops) != nil {
			mark(n, needs[n])
		}
	}
	return needs
}

// sourcesOf returns n's arguments or, for a result of control flow, what its regions hand to it.
// Each comes before n.
func (a *Analysis) sourcesOf(n *graph.Node) []*graph.Node {
	sources := n.Flow(a.loops)
	if sources == nil || graph.Is[graph.Carried](n) {
		return n.Args
	}
	if graph.Is[graph.Carried](sources[0]) && graph.Is[graph.Loop](n.Args[0]) && n.Rank() == sources[0].Rank() {
		return sources[0].Flow(a.loops)
	}
	return sources
}
