// Package lower turns a graph into loop nests: one for each tensor that gets a buffer, with all
// other tensors computed where they are read.
package lower

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

type lowerer struct {
	*loop.Program
	buffers map[*graph.Node]*loop.Buffer
	faults  map[loop.Fault]*loop.Fault
	heads   heads
}

// Lower returns a program for g, which has been through the passes, with one nest in each kernel.
func Lower(g *graph.Graph, t target.Lowering, p policy.Policy) *loop.Program {
	l := &lowerer{
		Program: &loop.Program{Pool: loop.NewPool(), Sources: slices.Clone(g.Sources)},
		buffers: map[*graph.Node]*loop.Buffer{},
		faults:  map[loop.Fault]*loop.Fault{},
		heads:   chooseHeads(g, t, p),
	}
	direct := directOutputs(g)
	stored := chooseStored(g, direct, l.heads, p)
	for _, n := range g.Nodes() {
		if err := graph.Catch(func() { l.node(g, n, direct, stored[n]) }); err != nil {
			graph.Failf("%v: %v", l.Sources[l.originOf(n)], err)
		}
	}
	for i, port := range g.Outputs {
		if direct[i] == nil {
			l.copyRowMajor(port.Node, portBuffer(plan.Buffer_OUTPUT, g.Outputs, i), port.Node.Origins)
		} else {
			l.credit(l.buffers[direct[i]], port.Node.Origins)
		}
	}
	return l.Program
}

// Used returns t without what g's lowering has no use for. Targets for which that is equal get equal programs.
func Used(g *graph.Graph, t target.Lowering, p policy.Policy) target.Lowering {
	p.Explain = nil
	t.Attention = len(chooseHeads(g, t, p)) > 0
	return t
}

// node gives n its buffer and its nests, if it has any.
func (l *lowerer) node(g *graph.Graph, n *graph.Node, direct []*graph.Node, stored bool) {
	switch op := n.Op.(type) {
	case graph.Input:
		l.buffers[n] = portBuffer(plan.Buffer_INPUT, g.Inputs, op.Index)
	case graph.Weight:
		l.buffers[n] = &loop.Buffer{Name: g.Slots[op.Slot].Name, DType: n.Storage, Size: n.Size(), Space: plan.Buffer_WEIGHT, Index: op.Slot}
	case graph.Call:
		l.call(g, n, op, direct)
	case graph.Result: // Its call has defined it.
	case graph.Assert:
		l.assert(n, op)
	default:
		if i := slices.Index(direct, n); i >= 0 {
			l.define(n, portBuffer(plan.Buffer_OUTPUT, g.Outputs, i))
		} else if stored {
			l.define(n, &loop.Buffer{Name: l.Sources[l.originOf(n)].Name, DType: storageOf(n), Size: n.Size()})
		}
	}
}

func portBuffer(space plan.Buffer_Space, ports []graph.Port, index int) *loop.Buffer {
	n := ports[index].Node
	return &loop.Buffer{Name: ports[index].Name, DType: n.DType, Size: n.Size(), Space: space, Index: index}
}

// directOutputs returns, for each output, the node whose buffer it can be, or nil if it is a copy.
func directOutputs(g *graph.Graph) []*graph.Node {
	direct, users := make([]*graph.Node, len(g.Outputs)), graph.Users(g.Nodes())
	for i, port := range g.Outputs {
		n := port.Node
		if n.IsReshape() && n.Order == nil && n.Args[0].Order == nil {
			n = n.Args[0]
		} else if n.Order != nil {
			continue
		}
		given := graph.Is[graph.Input](n) || graph.Is[graph.Weight](n) || graph.Is[graph.Assert](n)
		// A contraction counts on reading a view from its base, with the strides that it has there.
		isOperand := graph.Is[graph.View](n) && slices.ContainsFunc(users[n], (*graph.Node).IsContraction)
		if !given && !isOperand && storageOf(n) == n.DType && !slices.Contains(direct, n) {
			direct[i] = n
		}
	}
	return direct
}

// storageOf widens integers that are updated by atomics, which exist for whole words only.
func storageOf(n *graph.Node) tensor.DType {
	if scatter, ok := n.Op.(graph.Scatter); ok && scatter.Fn != graph.Replace && n.Storage.Size() < 4 {
		return tensor.Int32
	}
	return n.Storage
}

// credit adds origins to the nests whose first result is buffer.
func (l *lowerer) credit(buffer *loop.Buffer, origins []int) {
	for _, kernel := range l.Kernels() {
		if n := kernel[0]; slices.Index(n.Writes(), buffer) == 0 {
			n.Origins = graph.MergeOrigins(n.Origins, origins)
		}
	}
}

// originOf returns the ONNX node that n's buffer and faults are named for.
func (l *lowerer) originOf(n *graph.Node) int {
	if len(n.Origins) == 0 {
		return l.addSource(graph.Source{Name: "constant", OpType: "Constant"})
	}
	return n.Origins[len(n.Origins)-1]
}

func (l *lowerer) addSource(s graph.Source) int {
	if !slices.Contains(l.Sources, s) {
		l.Sources = append(l.Sources, s)
	}
	return slices.Index(l.Sources, s)
}

func (l *lowerer) fault(kind plan.Fault_Kind, n *graph.Node, format string, args ...any) *loop.Fault {
	origin := l.originOf(n)
	f := loop.Fault{Kind: kind, Origin: origin, Message: fmt.Sprintf("%v: %s", l.Sources[origin], fmt.Sprintf(format, args...))}
	if l.faults[f] == nil {
		l.faults[f] = &f
	}
	return l.faults[f]
}
