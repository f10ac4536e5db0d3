package lower

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// measure stores a size for the host to read. Its kernel goes ahead of the other measures of its
// stage, so that one wait serves them all.
func (l *lowerer) measure(n *graph.Node, op graph.Measure) {
	first := len(l.Steps)
	for i := slices.Index(l.Top.Nodes, n); i > 0 && l.Stage[l.Top.Nodes[i-1]] == l.Stage[n]; i-- {
		first--
	}
	waiting, buffer := slices.Clone(l.Steps[first:]), l.newBuffer(n, n.DType, sym.One)
	l.Steps = l.Steps[:first]
	l.copyTo(buffer, sym.Expr{}, n.Args[0], n)
	l.Steps = append(append(l.Steps, waiting...), &loop.Measure{Size: op.Size, Buffer: buffer})
}
