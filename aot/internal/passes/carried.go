package passes

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
)

// storeControlFlow follows choosePrecision, which has left each result in its own type. A carried value
// is narrow only if products alone read it, since its rounding would otherwise build up from trip to
// trip. Any other result is narrow if all that it may be is.
func storeControlFlow(nodes []*graph.Node, needs map[*graph.Node]need) {
	users, loops := graph.Users(nodes), map[int]*graph.Node{}
	var isOnlyMultiplied func(*graph.Node) bool
	isOnlyMultiplied = func(n *graph.Node) bool {
		return all(users[n], func(user *graph.Node) bool {
			return user.IsContraction() || graph.Is[graph.Loop](user) || (graph.Is[graph.View](user) && isOnlyMultiplied(user))
		})
	}
	isNarrow := func(n *graph.Node) bool { return n.Base().Storage.Size() < n.DType.Size() }
	for _, n := range nodes {
		if op, ok := n.Op.(graph.Loop); ok {
			loops[op.ID] = n
			carried, next, _ := op.Parts(n.Args)
			for i, value := range carried {
				isNeededWide := slices.ContainsFunc(users[n], func(r *graph.Node) bool { return r.Op == graph.Result{Index: i} && needs[r] == mustBeWide })
				isPassedOn := len(slices.DeleteFunc(slices.Clone(n.Args), func(arg *graph.Node) bool { return arg.Base() != value })) > 1
				if isNarrow(value) && needs[next[i]] != mustBeWide && !isNeededWide && !isPassedOn && isOnlyMultiplied(value) {
					continue
				}
				value.Storage = value.DType
				if made := next[i].Base(); isNarrow(made) && !graph.Is[graph.Weight](made) && !graph.Is[graph.Result](made) && !graph.Is[graph.Carried](made) {
					made.Storage, next[i].Storage = made.DType, made.DType
				}
			}
		}
	}
	for _, n := range nodes {
		if sources := n.Flow(loops); graph.Is[graph.Result](n) && sources != nil {
			loop, inLoop := n.Args[0].Op.(graph.Loop)
			if isFinal := inLoop && n.Op.(graph.Result).Index < loop.Carried; isFinal || (needs[n] == 0 && all(sources, isNarrow)) {
				n.Storage = sources[0].Base().Storage
			}
		}
	}
}
