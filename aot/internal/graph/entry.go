package graph

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
)

// MainEntry names the entry of a graph that has only one.
const MainEntry = "main"

// EntryNames returns the names of g's entries.
func (g *Graph) EntryNames() []string {
	if len(g.Entries) == 0 {
		return []string{MainEntry}
	}
	return g.Entries
}

// Entry returns the function that one entry computes. It shares g's nodes, sources and slots, so an
// Input's Index still counts g's inputs.
func (g *Graph) Entry(index int) *Graph {
	if len(g.Entries) <= 1 {
		return g
	}
	e := &Graph{Entries: g.Entries[index : index+1], Sources: g.Sources, Slots: g.Slots}
	isOther := func(p Port) bool { return p.Entry != index }
	e.Inputs, e.Outputs = slices.DeleteFunc(slices.Clone(g.Inputs), isOther), slices.DeleteFunc(slices.Clone(g.Outputs), isOther)
	var dims []sym.Expr
	for _, d := range g.Dims {
		if d.Input = slices.Index(e.Inputs, g.Inputs[d.Input]); d.Input >= 0 {
			e.Dims, dims = append(e.Dims, d), append(dims, d.Var)
		}
	}
	e.Guards = slices.DeleteFunc(slices.Clone(g.Guards), func(guard Guard) bool {
		return slices.ContainsFunc(guard.Slack.Vars(), func(v sym.Expr) bool { return !slices.Contains(dims, v) })
	})
	e.Effects = slices.DeleteFunc(slices.Clone(g.Effects), func(effect *Node) bool {
		return slices.ContainsFunc(Reachable(effect), func(n *Node) bool {
			input, ok := n.Op.(Input)
			return ok && isOther(g.Inputs[input.Index])
		})
	})
	return e
}

// SplitState separates ports into those that a caller passes and those that are state, which come last.
func SplitState(ports []Port) (passed, states []Port) {
	first := slices.IndexFunc(ports, func(p Port) bool { return p.State })
	if first < 0 {
		return ports, nil
	}
	return ports[:first], ports[first:]
}
