package generate

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// The inputs that exporters name, beside those with a role.
const (
	idsName    = "input_ids"
	sourceName = "encoder_input_ids"
	hiddenName = "encoder_hidden_states"
	branchName = "use_cache_branch"
)

// A role says what the loop supplies for an input, for one sequence.
type role struct {
	shape func(f *function, rank int, keys sym.Expr) graph.Shape
	value func(f *function, b *graph.Builder, n *graph.Node) *graph.Node
}

// roles are by the names that exporters give.
var roles = map[string]role{
	"attention_mask": {maskShape, mask},
	"position_ids":   {perToken, positions},
	"cache_position": {perToken, positions},
	"encoder_attention_mask": {func(f *function, _ int, _ sym.Expr) graph.Shape { return graph.Shape{sym.One, f.source} },
		formula(func(*function) sym.Expr { return sym.One })},
	"token_type_ids": {perToken, formula(func(*function) sym.Expr { return sym.Expr{} })},
	"write_indices":  {perSequence, formula(func(f *function) sym.Expr { return f.past })},
	"nonpad_kv_seqlen": {perSequence, formula(func(f *function) sym.Expr {
		return f.past.Add(f.tokens)
	})},
}

func perSequence(_ *function, rank int, _ sym.Expr) graph.Shape {
	return slices.Repeat(graph.Shape{sym.One}, rank)
}

func perToken(f *function, rank int, keys sym.Expr) graph.Shape {
	return append(perSequence(f, max(rank-1, 0), keys), f.tokens)
}

func maskShape(f *function, rank int, keys sym.Expr) graph.Shape {
	if rank > 2 {
		return append(perToken(f, rank-1, keys), keys)
	}
	return graph.Shape{sym.One, keys}
}

func formula(of func(*function) sym.Expr) func(*function, *graph.Builder, *graph.Node) *graph.Node {
	return func(f *function, b *graph.Builder, n *graph.Node) *graph.Node {
		return b.Cast(b.Iota(n.Shape, of(f)), n.DType)
	}
}

func positions(f *function, b *graph.Builder, n *graph.Node) *graph.Node {
	return b.Cast(b.Iota(n.Shape, f.past.Add(graph.Coords(n.Shape)[n.Rank()-1])), n.DType)
}

// mask shows the keys that there are. One with an axis for the queries is causal, and additive if it is of floats.
func mask(f *function, b *graph.Builder, n *graph.Node) *graph.Node {
	i, last := graph.Coords(n.Shape), f.past.Add(f.tokens).Offset(-1)
	if n.Rank() > 2 {
		last = f.past.Add(i[n.Rank()-2])
	} else if n.Shape[1] == last.Offset(1) {
		return b.Splat(graph.Int(n.DType, 1), n.Shape)
	}
	seen := b.Map(graph.LessEqual, b.Iota(n.Shape, i[n.Rank()-1]), b.Iota(n.Shape, last))
	if n.Rank() > 2 && n.DType.IsFloat() {
		return b.Map(graph.Select, seen, b.Number(n.DType, 0), b.Splat(graph.Max.Identity(n.DType), nil))
	}
	return b.Cast(seen, n.DType)
}
