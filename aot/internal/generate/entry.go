package generate

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/state"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// The settings of a sequence's sampling, in the order of prefill's inputs.
var sampling = []struct {
	name  string
	dtype tensor.DType
}{
	{"temperature", tensor.Float32}, {"top_k", tensor.Int64}, {"top_p", tensor.Float32}, {"repetition_penalty", tensor.Float32}, {"seed", tensor.Int64},
}

// An entry is one in the making. Each of its tensors has a row for each sequence.
type entry struct {
	*graph.Builder
	index  int
	rows   sym.Expr
	states []graph.Port // as they come out
}

func (m *Module) addEntry(d *decoder, index int, rows, tokens sym.Expr) {
	e := &entry{Builder: graph.NewBuilder(m.Graph), index: index, rows: rows}
	ids := e.input("ids", tensor.Int64, graph.Shape{rows, tokens}, false)
	for axis, size := range ids.Shape {
		if size != sym.One {
			m.Dims = append(m.Dims, graph.Dim{Var: size, Input: len(m.Inputs) - 1, Axis: axis, Scale: 1})
		}
	}
	given := make([]*graph.Node, len(sampling))
	for i, setting := range sampling {
		if index == Prefill {
			given[i] = e.input(setting.name, setting.dtype, graph.Shape{rows}, false)
		}
	}
	e.Origins = m.Origin("generation", "Generate")
	kept := map[string]*graph.Node{}
	for i, setting := range sampling {
		kept[setting.name] = e.number("sampling "+setting.name, setting.dtype, func(old *graph.Node) *graph.Node {
			if given[i] == nil {
				return old
			}
			return e.Reshape(given[i], old.Shape)
		})
	}
	// A free row has no length, and decode leaves it so.
	var past, isLive *graph.Node
	length := e.number("length", tensor.Int64, func(old *graph.Node) *graph.Node {
		if past, isLive = old, e.Splat(graph.Int(tensor.Bool, 1), old.Shape); index == Prefill {
			return e.Map(graph.Add, old, e.Iota(nil, tokens))
		}
		isLive = e.Map(graph.Less, e.Number(tensor.Int64, 0), old)
		return e.Map(graph.Add, old, e.Cast(isLive, tensor.Int64))
	})
	logits := e.run(d, ids, past)

	e.Origins = m.Origin("sampling", "Sample")
	const odd = 0x2545f4914f6cdd1d
	position := e.Map(graph.Mul, e.Cast(length, tensor.Uint64), e.Splat(graph.Int(tensor.Uint64, odd), nil))
	key := e.Map(graph.Xor, kept["seed"], e.Cast(position, tensor.Int64))
	scores := e.penalized(logits, e.seen(ids, isLive, m.Vocabulary), kept["repetition_penalty"])
	next := e.Node(graph.Sample{}, tensor.Int64, graph.Shape{rows, sym.One}, scores, kept["temperature"], kept["top_k"], kept["top_p"], key)
	m.Outputs = slices.Concat(m.Outputs, []graph.Port{{Name: "logits", Node: logits, Entry: index}, {Name: "next", Position: 1, Node: next, Entry: index}}, e.states)
}

func (e *entry) input(name string, dtype tensor.DType, shape graph.Shape, isState bool) *graph.Node {
	g, origins := e.Graph, e.Origins
	e.Origins = nil
	port := graph.Port{Name: name, Node: e.Node(graph.Input{Index: len(g.Inputs)}, dtype, shape), Entry: e.index, State: isState}
	for _, earlier := range g.Inputs {
		if earlier.Entry == e.index {
			port.Position++
		}
	}
	g.Inputs, e.Origins = append(g.Inputs, port), origins
	return port.Node
}

func (e *entry) keep(name string, n *graph.Node) {
	e.states = append(e.states, graph.Port{Name: name, Node: n, Entry: e.index, State: true})
}

// number adds a state with one number for each row, and returns what update makes of it, as [rows, 1].
// It is stored several times over, since a row must start at an aligned address.
func (e *entry) number(name string, dtype tensor.DType, update func(old *graph.Node) *graph.Node) *graph.Node {
	stored := e.input(name, dtype, graph.Shape{e.rows, sym.Const(plan.Alignment / int64(dtype.Size()))}, true)
	old := e.Slice(stored, 1, sym.Expr{}, sym.One, 1)
	n := update(old)
	if n != old {
		stored = e.Expand(n, stored.Shape)
	}
	e.keep(name, stored)
	return n
}

// run adds the decoder, with its caches, and returns its logits.
func (e *entry) run(d *decoder, ids, past *graph.Node) *graph.Node {
	if d.tokens == sym.One {
		ids = e.Slice(ids, 1, sym.Expr{}, sym.One, 1)
	}
	f := d.forSequence(ids.Shape[1])
	inRow := func(n *graph.Node) graph.Shape { return slices.Insert(slices.Clone(n.Shape), 0, e.rows) }
	given := map[*graph.Node]*graph.Node{
		f.Inputs[0].Node: e.Cast(e.Reshape(ids, inRow(f.Inputs[0].Node)), f.Inputs[0].Node.DType),
		f.Inputs[1].Node: e.Reshape(past, graph.Shape{e.rows}),
	}
	for i, c := range d.caches {
		in, out := f.Inputs[2+i].Node, &f.Outputs[1+i]
		if !in.Size().MultipleOf(plan.Alignment / 2) {
			graph.Failf("the cache %q has shape %v; choose a --context that makes its size a multiple of %d", c.in.Name, in.Shape, plan.Alignment/2)
		}
		given[in], out.Node = e.input(c.in.Name, in.DType, inRow(in), true), state.Filling(graph.NewBuilder(f), out.Node, in.Shape)
	}
	inRows(f, e.rows, given)
	for i, c := range d.caches {
		e.keep(c.in.Name, e.Expand(f.Outputs[1+i].Node, f.Inputs[2+i].Node.Shape))
	}
	e.Graph.Effects, e.Graph.Guards = append(e.Graph.Effects, f.Effects...), append(e.Graph.Guards, f.Guards...)
	return e.Expand(f.Outputs[0].Node, graph.Shape{e.rows, d.logits.Shape[d.logits.Rank()-1]})
}

// seen adds the state that says which tokens a sequence has, and returns that with ids among them.
func (e *entry) seen(ids, isLive *graph.Node, vocabulary int64) *graph.Node {
	const name = "tokens seen"
	stored := e.input(name, tensor.Bool, graph.Shape{e.rows, sym.Const(vocabulary).RoundUp(plan.Alignment)}, true)
	// A token that repeats writes the same value again.
	stored = e.Node(graph.Scatter{Fn: graph.Replace, Distinct: true}, tensor.Bool, stored.Shape,
		stored, e.Expand(isLive, ids.Shape), e.Iota(ids.Shape, graph.Coords(ids.Shape)[0]), ids)
	e.keep(name, stored)
	return e.Slice(stored, 1, sym.Expr{}, sym.Const(vocabulary), 1)
}

// penalized moves the logits of tokens that were seen down by a factor, as transformers does.
func (e *entry) penalized(logits, seen, penalty *graph.Node) *graph.Node {
	zero := e.Number(tensor.Float32, 0)
	lowered := e.Map(graph.Add, e.Map(graph.Mul, e.Map(graph.Min, logits, zero), penalty), e.Map(graph.Div, e.Map(graph.Max, logits, zero), penalty))
	return e.Map(graph.Select, seen, lowered, logits)
}
