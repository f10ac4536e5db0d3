package eval_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// onVector evaluates a function of an int64 vector of any length, and returns all its results in a row.
func onVector(t *testing.T, values []int64, f func(b *graph.Builder, x *graph.Node) []*graph.Node) (flat []int64, err error) {
	n := sym.Dim("n", sym.Range{Min: 0, Typical: 4, Max: 9})
	g := &graph.Graph{Dims: []graph.Dim{{Var: n, Scale: 1}}}
	b := graph.NewBuilder(g)
	g.Inputs = []graph.Port{{Name: "x", Node: b.Node(graph.Input{}, tensor.Int64, graph.Shape{n})}}
	for i, result := range f(b, g.Inputs[0].Node) {
		g.Outputs = append(g.Outputs, graph.Port{Name: string(rune('a' + i)), Node: result})
	}
	x := tensor.New(tensor.Int64, int64(len(values)))
	for i, v := range values {
		x.SetInt(i, v)
	}
	outputs, err := eval.Run(t.Context(), g.Clone(), sym.Env{n: int64(len(values))}, map[string]*tensor.Tensor{"x": x})
	if err != nil {
		return nil, err
	}
	for _, port := range g.Outputs {
		for i := range outputs[port.Name].Len() {
			flat = append(flat, outputs[port.Name].Int(i))
		}
	}
	return flat, nil
}

func TestControlFlow(t *testing.T) {
	type nodes = []*graph.Node
	number := func(b *graph.Builder, v float64) *graph.Node { return b.Number(tensor.Int64, v) }
	sums := func(b *graph.Builder, x *graph.Node) nodes {
		final, stacks := b.Loop(x.Shape[0], nodes{number(b, 10)}, func(trip *graph.Node, carried nodes) (next, rows nodes) {
			first := b.Row(x, 0, number(b, 0)) // the same in every trip, but a fault if there is none
			return nodes{b.Map(graph.Add, carried[0], b.Row(x, 0, trip))}, nodes{b.Map(graph.Mul, carried[0], first)}
		})
		return append(final, stacks...)
	}
	addsTheSame := func(b *graph.Builder, x *graph.Node) nodes {
		final, _ := b.Loop(x.Shape[0], nodes{x}, func(_ *graph.Node, carried nodes) (next, rows nodes) {
			return nodes{b.Map(graph.Add, b.Map(graph.Neg, x), carried[0])}, nil
		})
		return final
	}
	untilLarge := func(b *graph.Builder, x *graph.Node) nodes {
		trips, _, stacks := b.While(x.Shape[0], nodes{b.Number(tensor.Bool, 1)}, func(trip *graph.Node, _ nodes) (next, rows nodes) {
			v := b.Row(x, 0, trip)
			return nodes{b.Map(graph.Less, v, number(b, 5))}, nodes{v}
		})
		return append(stacks, trips)
	}
	twoLookups := func(b *graph.Builder, x *graph.Node) nodes {
		i := b.Row(x, 0, number(b, 0))
		lookUp := func(limit float64) nodes {
			return b.If(b.Map(graph.Less, i, number(b, limit)), b.Side(func() nodes { return nodes{b.Row(x, 0, i)} }), b.Side(func() nodes {
				b.Require(x.Shape[0].Offset(-2), "too short")
				return nodes{number(b, -1)}
			}))
		}
		return append(lookUp(1), lookUp(2)...)
	}
	for _, c := range []struct {
		f       func(*graph.Builder, *graph.Node) nodes
		x, want []int64
		fault   string
	}{
		{sums, []int64{2, 3, 4}, []int64{19, 20, 24, 30}, ""},
		{sums, nil, []int64{10}, ""},
		{addsTheSame, []int64{1, 2, 3}, []int64{-2, -4, -6}, ""},
		{untilLarge, []int64{1, 7, 2}, []int64{1, 7, 0, 2}, ""},
		{twoLookups, []int64{0}, []int64{0, 0}, ""},
		{twoLookups, []int64{1, 8}, []int64{-1, 8}, ""},
		{twoLookups, []int64{7, 8}, []int64{-1, -1}, ""},
		{twoLookups, []int64{7}, nil, "too short"},
	} {
		got, err := onVector(t, c.x, c.f)
		if !slices.Equal(got, c.want) || (err != nil && (c.fault == "" || !strings.Contains(err.Error(), c.fault))) {
			t.Errorf("%v gives %v and the error %v, not %v and %q", c.x, got, err, c.want, c.fault)
		}
	}
}
