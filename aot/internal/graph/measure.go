package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Measure binds the dimension Size to its argument, an int64 of rank 0, and fails the run if that is
// outside Size's range. It is an effect, of the same value, that nothing reads: whatever mentions
// Size runs after it, in a later stage.
type Measure struct{ Size sym.Expr }

func (Measure) primitive() {}

// Measure returns a dimension whose size is the int64 value, of rank 0. The host waits for it. The
// variable size is used unless the value has been measured before.
func (b *Builder) Measure(value *Node, size sym.Expr) sym.Expr {
	if known, ok := b.Graph.SizeOf(value); ok {
		return known
	}
	if value.IsConstant() {
		Failf("a size is constant, but too large or too costly to work out")
	}
	if b.Scope != 0 {
		Failf("a size that depends on data is not supported inside a loop or a side of an If")
	}
	b.Graph.Effects = append(b.Graph.Effects, b.Node(Measure{size}, tensor.Int64, nil, value))
	return size
}

// SizeOf returns the dimension that value has been measured as, if there is one.
func (g *Graph) SizeOf(value *Node) (sym.Expr, bool) {
	for _, n := range g.Effects {
		if op, ok := n.Op.(Measure); ok && n.Args[0] == value {
			return op.Size, true
		}
	}
	return sym.Expr{}, false
}

// Measures returns g's Measure nodes in the order in which a run makes them.
func (g *Graph) Measures() []*Node {
	if !slices.ContainsFunc(g.Effects, Is[Measure]) {
		return nil
	}
	return slices.DeleteFunc(g.Place().Top.Nodes, func(n *Node) bool { return !Is[Measure](n) })
}

// inStages moves each node behind the measures of the sizes that it depends on, and each measure
// behind all that need not wait for it. The host so waits as seldom as it can. It returns the
// stage of each: an even number or, for a measure, the odd one after that.
func inStages(nodes []*Node) map[*Node]int {
	measures := map[sym.Expr]*Node{}
	for _, n := range nodes {
		if op, ok := n.Op.(Measure); ok {
			measures[op.Size] = n
		}
	}
	if len(measures) == 0 {
		return nil
	}
	stages := map[*Node]int{}
	var stageOf func(*Node) int
	stageOf = func(n *Node) int {
		if stage, ok := stages[n]; ok {
			return stage
		}
		stages[n] = 0 // ends the cycle in a damaged graph
		stage := 0
		for _, arg := range n.Args {
			stage = max(stage, stageOf(arg))
		}
		for _, e := range n.exprs() {
			for _, v := range e.Vars() {
				if measure := measures[v]; measure != nil {
					stage = max(stage, stageOf(measure)+1)
				}
			}
		}
		if Is[Measure](n) {
			stage++
		}
		stages[n] = stage
		return stage
	}
	slices.SortStableFunc(nodes, func(x, y *Node) int { return stageOf(x) - stageOf(y) })
	return stages
}
