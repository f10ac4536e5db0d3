package passes

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
)

// pack folds constants. Each constant that a kernel reads becomes a weight, laid out as that kernel
// wants it. Nothing is evaluated here: a weight is a recipe until the package is written.
// Quantized weights stay as they are, and are expanded where they are read.
func pack(g *graph.Graph, _ policy.Policy) {
	p := packer{Builder: graph.NewBuilder(g), weights: map[*graph.Node]*graph.Node{}, computed: map[*graph.Node]*graph.Node{}, footprints: footprints{}}
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		p.Builder = b
		if old.IsConstant() {
			return nil
		}
		for i, arg := range args {
			args[i] = p.stored(arg, operandOrder(old, i), false)
		}
		return b.Copy(old, args)
	})
	for i, port := range g.Outputs {
		g.Outputs[i].Node = p.stored(port.Node, nil, false)
	}
}

// operandOrder returns the order of axes in which n best reads its i-th argument.
func operandOrder(n *graph.Node, i int) []int {
	rank := n.Rank()
	switch {
	case i != 1:
	case n.IsMatMul():
		return append(graph.Axes(0, rank-2), rank-1, rank-2)
	case n.IsDepthwise():
		return append(graph.Axes(2, rank), 1, 0)
	case graph.Is[graph.Conv](n):
		return channelsLastOrder(rank)
	}
	return nil
}

type packer struct {
	*graph.Builder
	weights  map[*graph.Node]*graph.Node // by recipe
	computed map[*graph.Node]*graph.Node // the constants that are not stored
	footprints
}

// stored returns n with weights in place of its constants. If tight, n is part of a dequantization.
func (p *packer) stored(n *graph.Node, order []int, tight bool) *graph.Node {
	if !n.IsConstant() {
		return n
	}
	defer func(origins []int) { p.Origins = origins }(p.Origins)
	p.Origins = n.Origins
	tight = tight || p.dequantizes(n)
	if (tight && p.enlarges(n)) || !worthStoring(n, order != nil) {
		if p.computed[n] == nil {
			if !tight || !graph.Is[graph.Map](n) {
				order = nil
			}
			args := make([]*graph.Node, len(n.Args))
			for i, arg := range n.Args {
				args[i] = p.stored(arg, order, tight)
			}
			p.computed[n] = p.Copy(n, args)
		}
		return p.computed[n]
	}
	if order == nil {
		return p.weight(n)
	}
	return p.Transpose(p.weight(p.Transpose(n, order)), graph.Unpermute(graph.Axes(0, n.Rank()), order))
}

func (p *packer) weight(recipe *graph.Node) *graph.Node {
	if p.weights[recipe] == nil {
		slot := graph.Slot{Recipe: recipe}
		for _, n := range graph.Reachable(recipe) {
			if constant, ok := n.Op.(graph.Constant); ok && slot.Name == "" {
				slot.Name = constant.Name
			} else if !ok && !graph.Is[graph.Splat](n) {
				p.Origins = graph.MergeOrigins(p.Origins, n.Origins)
			}
		}
		if slot.Name == "" {
			slot.Name = fmt.Sprint("constant ", len(p.Graph.Slots))
		}
		p.weights[recipe] = p.Node(graph.Weight{Slot: len(p.Graph.Slots)}, recipe.DType, recipe.Shape)
		p.Graph.Slots = append(p.Graph.Slots, slot)
	}
	return p.weights[recipe]
}

// maxPadding is the factor by which zeros may enlarge a stored operand.
const maxPadding = 8

// worthStoring reports whether the constant n is better read than computed. A broadcast is not,
// and nor is cheap arithmetic on positions, such as a causal mask.
func worthStoring(n *graph.Node, isOperand bool) bool {
	// The most elements that folding may make out of fewer.
	const growthLimit = 1 << 22
	if view, ok := n.Op.(graph.View); ok {
		padded := isOperand && view.Mask != nil && n.TypicalSize() <= maxPadding*n.Args[0].TypicalSize()
		return (padded || n.TypicalSize() <= n.Args[0].TypicalSize()) && worthStoring(n.Args[0], isOperand)
	}
	var data int64
	costly := false
	for _, part := range graph.Reachable(n) {
		switch op := part.Op.(type) {
		case graph.Constant:
			data += part.TypicalSize()
		case graph.Map:
			costly = costly || !op.Fn.IsCheap()
		case graph.Splat, graph.Iota, graph.View:
		default:
			costly = true
		}
	}
	repeats := graph.Is[graph.Map](n) && !slices.ContainsFunc(n.Args, func(arg *graph.Node) bool {
		return !graph.Is[graph.Splat](arg) && arg.Base().TypicalSize() == n.TypicalSize()
	})
	return n.TypicalSize() <= data || ((costly || (data > 0 && !repeats)) && n.TypicalSize() <= growthLimit)
}
