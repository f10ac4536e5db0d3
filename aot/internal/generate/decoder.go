package generate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/state"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A decoder is an exporter's graph for one sequence, with the meaning of each of its ports.
type decoder struct {
	*graph.Graph
	// A run adds tokens to the past ones. Together they are at most context.
	tokens, past sym.Expr
	context      int64
	// chunk is prefill's dimension, which is tokens unless the model takes one token only.
	chunk       sym.Expr
	ids, logits *graph.Node
	caches      []cache
}

// A cache is an input, and the output that it is in the next run.
type cache struct{ in, out graph.Port }

const idsName = "input_ids"

// A role says what the loop supplies for an input, for one sequence.
type role struct {
	shape func(d *decoder, rank int, keys sym.Expr) graph.Shape
	value func(d *decoder, b *graph.Builder, n *graph.Node) *graph.Node
}

// roles are by the names that exporters give.
var roles = map[string]role{
	"attention_mask": {maskShape, mask},
	"position_ids":   {perToken, positions},
	"cache_position": {perToken, positions},
	"token_type_ids": {perToken, formula(func(*decoder) sym.Expr { return sym.Expr{} })},
	"write_indices":  {perSequence, formula(func(d *decoder) sym.Expr { return d.past })},
	"nonpad_kv_seqlen": {perSequence, formula(func(d *decoder) sym.Expr {
		return d.past.Add(d.tokens)
	})},
}

func perSequence(_ *decoder, rank int, _ sym.Expr) graph.Shape {
	return slices.Repeat(graph.Shape{sym.One}, rank)
}

func perToken(d *decoder, rank int, keys sym.Expr) graph.Shape {
	return append(perSequence(d, max(rank-1, 0), keys), d.tokens)
}

func maskShape(d *decoder, rank int, keys sym.Expr) graph.Shape {
	if rank > 2 {
		return append(perToken(d, rank-1, keys), keys)
	}
	return graph.Shape{sym.One, keys}
}

func formula(of func(*decoder) sym.Expr) func(*decoder, *graph.Builder, *graph.Node) *graph.Node {
	return func(d *decoder, b *graph.Builder, n *graph.Node) *graph.Node {
		return b.Cast(b.Iota(n.Shape, of(d)), n.DType)
	}
}

func positions(d *decoder, b *graph.Builder, n *graph.Node) *graph.Node {
	return b.Cast(b.Iota(n.Shape, d.past.Add(graph.Coords(n.Shape)[n.Rank()-1])), n.DType)
}

// mask shows the keys that there are. One with an axis for the queries is causal, and additive if it is of floats.
func mask(d *decoder, b *graph.Builder, n *graph.Node) *graph.Node {
	i, last := graph.Coords(n.Shape), d.past.Add(d.tokens).Offset(-1)
	if n.Rank() > 2 {
		last = d.past.Add(i[n.Rank()-2])
	} else if n.Shape[1] == last.Offset(1) {
		return b.Splat(graph.Int(n.DType, 1), n.Shape)
	}
	seen := b.Map(graph.LessEqual, b.Iota(n.Shape, i[n.Rank()-1]), b.Iota(n.Shape, last))
	if n.Rank() > 2 && n.DType.IsFloat() {
		return b.Map(graph.Select, seen, b.Number(n.DType, 0), b.Splat(graph.Max.Identity(n.DType), nil))
	}
	return b.Cast(seen, n.DType)
}

// importDecoder gives every input its shape, since exporters' labels are only hints. A cache with
// an open axis is first taken to grow along it, and then to be as long as the context.
func importDecoder(o Options) (*decoder, error) {
	d := &decoder{context: o.Context}
	ids, caches, err := d.survey(o)
	if err != nil {
		return nil, err
	}
	d.past = sym.Dim("past", sym.Range{Typical: d.context / 2, Max: max(d.context-1, 1)})
	d.chunk = o.Tokens.within(d.context).dim(tokensDim)
	d.tokens = d.chunk
	if size := ids.Axes[1].Size; size == 1 {
		d.tokens, d.chunk = sym.One, Range{1, 1}.dim(tokensDim)
	} else if size >= 0 || ids.Axes[0].Size > 1 {
		return nil, fmt.Errorf("%s has a fixed size above 1; export the model with dynamic axes", idsName)
	}
	var first error
	for _, length := range []sym.Expr{d.past, sym.Const(d.context)} {
		shapes, keys := map[string]graph.Shape{ids.Name: {sym.One, d.tokens}}, sym.Const(d.context)
		for _, port := range caches {
			if shapes[port.Name] = cacheShape(port, ids, length); slices.Contains(shapes[port.Name], d.past) {
				keys = d.past.Add(d.tokens)
			}
		}
		for _, port := range o.Inputs {
			if r, ok := roles[port.Name]; ok {
				shapes[port.Name] = r.shape(d, len(port.Axes), keys)
			}
		}
		if d.Graph, err = o.Import(shapes); err == nil {
			if err = graph.Catch(d.findPorts); err == nil {
				return d, nil
			}
			d.Release()
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// survey finds the ids and the caches among the inputs, and holds the context to a cache of fixed length.
func (d *decoder) survey(o Options) (ids onnx.Port, caches []onnx.Port, err error) {
	for _, port := range o.Inputs {
		_, hasRole := roles[port.Name]
		switch {
		case port.Name == idsName:
			ids = port
		case port.Name == "attention_mask" && len(port.Axes) > 0 && port.Axes[len(port.Axes)-1].Size > 0:
			d.context = port.Axes[len(port.Axes)-1].Size
		case hasRole:
		case port.DType.IsFloat() && len(port.Axes) >= 2:
			caches = append(caches, port)
		default:
			return ids, nil, fmt.Errorf("the input %q is neither a cache nor one that generation supplies; fix it with --const", port.Name)
		}
	}
	if len(ids.Axes) != 2 {
		return ids, nil, fmt.Errorf("the model has no input %s of shape [batch, tokens]", idsName)
	} else if caches == nil {
		return ids, nil, fmt.Errorf("the model has no cache among its inputs, such as past_key_values.0.key; " +
			"export it with one, as Optimum does for the task text-generation-with-past")
	}
	return ids, caches, nil
}

// cacheShape gives a cache's batch axis the size 1, and its other open axis length.
func cacheShape(port, ids onnx.Port, length sym.Expr) graph.Shape {
	shape, open := make(graph.Shape, len(port.Axes)), 0
	for _, axis := range port.Axes {
		if axis.Size < 0 {
			open++
		}
	}
	for i, axis := range port.Axes {
		isFirstOpen := !slices.ContainsFunc(port.Axes[:i], func(a onnx.Axis) bool { return a.Size < 0 })
		switch {
		case axis.Size >= 0:
			shape[i] = sym.Const(axis.Size)
		case (axis.Label != "" && axis.Label == ids.Axes[0].Label) || (isFirstOpen && (open > 1 || i == 0) && !hasLabel(port, ids.Axes[0].Label)):
			shape[i] = sym.One
		default:
			shape[i] = length
		}
	}
	return shape
}

func hasLabel(port onnx.Port, label string) bool {
	return label != "" && slices.ContainsFunc(port.Axes, func(a onnx.Axis) bool { return a.Label == label })
}

func (d *decoder) findPorts() {
	d.caches = nil
	outputs := slices.Clone(d.Outputs)
	for _, in := range d.Inputs {
		if _, hasRole := roles[in.Name]; in.Name == idsName {
			d.ids = in.Node
		} else if !hasRole {
			i := successor(in, outputs)
			d.checkCache(cache{in, outputs[i]})
			d.caches, outputs = append(d.caches, cache{in, outputs[i]}), slices.Delete(outputs, i, i+1)
		}
	}
	if len(outputs) > 1 {
		outputs = slices.DeleteFunc(outputs, func(p graph.Port) bool { return p.Name != "logits" })
	}
	if len(outputs) != 1 || outputs[0].Node.Rank() < 2 || !outputs[0].Node.DType.IsFloat() {
		graph.Failf("the model has no output logits of shape [batch, tokens, vocabulary]")
	}
	d.logits = outputs[0].Node
}

// successor returns the output that adds to a cache, or else the one that is named for it.
func successor(in graph.Port, outputs []graph.Port) int {
	i := slices.IndexFunc(outputs, func(out graph.Port) bool {
		return (graph.Is[graph.Concat](out.Node) || graph.Is[graph.Scatter](out.Node)) && out.Node.Args[0] == in.Node
	})
	stem := strings.NewReplacer("past_key_values", "", "past", "", "present_key_values", "", "present", "")
	if i < 0 {
		i = slices.IndexFunc(outputs, func(out graph.Port) bool { return stem.Replace(out.Name) == stem.Replace(in.Name) })
	}
	if i < 0 {
		graph.Failf("the input %q looks like a cache, but no output continues it", in.Name)
	}
	return i
}

// checkCache accepts a cache that grows by the new tokens, or keeps a fixed shape. The shortest axis
// that new tokens are scattered along bounds the context.
func (d *decoder) checkCache(c cache) {
	in, out := c.in.Node, c.out.Node
	grown := sym.SubstAll(in.Shape, sym.Substitution{d.past: d.past.Add(d.tokens)})
	if in.DType != out.DType || !slices.Equal(out.Shape, grown) {
		graph.Failf("the cache %q is %v%v and becomes %v%v; it must keep its shape, or grow by the new tokens",
			c.in.Name, in.DType, in.Shape, out.DType, out.Shape)
	}
	if !graph.Is[graph.Scatter](out) || out.Args[0] != in {
		return
	}
	for axis, coord := range out.Args[2:] {
		if size, fixed := in.Shape[axis].Const(); fixed && size > 1 && !coord.Base().IsConstant() && !graph.Is[graph.Iota](coord) {
			d.context = min(d.context, size)
		}
	}
}

func (d *decoder) vocabulary() int64 {
	size, fixed := d.logits.Shape[d.logits.Rank()-1].Const()
	if !fixed || size < 1 {
		graph.Failf("the logits have shape %v, whose last axis is no vocabulary", d.logits.Shape)
	}
	return size
}

// forSequence returns the function of one sequence that adds so many tokens, and its inputs: the ids,
// the length and the caches. Its outputs are the last logits, as float32 [vocabulary], and the caches.
func (d *decoder) forSequence(tokens sym.Expr) *graph.Graph {
	g, dims := d.Clone(), sym.Substitution{d.tokens: tokens}
	isRole := map[*graph.Node]role{}
	for _, port := range g.Inputs {
		isRole[port.Node] = roles[port.Name]
	}
	find := func(ports []graph.Port, name string) graph.Port {
		return ports[slices.IndexFunc(ports, func(p graph.Port) bool { return p.Name == name })]
	}
	outputs := []graph.Port{g.Outputs[slices.IndexFunc(d.Outputs, func(p graph.Port) bool { return p.Node == d.logits })]}
	for _, c := range d.caches {
		outputs = append(outputs, find(g.Outputs, c.out.Name))
	}
	g.Outputs = outputs
	g.Rewrite(func(b *graph.Builder, old *graph.Node, _ []*graph.Node) *graph.Node {
		if r := isRole[old]; r.value != nil {
			return r.value(d, b, old)
		}
		return nil
	})
	g.Rewrite(func(b *graph.Builder, old *graph.Node, args []*graph.Node) *graph.Node {
		return b.Instantiate(old, args, dims)
	})
	g.InstantiateGuards(dims)

	b, logits := graph.NewBuilder(g), g.Outputs[0].Node
	logits = lastPosition(g, logits, logits.Rank()-2)
	b.Origins = logits.Origins
	g.Outputs[0].Node = b.Cast(b.Reshape(logits, logits.Shape[logits.Rank()-1:]), tensor.Float32)

	leaves := []*graph.Node{find(g.Inputs, idsName).Node, b.Node(graph.Input{Index: len(g.Inputs)}, tensor.Int64, nil)}
	length := state.Length{Dim: d.past, Most: sym.Const(d.context).Sub(tokens), Value: leaves[1], Buffers: map[*graph.Node]*graph.Node{}}
	for _, c := range d.caches {
		in := find(g.Inputs, c.in.Name).Node
		leaves = append(leaves, b.Node(in.Op, in.DType, sym.SubstAll(in.Shape, sym.Substitution{d.past: sym.Const(d.context)})))
		length.Buffers[in] = leaves[len(leaves)-1]
	}
	g.Inputs = nil
	length.Move(g)
	for _, leaf := range leaves {
		g.Inputs = append(g.Inputs, graph.Port{Node: leaf})
	}
	g.Rewrite(func(*graph.Builder, *graph.Node, []*graph.Node) *graph.Node { return nil }) // Equal inputs become one.
	return g
}
