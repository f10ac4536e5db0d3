package eval

import (
	"context"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A walker computes nodes region by region, and keeps each value only as long as it is needed.
type walker struct {
	*evaluator
	*graph.Placement
	ctx     context.Context
	values  map[*graph.Node]*array
	results map[*graph.Node][]*array // of each Loop and If
	carried map[graph.Carried]*array
	trips   map[int]int64 // by the loop's ID
	// spent has, for a node, those that nothing needs once it is computed.
	spent map[*graph.Node][]*graph.Node
	// spares has, for a map, the operand that it may overwrite.
	spares map[*graph.Node]*graph.Node
	// operands are not computed: their products read what they are stored as.
	operands map[*graph.Node]graph.Blocks
}

func newWalker(ctx context.Context, e *evaluator, roots []*graph.Node) *walker {
	operands := blockOperands(roots, e.given)
	isLeaf := func(n *graph.Node) bool { return e.given.Has(n) || operands[n].Bytes != nil }
	w := &walker{
		evaluator: e, Placement: graph.Place(roots, isLeaf), ctx: ctx, operands: operands,
		values: map[*graph.Node]*array{}, results: map[*graph.Node][]*array{},
		carried: map[graph.Carried]*array{}, trips: map[int]int64{}, spent: map[*graph.Node][]*graph.Node{},
	}
	nodes := graph.Cone(roots, isLeaf)
	places, lastUser := graph.Places(nodes), map[*graph.Node]*graph.Node{}
	precedes := func(x, y *graph.Node) bool {
		if w.Of[x] == w.Top && w.Of[y] == w.Top && w.Stage[x] != w.Stage[y] {
			return w.Stage[x] < w.Stage[y]
		}
		return places[x] < places[y]
	}
	computed := slices.DeleteFunc(slices.Clone(nodes), isLeaf)
	w.spares = w.findSpares(computed, roots)
	for _, n := range computed {
		for _, arg := range n.Args {
			// What a region reads from outside is needed until its owner is done.
			user := n
			for w.Of[user] != w.Of[arg] && w.Of[user].Owner != nil && w.Of[arg].Owner != user {
				user = w.Of[user].Owner
			}
			if last := lastUser[arg]; last == nil || precedes(last, user) {
				lastUser[arg] = user
			}
		}
	}
	for _, root := range roots {
		delete(lastUser, root)
	}
	for n, user := range lastUser {
		w.spent[user] = append(w.spent[user], n)
	}
	return w
}

func (w *walker) region(r *graph.Region) error {
	for _, n := range r.Nodes {
		if err := w.ctx.Err(); err != nil {
			return err
		}
		if err := w.node(n); err != nil {
			return err
		}
		for _, arg := range w.spent[n] {
			delete(w.values, arg)
		}
	}
	return nil
}

func (w *walker) node(n *graph.Node) error {
	if w.operands[n].Bytes != nil {
		return nil
	}
	compute := func() { w.values[n] = w.compute(n, w.valuesOf(n.Args), w.values[w.spares[n]]) }
	if !w.given.Has(n) {
		switch op := n.Op.(type) {
		case graph.MatMul:
			if y, ok := w.operands[n.Args[1]]; ok {
				compute = func() { w.values[n] = blockMatMul(w.values[n.Args[0]], y, toInts(sym.EvalAll(n.Shape, w.dims))) }
			}
		case graph.Loop:
			return w.loop(n, op)
		case graph.If:
			return w.choose(n, op)
		case graph.Carried:
			if w.values[n] = w.carried[op]; w.values[n] != nil {
				return nil
			}
		case graph.Trip:
			if trip, ok := w.trips[op.Loop]; ok {
				w.values[n] = splat(graph.Int(tensor.Int64, trip), nil)
				return nil
			}
		case graph.Result:
			if n.Args[0].IsControl() {
				w.values[n] = w.results[n.Args[0]][op.Index]
				return nil
			}
		}
	}
	if err := graph.Catch(compute); err != nil {
		return w.blame(n, err)
	}
	return nil
}

func (w *walker) valuesOf(nodes []*graph.Node) []*array {
	values := make([]*array, len(nodes))
	for i, n := range nodes {
		values[i] = w.values[n]
	}
	return values
}

func (w *walker) choose(n *graph.Node, op graph.If) error {
	side := 0
	if hasZero(w.values[n.Args[0]]) {
		side = 1
	}
	if err := w.region(w.Inside[n][side]); err != nil {
		return err
	}
	w.finish(n, w.valuesOf(op.Values(n.Args)[side]))
	return nil
}

func (w *walker) loop(n *graph.Node, op graph.Loop) error {
	carried, next, rows := op.Parts(n.Args)
	count := max(op.Count.Eval(w.dims), 0)
	var current, stacks []*array
	for _, value := range carried {
		current = append(current, w.values[value.Args[0]])
	}
	if err := graph.Catch(func() {
		for _, row := range rows {
			stacks = append(stacks, newArray(graph.Arithmetic(row.DType), append([]int{int(count)}, toInts(sym.EvalAll(row.Shape, w.dims))...)))
		}
	}); err != nil {
		return w.blame(n, err)
	}
	for trip := int64(0); trip < count && (!op.Tested || !hasZero(current[0])); trip++ {
		w.trips[op.ID] = trip
		for i, value := range current {
			w.carried[graph.Carried{Loop: op.ID, Index: i}] = value
		}
		if err := w.region(w.Inside[n][0]); err != nil {
			return err
		}
		current = w.valuesOf(next)
		for i, stack := range stacks {
			assign(stack.window(int(trip)*stack.strides[0], stack.shape[1:], stack.strides[1:]), w.values[rows[i]])
		}
	}
	w.finish(n, append(current, stacks...))
	return nil
}

func (w *walker) finish(control *graph.Node, results []*array) {
	w.values[control], w.results[control] = splat(graph.Int(tensor.Bool, 1), nil), results
}
