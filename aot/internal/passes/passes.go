// Package passes improves a graph and decides how its tensors are stored.
package passes

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
)

// The passes, in order. One that rewrites the graph keeps each node's Order but not a view's
// Storage, so those from "precision" on work in place.
var table = []struct {
	name policy.Pass
	run  func(*graph.Graph, policy.Policy)
}{
	{policy.Simplify, simplify},
	{"order-scatters", orderScatters},
	{policy.FoldScales, foldScales},
	{policy.MergeMatMuls, mergeMatMuls},
	{policy.Float8MatMuls, float8MatMuls},
	{"find-attention", findAttention},
	{"pad-matmuls", padMatMuls},
	{policy.ReshapeConvs, reshapeConvs},
	{"pack", pack},
	{policy.ChannelsLast, channelsLast},
	{"check-underflow", checkUnderflow},
	{policy.SplitReductions, splitReductions},
	{"precision", choosePrecision},
	{"stage-operands", stageOperands},
}

// Run prepares g for lowering. Afterwards it has weights in place of constants.
func Run(g *graph.Graph, p policy.Policy) error {
	for _, pass := range table {
		if !p.Enabled(pass.name) {
			continue
		}
		if err := graph.Catch(func() { pass.run(g, p) }); err != nil {
			return err
		}
		p.Show("graph", pass.name, g)
		if err := g.Check(); err != nil {
			return fmt.Errorf("internal error after pass %s: %w", pass.name, err)
		}
	}
	return nil
}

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
