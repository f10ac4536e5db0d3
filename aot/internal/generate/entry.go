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
	// isLive says which rows have a sequence.
	isLive *graph.Node
}

func (m *Module) addEntry(d *decoder, index int, rows sym.Expr) {
	e := &entry{Builder: graph.NewBuilder(m.Graph), index: index, rows: rows}
	prompt := e.prompt(d)
	ids := prompt
	if index == Prefill && d.Model.Encodes {
		ids = e.Splat(graph.Int(tensor.Int64, d.Model.Rules.Start), graph.Shape{rows, sym.One})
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
	var past *graph.Node
	length := e.number("length", tensor.Int64, func(old *graph.Node) *graph.Node {
		if past, e.isLive = old, e.Splat(graph.Int(tensor.Bool, 1), old.Shape); index == Prefill {
			return e.Map(graph.Add, old, e.Iota(nil, ids.Shape[1]))
		}
		e.isLive = e.Map(graph.Less, e.Number(tensor.Int64, 0), old)
		return e.Map(graph.Add, old, e.Cast(e.isLive, tensor.Int64))
	})
	if index == Decode {
		ids = e.setAside(ids)
		prompt = ids
	} else {
		e.number(tokenState, tensor.Int64, func(old *graph.Node) *graph.Node { return old })
	}
	logits := e.run(d, prompt, past)

	e.Origins = m.Origin("sampling", "Sample")
	const odd = 0x2545f4914f6cdd1d
	position := e.Map(graph.Mul, e.Cast(length, tensor.Uint64), e.Splat(graph.Int(tensor.Uint64, odd), nil))
	key := e.Map(graph.Xor, kept["seed"], e.Cast(position, tensor.Int64))
	scores := e.penalized(logits, e.seen(ids, m.Vocabulary), kept["repetition_penalty"])
	scores = e.ruled(d.Model.Rules, scores, length)
	next := e.Node(graph.Sample{}, tensor.Int64, graph.Shape{rows, sym.One}, scores, kept["temperature"], kept["top_k"], kept["top_p"], key)
	m.Outputs = slices.Concat(m.Outputs, []graph.Port{{Name: "logits", Node: logits, Entry: index}, {Name: "next", Position: 1, Node: next, Entry: index}}, e.states)
}

// prompt adds the entry's first input, and its dimension.
func (e *entry) prompt(d *decoder) *graph.Node {
	shape, axis := graph.Shape{e.rows, sym.One}, 0
	if e.index == Prefill && d.prompt != idsName && d.prompt != sourceName {
		return e.input("features", tensor.Float32, d.start.input(d.prompt).Shape, false)
	} else if e.index == Prefill {
		shape[1], axis = d.chunk, 1
	}
	e.Graph.Dims = append(e.Graph.Dims, graph.Dim{Var: shape[axis], Input: len(e.Graph.Inputs), Axis: axis, Scale: 1})
	return e.input("ids", tensor.Int64, shape, false)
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

const tokenState = "token"

// setAside returns a copy of decode's ids, which a scatter always is. Nothing else then reads the
// input, and the draw depends on the copy, so the next token may take the input's place.
func (e *entry) setAside(ids *graph.Node) *graph.Node {
	stored := e.input(tokenState, tensor.Int64, graph.Shape{e.rows, sym.Const(plan.Alignment / 8)}, true)
	stored = state.Appended(e.Builder, stored, ids, 0, e.Number(tensor.Int64, 0))
	e.keep(tokenState, stored)
	return e.Slice(stored, 1, sym.Expr{}, sym.One, 1)
}

// seen adds the state that says which tokens a sequence has, and returns that with ids among them.
func (e *entry) seen(ids *graph.Node, vocabulary int64) *graph.Node {
	const name = "tokens seen"
	stored := e.input(name, tensor.Bool, graph.Shape{e.rows, sym.Const(vocabulary).RoundUp(plan.Alignment)}, true)
	// A token that repeats writes the same value again.
	stored = e.Node(graph.Scatter{Fn: graph.Replace, Distinct: true}, tensor.Bool, stored.Shape,
		stored, e.Expand(e.isLive, ids.Shape), e.Iota(ids.Shape, graph.Coords(ids.Shape)[0]), ids)
	e.keep(name, stored)
	return e.Slice(stored, 1, sym.Expr{}, sym.Const(vocabulary), 1)
}

// penalized moves the logits of tokens that were seen down by a factor, as transformers does.
func (e *entry) penalized(logits, seen, penalty *graph.Node) *graph.Node {
	zero := e.Number(tensor.Float32, 0)
	lowered := e.Map(graph.Add, e.Map(graph.Mul, e.Map(graph.Min, logits, zero), penalty), e.Map(graph.Div, e.Map(graph.Max, logits, zero), penalty))
	return e.Map(graph.Select, seen, lowered, logits)
}
