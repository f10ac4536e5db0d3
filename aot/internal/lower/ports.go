package lower

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/plan"
)

// ports has the buffers of a graph's inputs and outputs.
type ports struct {
	inputs map[*graph.Node]*loop.Buffer
	// outputs is nil for a state that needs no copy: one that stays as it is, or is in scattered.
	outputs []*loop.Buffer
	// direct has, for each output, the node whose buffer it can be, or nil if it is a copy.
	direct []*graph.Node
	// scattered has the scatters that update a state which nothing else reads, and so need no copy of it.
	scattered map[*graph.Node]bool
}

func portsOf(g *graph.Graph) ports {
	p := ports{map[*graph.Node]*loop.Buffer{}, make([]*loop.Buffer, len(g.Outputs)), make([]*graph.Node, len(g.Outputs)), map[*graph.Node]bool{}}
	users := graph.Users(g.Nodes())
	inputs, states := graph.SplitState(g.Inputs)
	outputs, updates := graph.SplitState(g.Outputs)
	for i, port := range inputs {
		p.inputs[port.Node] = portBuffer(plan.Buffer_INPUT, i, port)
	}
	for i, port := range outputs {
		p.outputs[i] = portBuffer(plan.Buffer_OUTPUT, i, port)
	}
	for i, port := range states {
		old, n := portBuffer(plan.Buffer_STATE, i, port), updates[i].Node
		old.DType, p.inputs[port.Node] = port.Node.Storage, old
		isOutput := slices.ContainsFunc(g.Outputs, func(out graph.Port) bool { return out.Node == port.Node })
		switch {
		case n == port.Node:
		case graph.Is[graph.Scatter](n) && n.Args[0] == port.Node && len(users[port.Node]) == 1 && !isOutput && storageOf(n) == old.DType:
			p.scattered[n] = true
		default:
			next := *old
			next.Replaces, p.outputs[len(outputs)+i] = old, &next
		}
	}
	for i, port := range g.Outputs {
		n := ownerOfMemory(port.Node, users)
		if p.outputs[i] != nil && n != nil && !p.scattered[n] && storageOf(n) == p.outputs[i].DType && !slices.Contains(p.direct, n) {
			p.direct[i] = n
		}
	}
	return p
}

// ownerOfMemory returns the node that can be computed into a row-major buffer to put n there, or nil.
func ownerOfMemory(n *graph.Node, users map[*graph.Node][]*graph.Node) *graph.Node {
	if n.IsReshape() && n.Order == nil && n.Args[0].Order == nil {
		n = n.Args[0]
	}
	switch n.Op.(type) {
	case graph.Input, graph.Weight, graph.Assert, graph.Carried, graph.Trip:
		return nil
	}
	// A contraction counts on reading a view from its base, with the strides that it has there.
	if n.Order != nil || (graph.Is[graph.View](n) && slices.ContainsFunc(users[n], (*graph.Node).IsContraction)) {
		return nil
	}
	return n
}

func portBuffer(space plan.Buffer_Space, index int, port graph.Port) *loop.Buffer {
	return &loop.Buffer{Name: port.Name, DType: port.Node.DType, Size: port.Node.Size(), Space: space, Index: index}
}

// outputOf returns the output that n is computed into, or nil.
func (p ports) outputOf(n *graph.Node) *loop.Buffer {
	if i := slices.Index(p.direct, n); n != nil && i >= 0 {
		return p.outputs[i]
	}
	return nil
}
