package passes

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// orderScatters makes the last of several updates of one element win, in whatever order threads run.
// The updates are numbered from 1, each place keeps the highest number that reaches it, and then it
// fetches that update.
func orderScatters(g *graph.Graph, p policy.Policy) {
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		if op, ok := old.Op.(graph.Scatter); !ok || op.Fn != graph.Replace || op.Distinct {
			return nil
		}
		p.Explainf(policy.OrderScatters, "%s may repeat an index, so it first finds the last update of each place", g.SourceOf(old))
		data, updates, coords := args[0], args[1], args[2:]

		// A slice is replaced as a whole, so one number serves all its elements.
		whole, places, numbered := sliceAxes(data.Shape, coords), data.Shape, updates.Shape
		for _, s := range whole {
			places, numbered = graph.With(places, s.ofData, sym.One), graph.With(numbered, s.ofUpdates, sym.One)
		}
		count, number := sym.Product(numbered...), sym.Linear(graph.Coords(numbered), numbered).Offset(1)
		dtype := tensor.Int32
		if _, most := count.Bounds(); most > math.MaxInt32 {
			dtype = tensor.Int64
		}
		at := make([]*graph.Node, len(coords))
		for axis, coord := range coords {
			at[axis] = b.Reindex(coord, numbered, func(i []sym.Expr) []sym.Expr { return i })
		}
		none := b.Splat(graph.Int(dtype, 0), places)
		last := b.Scatter(graph.Max, none, b.Cast(b.Iota(numbered, number), dtype), at...)

		shape, fetch := graph.Shape{count.Offset(1)}, []*graph.Node{b.Expand(last, data.Shape)}
		for _, s := range whole {
			shape, fetch = append(shape, data.Shape[s.ofData]), append(fetch, b.Iota(data.Shape, graph.Coords(data.Shape)[s.ofData]))
		}
		i := graph.Coords(shape)
		byNumber := graph.View{Index: sym.Unravel(i[0].Offset(-1), numbered), Mask: []sym.Expr{i[0].Offset(-1)}, Fill: graph.Int(data.DType, 0)}
		for k, s := range whole {
			byNumber.Index[s.ofUpdates] = i[1+k]
		}
		untouched := b.Map(graph.Equal, fetch[0], b.Number(dtype, 0))
		return b.Map(graph.Select, untouched, data, b.Gather(b.View(updates, shape, byNumber), fetch...))
	})
}

// A sliceAxis is an axis of a scatter's updates that runs along a whole axis of its data, and on
// which no other coordinate depends.
type sliceAxis struct{ ofData, ofUpdates int }

func sliceAxes(data graph.Shape, coords []*graph.Node) (found []sliceAxis) {
	for axis, coord := range coords {
		position := graph.Coords(coord.Shape)
		formula, ok := coord.Op.(graph.Iota)
		along := slices.Index(position, formula.Value)
		if !ok || along < 0 || coord.Shape[along] != data[axis] {
			continue
		}
		if all(slices.Delete(slices.Clone(coords), axis, axis+1), func(other *graph.Node) bool {
			if formula, ok := other.Op.(graph.Iota); ok {
				return !formula.Value.Uses(position[along])
			}
			return isUniform(other, []int{along})
		}) {
			found = append(found, sliceAxis{axis, along})
		}
	}
	return found
}
