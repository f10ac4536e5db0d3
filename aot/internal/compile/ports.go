package compile

import (
	"crypto/sha256"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

func (e *entry) addPorts(g *graph.Graph) {
	port := func(p graph.Port) *plan.Port {
		return &plan.Port{Name: p.Name, Dtype: uint32(p.Node.DType), Shape: e.exprList(p.Node.Shape...), Position: uint32(p.Position)}
	}
	nodes := g.Nodes()
	limits, tolerance := indexLimits(nodes), e.policy.Tolerance(graph.Types(nodes))
	inputs, states := graph.SplitState(g.Inputs)
	outputs, _ := graph.SplitState(g.Outputs)
	for _, state := range states {
		p := port(state)
		p.Dtype, e.States = uint32(state.Node.Storage), append(e.States, p)
	}
	for _, input := range inputs {
		p := port(input)
		if limit, ok := limits[input.Node]; ok {
			p.ValueLimit = e.expr(limit)
		} else if dtype := input.Node.DType; dtype.IsSigned() || dtype.IsUnsigned() {
			p.ValueLimit = e.expr(sym.Const(2))
		}
		e.Inputs = append(e.Inputs, p)
	}
	for _, output := range outputs {
		p := port(output)
		if output.Node.DType.IsFloat() {
			p.Tolerance = tolerance
		}
		e.Outputs = append(e.Outputs, p)
	}
	for _, fixed := range g.Fixed {
		sum := sha256.Sum256(fixed.Value.Data)
		e.FixedInputs = append(e.FixedInputs, &plan.FixedInput{
			Name: fixed.Name, Dtype: uint32(fixed.Value.DType), Shape: fixed.Value.Shape, Sha256: sum[:], Position: uint32(fixed.Position),
		})
	}
}

// indexLimits finds the integer tensors whose values are used as coordinates, and the shortest axis
// that each indexes.
func indexLimits(nodes []*graph.Node) map[*graph.Node]sym.Expr {
	limits := map[*graph.Node]sym.Expr{}
	restrict := func(n *graph.Node, limit sym.Expr) {
		if earlier, ok := limits[n]; ok {
			limit = sym.Min(limit, earlier)
		}
		if n.DType.IsSigned() || n.DType.IsUnsigned() {
			limits[n] = limit
		}
	}
	for _, n := range slices.Backward(nodes) {
		limit, limited := limits[n]
		switch {
		case graph.Is[graph.Gather](n) || graph.Is[graph.Scatter](n):
			shape := n.Args[0].Shape
			for axis, coord := range n.Args[len(n.Args)-len(shape):] {
				restrict(coord, shape[axis])
			}
		case limited && (graph.Is[graph.View](n) || graph.Is[graph.Concat](n) || graph.IsMap(n, graph.Cast)):
			for _, arg := range n.Args {
				restrict(arg, limit)
			}
		}
	}
	return limits
}
