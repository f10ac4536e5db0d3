// Package narrowing finds the float32 tensors that a narrower type cannot stand in for, from what
// their values flow into and from how large the weights make them.
package narrowing

import (
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// An Analysis answers questions about one graph, which must not change meanwhile.
type Analysis struct {
	graph   *graph.Graph
	nodes   []*graph.Node
	users   map[*graph.Node][]*graph.Node
	spreads map[*graph.Node]spread // by constant
	loops   map[int]*graph.Node    // by ID
}

// Of starts an analysis of g.
func Of(g *graph.Graph) *Analysis {
	nodes := g.Nodes()
	return &Analysis{g, nodes, graph.Users(nodes), map[*graph.Node]spread{}, loopsAmong(nodes)}
}

// Needs maps each tensor that must stay float32 to the node for whose sake it must.
type Needs map[*graph.Node]*graph.Node

// Needs returns the tensors of a packed graph whose range or last digits narrow would lose.
func (a *Analysis) Needs(narrow tensor.DType) Needs {
	needs := a.outOfRange(narrow)
	if narrow == tensor.Float16 { // bfloat16 is no smaller than float32 at its smallest
		maps.Copy(needs, a.tooSmall(a.magnitudes(nil)))
		maps.Copy(needs, a.IntoRegions(a.nearSingularities()))
	}
	maps.Copy(needs, a.IntoRegions(a.Digits()))
	return needs
}

func isWide(n *graph.Node) bool { return n.DType == tensor.Float32 }

func isAnyMap(n *graph.Node, fns ...graph.Fn) bool {
	m, ok := n.Op.(graph.Map)
	return ok && slices.Contains(fns, m.Fn)
}

func isProduct(n *graph.Node) bool { return n.IsMatMul() || graph.Is[graph.Conv](n) }

// splatAmong returns the value of the first of n's arguments that has only one, and the other argument.
func splatAmong(n *graph.Node) (value float64, other *graph.Node, ok bool) {
	for i, arg := range n.Args {
		if splat, ok := arg.Op.(graph.Splat); ok {
			return splat.Value.Float(), n.Args[len(n.Args)-1-i], true
		}
	}
	return 0, nil, false
}
