package generate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A decoder is an exporter's model for one sequence, with the meaning of each of its ports.
type decoder struct {
	Options
	// step continues a cache. start, if it is not nil, begins a sequence, and step then takes one token only.
	step, start *function
	// chunk is prefill's dimension, which counts the prompt's ids.
	chunk   sym.Expr
	context int64
	// prompt names prefill's first input.
	prompt string
	caches []cache

	releases []func()
}

// A cache is an input of the step that a sequence keeps.
type cache struct {
	onnx.Port
	// first and next name the outputs that give it, of the start and of the step.
	first, next string
}

// isOfEncoder reports whether the cache is computed once, from the prompt.
func (c cache) isOfEncoder() bool {
	return c.Name == hiddenName || strings.Contains(c.Name, ".encoder.") || strings.Contains(c.Name, "cross")
}

// load gives every input its shape, since exporters' labels are only hints.
func (d *decoder) load() error {
	part := d.Model.part("")
	ids, err := d.survey(part.Inputs())
	if err != nil {
		return err
	}
	startsApart := d.Model.Encodes || d.Model.ports[firstPrefix] != nil || slices.ContainsFunc(part.Inputs(), named(branchName))
	if ids.Axes[1].Size > 1 || ids.Axes[0].Size > 1 {
		return fmt.Errorf("%s has a fixed size above 1; export the model with dynamic axes", idsName)
	}
	step := function{tokens: sym.One, past: sym.Dim("past", sym.Range{Typical: d.context / 2, Max: max(d.context-1, 1)})}
	switch {
	case startsApart:
		if err := d.loadStart(ids); err != nil {
			return err
		}
		step.source = d.start.source.Subst(d.toSource())
	case ids.Axes[1].Size == 1:
		d.chunk = Range{1, 1}.dim(tokensDim)
	default:
		d.chunk = cmp.Or(d.Tokens, defaultTokens).within(d.context).dim(tokensDim)
		step.tokens = d.chunk
	}
	// A cache with an open axis is first taken to grow along it, and then to be as long as the context.
	var first error
	for _, length := range []sym.Expr{step.past, sym.Const(d.context)} {
		if err = d.loadStep(step, ids, length); err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// survey finds the ids and the caches among the inputs, and holds the context to a cache of fixed length.
func (d *decoder) survey(inputs []onnx.Port) (ids onnx.Port, err error) {
	for _, port := range inputs {
		_, hasRole := roles[port.Name]
		switch {
		case port.Name == idsName:
			ids = port
		case port.Name == "attention_mask" && len(port.Axes) > 0 && port.Axes[len(port.Axes)-1].Size > 0:
			d.context = port.Axes[len(port.Axes)-1].Size
		case hasRole || port.Name == branchName || d.Import.Consts[port.Name] != nil:
		case port.DType.IsFloat() && len(port.Axes) >= 2:
			d.caches = append(d.caches, cache{Port: port})
		default:
			return ids, fmt.Errorf("the input %q is neither a cache nor one that generation supplies; fix it with --const", port.Name)
		}
	}
	switch i := slices.IndexFunc(d.caches, cache.isOfEncoder); {
	case len(ids.Axes) != 2:
		return ids, fmt.Errorf("the model has no input %s of shape [batch, tokens]", idsName)
	case i >= 0 && !d.Model.Encodes:
		return ids, fmt.Errorf("the input %q comes from an encoder, but config.json does not set is_encoder_decoder", d.caches[i].Name)
	case !slices.ContainsFunc(d.caches, func(c cache) bool { return !c.isOfEncoder() }):
		return ids, fmt.Errorf("the model has no cache among its inputs, such as past_key_values.0.key; " +
			"export it with one, as Optimum does for the tasks that end in -with-past")
	}
	return ids, nil
}

func (d *decoder) loadStep(f function, ids onnx.Port, length sym.Expr) error {
	shapes, keys := map[string]graph.Shape{idsName: {sym.One, f.tokens}}, sym.Const(d.context)
	for _, c := range d.caches {
		if c.isOfEncoder() {
			shapes[c.Name] = sym.SubstAll(d.start.output(c.first).Shape, d.toSource())
		} else if shapes[c.Name] = d.cacheShape(c.Port, ids, length); slices.Contains(shapes[c.Name], f.past) {
			keys = f.past.Add(f.tokens)
		}
	}
	if err := d.importPart(&f, d.Model.part(""), shapes, keys); err != nil {
		return err
	}
	return graph.Catch(func() {
		d.step = &f
		outputs := slices.Clone(f.Outputs)
		for i, c := range d.caches {
			if in := f.input(c.Name); !c.isOfEncoder() {
				k := successor(c.Name, in, outputs)
				d.checkCache(c.Name, in, outputs[k].Node)
				d.caches[i].next = outputs[k].Name
				outputs = slices.Delete(outputs, k, k+1)
			}
		}
		f.findLogits(outputs)
		// A merged decoder takes the encoder's result even where it reads only the caches made of it.
		read := graph.Reachable(f.logits())
		d.caches = slices.DeleteFunc(d.caches, func(c cache) bool { return c.isOfEncoder() && !slices.Contains(read, f.input(c.Name)) })
	})
}

// importPart gives f its graph. Inputs with a role need no shape, and shapes may name inputs that the part lacks.
func (d *decoder) importPart(f *function, part *onnx.File, shapes map[string]graph.Shape, keys sym.Expr) (err error) {
	o, declared := d.Import, part.Model.Graph.Input
	o.Shapes, o.Consts = map[string]graph.Shape{}, map[string]*tensor.Tensor{}
	maps.Copy(o.Consts, d.Import.Consts)
	maps.DeleteFunc(o.Consts, func(name string, _ *tensor.Tensor) bool { return !slices.Contains(onnxpb.ValueNames(declared), name) })
	for _, port := range part.Inputs() {
		switch r, hasRole := roles[port.Name]; {
		case o.Consts[port.Name] != nil:
		case port.Name == branchName:
			o.Consts[branchName] = tensor.New(tensor.Bool, slices.Repeat([]int64{1}, len(port.Axes))...)
			o.Consts[branchName].SetInt(0, map[bool]int64{false: 1}[f.past.IsZero()])
		case hasRole:
			o.Shapes[port.Name] = r.shape(f, len(port.Axes), keys)
		case shapes[port.Name] == nil:
			return fmt.Errorf("the input %q is not one that generation supplies; fix it with --const", port.Name)
		default:
			o.Shapes[port.Name] = shapes[port.Name]
		}
	}
	if f.Graph, err = part.Import(o); err != nil {
		return err
	}
	if d.releases = append(d.releases, f.Release); f.input(plan.SeedInput) != nil {
		return fmt.Errorf("the model has a random operator; export it without its own sampling")
	}
	return nil
}

// cacheShape gives a cache's batch axis the size 1, an open last axis of four the size of a head, and any other open axis length.
func (d *decoder) cacheShape(port, ids onnx.Port, length sym.Expr) graph.Shape {
	axes := slices.Clone(port.Axes)
	if len(axes) == 4 && axes[2].Size < 0 && axes[3].Size < 0 && d.Model.HeadSize > 0 {
		axes[3].Size = d.Model.HeadSize
	}
	isOpen := func(a onnx.Axis) bool { return a.Size < 0 }
	batch := slices.IndexFunc(axes, func(a onnx.Axis) bool { return isOpen(a) && a.Label != "" && a.Label == ids.Axes[0].Label })
	if first := slices.IndexFunc(axes, isOpen); batch < 0 && (first == 0 || slices.ContainsFunc(axes[first+1:], isOpen)) {
		batch = first
	}
	shape := make(graph.Shape, len(axes))
	for i, axis := range axes {
		if shape[i] = length; !isOpen(axis) {
			shape[i] = sym.Const(axis.Size)
		} else if i == batch {
			shape[i] = sym.One
		}
	}
	return shape
}

// successor returns the output that adds to a cache, or else the one that is named for it.
func successor(name string, in *graph.Node, outputs []graph.Port) int {
	i := slices.IndexFunc(outputs, func(out graph.Port) bool {
		return (graph.Is[graph.Concat](out.Node) || graph.Is[graph.Scatter](out.Node)) && out.Node.Args[0] == in
	})
	stem := strings.NewReplacer(firstPrefix, "", "past_key_values", "", "past", "", "present_key_values", "", "present", "")
	if i < 0 {
		i = slices.IndexFunc(outputs, func(out graph.Port) bool { return stem.Replace(out.Name) == stem.Replace(name) })
	}
	if i < 0 {
		graph.Failf("the input %q looks like a cache, but no output continues it", name)
	}
	return i
}

// checkCache accepts a cache that grows by the new tokens, or keeps a fixed shape. The shortest axis
// that new tokens are scattered along bounds the context.
func (d *decoder) checkCache(name string, in, out *graph.Node) {
	grown := sym.SubstAll(in.Shape, sym.Substitution{d.step.past: d.step.past.Add(d.step.tokens)})
	if in.DType != out.DType || !slices.Equal(out.Shape, grown) {
		graph.Failf("the cache %q is %v%v and becomes %v%v; it must keep its shape, or grow by the new tokens",
			name, in.DType, in.Shape, out.DType, out.Shape)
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
	logits := d.step.logits()
	size, fixed := logits.Shape[logits.Rank()-1].Const()
	if !fixed || size < 1 {
		graph.Failf("the logits have shape %v, whose last axis is no vocabulary", logits.Shape)
	}
	return size
}

// capacity returns the shape in which a sequence keeps a cache.
func (d *decoder) capacity(c cache) graph.Shape {
	return sym.SubstAll(d.step.input(c.Name).Shape, sym.Substitution{d.step.past: sym.Const(d.context), d.source(): sym.Const(d.chunk.Range().Max)})
}
