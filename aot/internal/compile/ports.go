package compile

import (
	"crypto/sha256"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

func (m *manifest) addPorts(g *graph.Graph) {
	port := func(p graph.Port) *plan.Port {
		return &plan.Port{Name: p.Name, Dtype: uint32(p.Node.DType), Shape: m.exprList(p.Node.Shape...), Position: uint32(p.Position)}
	}
	nodes := g.Nodes()
	limits, tolerance := indexLimits(nodes), m.policy.Tolerance(graph.Types(nodes))
	for _, input := range g.Inputs {
		p := port(input)
		if limit, ok := limits[input.Node]; ok {
			p.ValueLimit = m.expr(limit)
		} else if dtype := input.Node.DType; dtype.IsSigned() || dtype.IsUnsigned() {
			p.ValueLimit = m.expr(sym.Const(2))
		}
		m.Inputs = append(m.Inputs, p)
	}
	for _, output := range g.Outputs {
		p := port(output)
		if output.Node.DType.IsFloat() {
			p.Tolerance = tolerance
		}
		m.Outputs = append(m.Outputs, p)
	}
	for _, fixed := range g.Fixed {
		sum := sha256.Sum256(fixed.Value.Data)
		m.FixedInputs = append(m.FixedInputs, &plan.FixedInput{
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
