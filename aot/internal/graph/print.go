package graph

import (
	"fmt"
	"strings"
)

// String lists the graph, one node a line.
func (g *Graph) String() string {
	var out strings.Builder
	for _, guard := range g.Guards {
		fmt.Fprintf(&out, "guard %v >= 0\n", guard.Slack)
	}
	ids := map[*Node]int{}
	for id, n := range g.Nodes() {
		ids[n] = id
		fmt.Fprintf(&out, "%%%d %v%v = %s", id, n.DType, n.Shape, describe(n.Op))
		for _, arg := range n.Args {
			fmt.Fprintf(&out, " %%%d", ids[arg])
		}
		if a, ok := n.Op.(Attention); ok {
			fmt.Fprintf(&out, " with the scores %%%d of the product %%%d", ids[a.Scores], ids[a.Product])
		}
		if n.Storage != n.DType {
			fmt.Fprintf(&out, " stored as %v", n.Storage)
		}
		if n.Order != nil {
			fmt.Fprintf(&out, " in order %v", n.Order)
		}
		if len(n.Origins) > 0 {
			source := g.Sources[n.Origins[len(n.Origins)-1]]
			fmt.Fprintf(&out, "  # %s %q", source.OpType, source.Name)
		}
		out.WriteByte('\n')
	}
	for _, port := range g.Outputs {
		if len(g.Entries) > 0 {
			fmt.Fprintf(&out, "%s: ", g.EntryNames()[min(port.Entry, len(g.Entries)-1)])
		}
		kind := map[bool]string{false: "output", true: "state"}[port.State]
		fmt.Fprintf(&out, "%s %q = %%%d\n", kind, port.Name, ids[port.Node])
	}
	return out.String()
}

func describe(op Op) string {
	switch op := op.(type) {
	case Constant:
		return fmt.Sprintf("constant %q", op.Name)
	case Attention:
		return "attention"
	case Map:
		return string(op.Fn)
	case View:
		if op.Mask != nil {
			return fmt.Sprintf("view%v where %v >= 0 else %v", op.Index, op.Mask, op.Fill)
		}
		return fmt.Sprintf("view%v", op.Index)
	}
	name := strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", op), "graph."))
	return name + strings.TrimSuffix(fmt.Sprint(op), "{}")
}
