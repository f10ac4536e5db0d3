package lower

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/template/attention"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A surveyed is a mask in a region. All layers that have it share one survey.
type surveyed struct {
	penalty, clear *loop.Value
	region         *graph.Region
}

// survey returns loads of the fields of attention.cuh's MaskSurvey, for the nest of the attention node.
// It adds the nests that find them, or returns nil if they would not pay.
func (b *body) survey(node *graph.Node, n *loop.Nest) []*loop.Value {
	const fewKeys, manyKeys, manyScores = 64, 256, 1 << 22
	batch, head, query, key := n.Axes[0], n.Axes[1], n.Axes[2], n.Inner
	keys := key.Extent().Typical()
	isLarge := keys >= manyKeys || (keys >= fewKeys && loop.Size(n.Axes[:3]).Typical() >= manyScores/keys)
	if !b.policy.Enabled(policy.SurveyMasks) || !isLarge || query.IsZero() {
		return nil
	}
	mask, found := attention.UnprovedMask(b.Pool, n)
	if !found {
		return nil
	}
	// The survey has a row for each that the mask has.
	varies := func(axis sym.Expr) bool { return mask.Penalty.Uses(axis) || mask.Clear.Uses(axis) }
	sharers := head.Extent()
	if varies(head) {
		sharers = sym.Const(int64(attention.GroupOf(b.Pool, head, mask.Penalty, mask.Clear)))
	}
	if sharers == sym.One && varies(query) {
		return nil // It would read as much as the attention does.
	}
	var at, shape [3]sym.Expr
	for i, axis := range []sym.Expr{batch, head, query} {
		if shape[i] = sym.One; varies(axis) {
			at[i], shape[i] = axis, axis.Extent()
		}
	}
	if varies(head) {
		at[1], shape[1] = head.Div(sharers), shape[1].Div(sharers)
	}

	b.policy.Explainf(policy.SurveyMasks, "%s: skips the keys that a run's mask hides", loop.Describe(b.Sources, node.Origins))
	id := surveyed{mask.Penalty, mask.Clear, b.Of[node]}
	if b.surveys[id] == nil {
		row, col := sym.Index("row", sym.Product(shape[:]...)), sym.Index("col", key.Extent())
		index := sym.Unravel(row, shape[:])
		subst := sym.Substitution{batch: index[0], head: index[1].Mul(sharers), query: index[2], key: col}
		delete(subst, sym.Expr{})
		r := b.Pool.Rewriter(subst)
		rows := b.surveyRows(node, r.Value(mask.Penalty), r.Value(mask.Clear), row, col)
		fields := slices.Concat(rows, b.surveyGroups(node, rows, shape))
		b.surveys[id] = make([]*loop.Value, len(fields))
		for i, buffer := range fields {
			position := sym.Linear(at[:], shape[:])
			if i >= len(rows) {
				position = sym.Linear(graph.With(at[:], 2, at[2].Div(sym.Const(attention.SurveyedQueries))), inGroups(shape))
			}
			b.surveys[id][i] = b.Pool.Load(buffer, buffer.DType, position, loop.Mask{})
		}
	}
	return b.surveys[id]
}

// surveyRows finds each row's first key that is not hidden, the end of those, and whether all between are clear and have one penalty.
// Hiding is relative to the row's best penalty, so a finite one on every key hides none.
func (b *body) surveyRows(node *graph.Node, penalty, isClear *loop.Value, row, col sym.Expr) []*loop.Buffer {
	p := b.Pool
	number := func(x float64) *loop.Value { return p.Const(graph.Float(tensor.Float32, x)) }
	integer := func(x sym.Expr) *loop.Value { return p.Apply(graph.Cast, tensor.Int32, p.Index(x)) }
	behind := p.Apply(graph.Sub, tensor.Float32, penalty, p.Reduce(graph.Max, penalty, col))
	hidden := p.Apply(graph.Or, tensor.Bool,
		p.Apply(graph.Less, tensor.Bool, behind, number(attention.HidingPenalty)), p.Apply(graph.Equal, tensor.Bool, penalty, number(math.Inf(-1))))
	overSeen := func(fn graph.Fn, term *loop.Value, otherwise sym.Expr) *loop.Value {
		return p.Reduce(fn, p.Apply(graph.Select, tensor.Int32, hidden, integer(otherwise), term), col)
	}
	begin, end := overSeen(graph.Min, integer(col), col.Extent()), overSeen(graph.Max, integer(col.Offset(1)), sym.Expr{})
	isLevel := p.Apply(graph.And, tensor.Bool, isClear, p.Apply(graph.Equal, tensor.Bool, behind, number(0)))
	count := overSeen(graph.Add, p.Apply(graph.Cast, tensor.Int32, isLevel), sym.Expr{})
	return b.storeRows(node, row, col, begin, end, p.Apply(graph.Equal, tensor.Bool, p.Apply(graph.Add, tensor.Int32, begin, count), end))
}

// surveyGroups joins the ranges of each group of queries.
func (b *body) surveyGroups(node *graph.Node, rows []*loop.Buffer, shape [3]sym.Expr) []*loop.Buffer {
	if shape[2] == sym.One {
		return rows[:2]
	}
	group, col := sym.Index("row", sym.Product(inGroups(shape)...)), sym.Index("col", sym.Const(attention.SurveyedQueries))
	index := sym.Unravel(group, inGroups(shape))
	index[2] = sym.Min(index[2].Scale(attention.SurveyedQueries).Add(col), shape[2].Offset(-1))
	joined := func(fn graph.Fn, ends *loop.Buffer) *loop.Value {
		return b.Pool.Reduce(fn, b.Pool.Load(ends, ends.DType, sym.Linear(index, shape[:]), loop.Mask{}), col)
	}
	return b.storeRows(node, group, col, joined(graph.Min, rows[0]), joined(graph.Max, rows[1]))
}

func inGroups(shape [3]sym.Expr) []sym.Expr {
	return graph.With(shape[:], 2, shape[2].CeilDiv(attention.SurveyedQueries))
}

// storeRows adds a reduction that stores each of values in a buffer of its own.
func (b *body) storeRows(node *graph.Node, row, col sym.Expr, values ...*loop.Value) (buffers []*loop.Buffer) {
	nest := &loop.Nest{Kind: loop.Reduction{}, Axes: []sym.Expr{row}, Inner: col, Origins: node.Op.(graph.Attention).Scores.Origins}
	if len(nest.Origins) == 0 {
		nest.Origins = []int{b.originOf(node)}
	}
	for _, v := range values {
		buffer := b.newBuffer(node, v.DType, row.Extent())
		buffer.Name += " survey"
		buffers, nest.Stores = append(buffers, buffer), append(nest.Stores, loop.Store{Buffer: buffer, Index: row, Value: v})
	}
	b.Steps = append(b.Steps, loop.Kernel{nest})
	return buffers
}
