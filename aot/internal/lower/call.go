package lower

import (
	"cmp"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// call adds the nest of a user's kernel, after those that lay out its arguments and give its
// results their first contents. It defines the buffers of the call's Result nodes.
func (l *lowerer) call(g *graph.Graph, n *graph.Node, op graph.Call) {
	users := l.users
	call := loop.Call{Site: op.Site}
	reads := func(buffer *loop.Buffer) {
		if !buffer.Size.IsZero() && !slices.Contains(call.Reads, buffer) {
			call.Reads = append(call.Reads, buffer)
		}
	}
	for _, arg := range n.Args[:op.Reads] {
		buffer := l.denseBuffer(arg)
		if buffer == nil {
			buffer = &loop.Buffer{Name: l.Sources[l.originOf(arg)].Name, DType: arg.DType, Size: arg.Size()}
			l.copyRowMajor(arg, buffer, n.Origins)
		}
		call.Buffers = append(call.Buffers, buffer)
		reads(buffer)
	}
	for k, start := range op.Starts {
		buffer := &loop.Buffer{Name: l.Sources[l.originOf(n)].Name, DType: op.DTypes[k], Size: sym.Product(op.Shapes[k]...)}
		var result *graph.Node
		if i := slices.IndexFunc(users[n], func(user *graph.Node) bool { return user.Op == graph.Result{Index: k} }); i >= 0 {
			result = users[n][i]
		}
		buffer = cmp.Or(l.destination(result), buffer)
		if start >= 0 {
			// Only an intermediate that nothing else needs is changed where it lies.
			first := n.Args[start]
			isLastUse := len(users[first]) == 1 && l.Of[first] == l.Of[n] && !slices.ContainsFunc(g.Outputs, func(p graph.Port) bool { return p.Node == first })
			if own := l.buffers[first]; isLastUse && own != nil && own == l.denseBuffer(first) && own.Space == plan.Buffer_ARENA && buffer.Space == plan.Buffer_ARENA {
				buffer = own
			} else {
				l.copyRowMajor(first, buffer, n.Origins)
			}
			reads(buffer)
		}
		call.Buffers, call.Results = append(call.Buffers, buffer), append(call.Results, loop.Content{Node: result})
		if result != nil {
			l.buffers[result] = buffer
		}
	}
	l.Steps = append(l.Steps, loop.Kernel{{Kind: call, Origins: n.Origins}})
}

// denseBuffer returns the buffer that holds exactly n, row-major and in its own type, if one does.
func (l *lowerer) denseBuffer(n *graph.Node) *loop.Buffer {
	stored, index := n, graph.Coords(n.Shape)
	if view, ok := n.Op.(graph.View); ok && l.buffers[n] == nil && view.Mask == nil {
		stored, index = n.Args[0], view.Index
	}
	buffer := l.buffers[stored]
	if buffer == nil || buffer.DType != n.DType || buffer.Size != n.Size() || stored.Address(index) != sym.Linear(graph.Coords(n.Shape), n.Shape) {
		return nil
	}
	return buffer
}
