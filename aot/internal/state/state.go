// Package state turns pairs of a graph's inputs and outputs into state, which stays on the device
// between runs. The graph stays pure: package buffers decides what is updated in place.
//
// A state that grows gets a buffer of its largest size, and a second state that counts its length.
package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Declare makes a state of each named input, and of the output that it becomes for the next run.
func Declare(g *graph.Graph, pairs map[string]string) error {
	return graph.Catch(func() {
		for _, input := range slices.Sorted(maps.Keys(pairs)) {
			mark(g, input, pairs[input])
		}
		for dim := growing(g); !dim.IsZero(); dim = growing(g) {
			grow(g, dim)
		}
		arrange(g)
	})
}

func mark(g *graph.Graph, input, output string) {
	find := func(ports []graph.Port, kind, name string) *graph.Port {
		i := slices.IndexFunc(ports, func(p graph.Port) bool { return p.Name == name && !p.State })
		if i < 0 {
			graph.Failf("--state %s=%s: the model has no %s %q that is not state already", input, output, kind, name)
		}
		return &ports[i]
	}
	in, out := find(g.Inputs, "input", input), find(g.Outputs, "output", output)
	if in.Node.DType != out.Node.DType || in.Node.Rank() != out.Node.Rank() || len(changedAxes(in.Node, out.Node)) > 1 {
		graph.Failf("--state %s=%s: %v%v cannot become %v%v; a state keeps its type, and at most one axis may change",
			input, output, in.Node.DType, in.Node.Shape, out.Node.DType, out.Node.Shape)
	}
	in.State, out.State, out.Name = true, true, in.Name
}

func changedAxes(in, out *graph.Node) []int {
	return slices.DeleteFunc(graph.Axes(0, in.Rank()), func(axis int) bool { return in.Shape[axis] == out.Shape[axis] })
}

// outputOf returns the place of the output that a state becomes.
func outputOf(g *graph.Graph, in graph.Port) int {
	return slices.IndexFunc(g.Outputs, func(p graph.Port) bool { return p.State && p.Name == in.Name })
}

// growing returns a dimension along which some state changes its size, or 0.
func growing(g *graph.Graph) sym.Expr {
	for _, in := range g.Inputs {
		if !in.State {
			continue
		}
		out := g.Outputs[outputOf(g, in)].Node
		for _, axis := range changedAxes(in.Node, out) {
			size := in.Node.Shape[axis]
			if op, _, _ := size.Decompose(); op != sym.OpDim || size.Range().Min > 0 {
				graph.Failf("--state %s: axis %d has size %v and becomes %v; a state starts empty, so that axis needs a --dim of its own from 0",
					in.Name, axis, size, out.Shape[axis])
			}
			return size
		}
	}
	return sym.Expr{}
}

// arrange puts the states last and in one order, and reads each dimension from an input that is passed.
func arrange(g *graph.Graph) {
	before := slices.Clone(g.Inputs)
	passed, results := slices.DeleteFunc(slices.Clone(g.Inputs), isState), slices.DeleteFunc(slices.Clone(g.Outputs), isState)
	inputs := slices.Clone(passed)
	for _, in := range g.Inputs {
		if in.State {
			inputs, results = append(inputs, in), append(results, g.Outputs[outputOf(g, in)])
		}
	}
	if len(results) == len(inputs)-len(passed) {
		graph.Failf("--state: every output is state, so a run would give nothing")
	}
	for i, d := range g.Dims {
		if g.Dims[i].Input = slices.Index(passed, before[d.Input]); g.Dims[i].Input < 0 {
			g.Dims[i] = readFrom(passed, d.Var)
		}
	}
	g.Inputs, g.Outputs = inputs, results
	Renumber(g)
}

func isState(p graph.Port) bool { return p.State }

func readFrom(inputs []graph.Port, dim sym.Expr) graph.Dim {
	for i, port := range inputs {
		if axis := slices.Index(port.Node.Shape, dim); axis >= 0 {
			return graph.Dim{Var: dim, Input: i, Axis: axis, Scale: 1}
		}
	}
	graph.Failf("--state: only a state shows the dimension %[1]s, so fix it with --dim %[1]s=SIZE", dim.Name())
	return graph.Dim{}
}

// Renumber gives each Input the index of its port.
func Renumber(g *graph.Graph) {
	indices := map[*graph.Node]int{}
	for i, port := range g.Inputs {
		indices[port.Node] = i
	}
	g.Rewrite(func(b *graph.Builder, old *graph.Node, _ []*graph.Node) *graph.Node {
		if i, ok := indices[old]; ok {
			return b.Node(graph.Input{Index: i}, old.DType, old.Shape)
		}
		return nil
	})
}

// addCounter adds a state that counts dim, and returns its value.
func addCounter(g *graph.Graph, b *graph.Builder, dim sym.Expr) *graph.Node {
	counter := b.Node(graph.Input{Index: len(g.Inputs)}, tensor.Int64, nil)
	g.Inputs = append(g.Inputs, graph.Port{Name: fmt.Sprintf("length of %s", dim.Name()), Node: counter, State: true})
	return counter
}
