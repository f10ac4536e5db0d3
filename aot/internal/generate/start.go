package generate

// Merged decoders and encoder-decoders have a graph of their own for a sequence's first run.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// source is the length of the encoder's ids as a step sees it, on the device.
func (d *decoder) source() sym.Expr { return sym.Dim("source", d.chunk.Range()) }

func (d *decoder) toSource() sym.Substitution { return sym.Substitution{d.chunk: d.source()} }

func (d *decoder) loadStart(ids onnx.Port) error {
	f, shapes, prefixes := &function{tokens: sym.One}, map[string]graph.Shape{}, []string{""}
	if d.Model.ports[firstPrefix] != nil {
		prefixes[0] = firstPrefix
	}
	if d.Model.Encodes {
		if err := d.choosePrompt(shapes); err != nil {
			return err
		}
		f.source, prefixes = shapes[d.prompt][len(shapes[d.prompt])-1], append(prefixes, encoderPrefix)
	} else if d.Tokens != (Range{}) && d.Tokens.Max < d.context {
		return fmt.Errorf("--dim %s: this decoder reads a prompt in one run, so the sizes must reach the context of %d", tokensDim, d.context)
	} else {
		d.chunk = Range{cmp.Or(d.Tokens, defaultTokens).Typical, d.context}.within(d.context).dim(tokensDim)
		f.tokens = d.chunk
	}
	shapes[idsName] = graph.Shape{sym.One, f.tokens}
	for _, c := range d.caches {
		shapes[c.Name] = d.cacheShape(c.Port, ids, sym.Expr{})
	}
	if err := d.importPart(f, d.Model.part(prefixes...), shapes, f.tokens); err != nil {
		return err
	}
	d.start = f
	return graph.Catch(func() {
		outputs := slices.DeleteFunc(slices.Clone(f.Outputs), func(p graph.Port) bool { return prefixOf(p.Name) == encoderPrefix })
		for i, c := range d.caches {
			if c.Name == hiddenName {
				d.caches[i].first = d.Model.hidden()
				continue
			}
			k := successor(c.Name, f.input(c.Name), outputs)
			d.caches[i].first = outputs[k].Name
			outputs = slices.Delete(outputs, k, k+1)
		}
		if f.findLogits(outputs); d.Model.Encodes {
			f.source = f.output(d.Model.hidden()).Shape[1]
		}
	})
}

// choosePrompt finds the encoder's input, which is ids or else features of a fixed shape.
func (d *decoder) choosePrompt(shapes map[string]graph.Shape) error {
	d.chunk = cmp.Or(d.Tokens, defaultTokens.within(cmp.Or(d.Model.Positions, maxContext))).dim(tokensDim)
	inputs := d.Model.part(encoderPrefix).Inputs()
	if slices.ContainsFunc(inputs, named(sourceName)) {
		d.prompt, shapes[sourceName] = sourceName, graph.Shape{sym.One, d.chunk}
		return nil
	}
	i := slices.IndexFunc(inputs, func(p onnx.Port) bool { return p.DType.IsFloat() && len(p.Axes) >= 2 })
	if i < 0 {
		return fmt.Errorf("the encoder takes neither %s nor a tensor of floats", idsName)
	}
	sizes := lists.Each(inputs[i].Axes[1:], func(a onnx.Axis) int64 { return a.Size })
	if slices.Min(sizes) < 0 && len(sizes) == len(d.Model.Features) {
		sizes = d.Model.Features
	}
	if slices.Min(sizes) < 1 {
		return fmt.Errorf("the encoder's input has an axis whose size neither the model nor config.json gives; export it with a fixed shape")
	}
	d.prompt, shapes[inputs[i].Name] = inputs[i].Name, append(graph.Shape{sym.One}, sym.Consts(sizes...)...)
	return nil
}

// firstRun returns the function that begins a sequence. Its input is the prompt, and its outputs are
// the last logits and the start of each cache.
func (d *decoder) firstRun() *graph.Graph {
	g := d.start.supplied(lists.Each(d.caches, func(c cache) string { return c.first }), d.start.tokens)
	prompt := g.Inputs[slices.IndexFunc(g.Inputs, func(p graph.Port) bool { return p.Name == d.prompt })]
	names := map[*graph.Node]string{}
	for _, port := range g.Inputs {
		names[port.Node] = port.Name
	}
	g.Inputs = []graph.Port{prompt}
	g.Rewrite(func(b *graph.Builder, old *graph.Node, _ []*graph.Node) *graph.Node {
		switch name := names[old]; name {
		case "", d.prompt:
			return nil
		case idsName:
			return b.Splat(graph.Int(old.DType, d.Model.Rules.Start), old.Shape)
		}
		return b.Splat(graph.Int(old.DType, 0), old.Shape) // a cache without elements
	})
	return g
}
