package state

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// grow gives the states that grow along dim their buffers. The length then lies on the device,
// unless an input that the caller passes, such as a mask, shows it too.
func grow(g *graph.Graph, dim sym.Expr) {
	b := graph.NewBuilder(g)
	b.Origins = g.Origin(dim.Name(), "State")
	next, capacity := nextSize(g, dim)
	buffers := map[*graph.Node]*graph.Node{}
	ports := map[int]*graph.Node{}
	for i, in := range g.Inputs {
		if axis := slices.Index(in.Node.Shape, dim); in.State && axis >= 0 {
			ports[i] = b.Node(graph.Input{Index: i}, in.Node.DType, graph.With(in.Node.Shape, axis, capacity))
			buffers[in.Node] = ports[i]
		}
	}
	counter := addCounter(g, b, dim)
	g.Outputs = append(g.Outputs, graph.Port{Name: g.Inputs[len(g.Inputs)-1].Name, Node: b.Iota(nil, next), State: true})
	if !followInput(g, dim, counter, buffers) {
		for _, port := range slices.Concat(g.Inputs, g.Outputs) {
			if !port.State && slices.ContainsFunc(port.Node.Shape, func(size sym.Expr) bool { return size.Uses(dim) }) {
				graph.Failf("--state: the shape of %q depends on %s, which only the state knows", port.Name, dim.Name())
			}
		}
		most := sym.Const(dim.Range().Max)
		b.Assert(b.Map(graph.LessEqual, counter, b.Iota(nil, most)), fmt.Sprintf("the state is full: %s is past %v", dim.Name(), most))
		if step := next.Sub(dim); !step.Uses(dim) && sym.LessEqual(most, capacity.Sub(step)) {
			most = capacity.Sub(step) // so that what has grown fills the buffer
		}
		Length{Dim: dim, Most: most, Value: counter, Buffers: buffers}.Move(g)
	}
	b = graph.NewBuilder(g)
	for i, buffer := range ports {
		g.Inputs[i].Node = buffer
		out := &g.Outputs[outputOf(g, g.Inputs[i])]
		b.Origins = out.Node.Origins
		out.Node = Filling(b, out.Node, buffer.Shape)
	}
	// The rewrites have made copies of the inputs, and this makes them one again.
	g.Intern()
}

// Filling returns n with zeros up to shape. A buffer that n is the start of has those already.
func Filling(b *graph.Builder, n *graph.Node, shape graph.Shape) *graph.Node {
	if view, ok := n.Op.(graph.View); ok && view.Mask == nil && slices.Equal(view.Index, graph.Coords(n.Shape)) {
		if whole := n.Args[0]; graph.Is[graph.Scatter](whole) && graph.Is[graph.Input](whole.Args[0]) && slices.Equal(whole.Shape, shape) {
			return whole
		}
	}
	return b.Padded(n, shape, graph.Int(n.DType, 0), func(i []sym.Expr) []sym.Expr { return i })
}

// nextSize returns what dim becomes in a run, and the most that a state along it holds.
func nextSize(g *graph.Graph, dim sym.Expr) (next, capacity sym.Expr) {
	first := ""
	for _, in := range g.Inputs {
		if axis := slices.Index(in.Node.Shape, dim); in.State && axis >= 0 {
			size := g.Outputs[outputOf(g, in)].Node.Shape[axis]
			if first != "" && size != next {
				graph.Failf("--state: %s becomes %v in %q, but %v in %q", dim.Name(), next, first, size, in.Name)
			}
			first, next = in.Name, size
		}
	}
	_, most := next.Bounds()
	return next, sym.Const(max(most, dim.Range().Max))
}

// followInput replaces dim by a formula in the size of an input that is passed, if one shows it.
func followInput(g *graph.Graph, dim sym.Expr, counter *graph.Node, buffers map[*graph.Node]*graph.Node) bool {
	for i, port := range g.Inputs {
		for axis, size := range port.Node.Shape {
			rest := size.Sub(dim)
			if port.State || rest.Uses(dim) {
				continue
			}
			least, most := size.Bounds()
			shown := sym.Dim(size.String(), sym.Range{Min: least, Typical: size.Typical(), Max: most})
			g.Dims[slices.IndexFunc(g.Dims, func(d graph.Dim) bool { return d.Var == dim })] = graph.Dim{Var: shown, Input: i, Axis: axis, Scale: 1}
			onHost(g, dim, shown.Sub(rest), counter, buffers)
			return true
		}
	}
	return false
}

func onHost(g *graph.Graph, dim, length sym.Expr, counter *graph.Node, buffers map[*graph.Node]*graph.Node) {
	dims := sym.Substitution{dim: length}
	start := func(b *graph.Builder, whole, old *graph.Node) *graph.Node {
		return b.Reindex(whole, sym.SubstAll(old.Shape, dims), func(i []sym.Expr) []sym.Expr { return i })
	}
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		if concat, ok := old.Op.(graph.Concat); ok && buffers[old.Args[0]] != nil {
			whole, axis := buffers[old.Args[0]], concat.Axis
			if old.Args[0].Shape[axis] == dim && sym.LessEqual(old.Shape[axis], whole.Shape[axis]) {
				return start(b, Appended(b, whole, b.Concat(axis, args[1:]...), axis, b.Iota(nil, length)), old)
			}
		} else if buffers[old] != nil {
			return start(b, buffers[old], old)
		}
		return b.Instantiate(old, args, dims)
	})
	g.InstantiateGuards(dims)
	b := graph.NewBuilder(g)
	b.Origins = g.Origin(dim.Name(), "State")
	b.Require(length, "%s, which is %v, must not be negative", dim.Name(), length)
	b.Require(sym.Const(dim.Range().Max).Sub(length), "the state is full: %s, which is %v, must be at most %d", dim.Name(), length, dim.Range().Max)
	b.Assert(b.Map(graph.Equal, counter, b.Iota(nil, length)), fmt.Sprintf("the inputs' shapes do not agree with the %s that the state holds", dim.Name()))
}
