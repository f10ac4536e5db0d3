package pt2

// This file makes the model's inputs, outputs and state of the graph's.

import (
	"cmp"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A placeholder is an input of the graph.
type placeholder struct {
	*value
	first  string  // its name before any write
	weight *weight // nil for the caller's
}

func (p placeholder) isChanged() bool { return p.name != p.first }

func translate(exported *exportedProgram, weights map[string]weight) *Program {
	t := &translator{
		Program: &Program{Ranges: map[string]Range{}, Labels: map[string]string{}, State: map[string]string{}},
		model:   &onnxpb.Graph{}, taken: map[string]int{},
	}
	top := &scope{fxGraph: &exported.Module.Graph, values: map[string]*value{}}
	passed, held := t.placeholders(top, exported.Module.Signature.Inputs, weights)
	t.declareInputs(passed, exported)
	t.guard(top, exported)
	t.results(top, exported.Module.Signature.Outputs, slices.Concat(passed, held))
	for _, p := range passed {
		if p.isChanged() {
			t.output(p.value, t.fresh(p.first+"_out"))
		}
	}
	for _, p := range held {
		if p.isChanged() {
			t.State[p.first] = t.output(p.value, t.fresh(p.first+"#next"))
		}
	}

	// Only now is it known which of the module's tensors are read, and which are state.
	outputs := onnxpb.ValueNames(t.model.Output)
	body := needed(t.nodes, outputs)
	read := namesRead(body, outputs)
	held = slices.DeleteFunc(held, func(p placeholder) bool { return !read[p.first] && !p.isChanged() })
	t.model.Node = append(t.within(func() { t.define(held) }), body...)
	t.Model = &onnxpb.Model{Graph: t.model, OpsetImport: []*onnxpb.Opset{{Domain: new(""), Version: new(int64(controlOpset))}}}
	return t.Program
}

// only returns the one entry of a union.
func only(union map[string]portSpec) (kind string, spec portSpec) {
	if len(union) != 1 {
		graph.Failf("an entry of the signature has %d kinds", len(union))
	}
	for kind, spec = range union {
		break
	}
	return kind, spec
}

// placeholders returns the tensors that a caller passes, and those that the module holds.
func (t *translator) placeholders(top *scope, specs []map[string]portSpec, weights map[string]weight) (passed, held []placeholder) {
	if len(specs) != len(top.Inputs) {
		graph.Failf("the graph has %d inputs, but its signature %d", len(top.Inputs), len(specs))
	}
	// The caller's come first, so that they keep their names.
	for i, input := range top.Inputs {
		named, isValue := input.value.(reference)
		if kind, _ := only(specs[i]); kind != "user_input" || !isValue {
			continue
		} else if named.number != 0 {
			graph.Failf("the input %q is a number that varies, which is not supported; pass a tensor", named.name)
		}
		v := top.define(named, t.fresh(named.name))
		passed = append(passed, placeholder{value: v, first: v.name})
	}
	for i, input := range top.Inputs {
		named, _ := input.value.(reference)
		switch kind, spec := only(specs[i]); kind {
		case "user_input", "constant_input": // The graph has a constant's value wherever it is used.
		case "parameter", "buffer", "tensor_constant":
			w := weights[spec.name()]
			if w.isPickled {
				graph.Failf("the weight %q is pickled, as a tensor subclass is, and aotpack unpickles nothing; export the model with plain tensors", spec.name())
			} else if w.meta == nil {
				graph.Failf("the archive lacks the weight %q", spec.name())
			}
			v := top.define(named, t.fresh(spec.name()))
			held = append(held, placeholder{v, v.name, &w})
		case "custom_obj":
			graph.Failf("the program takes a pickled object, and aotpack unpickles nothing")
		default:
			graph.Failf("an input of the kind %q is not supported", kind)
		}
	}
	return passed, held
}

// results translates the graph. If that has no writes in place, its signature says what it changes.
func (t *translator) results(top *scope, specs []map[string]portSpec, placeholders []placeholder) {
	names := t.outputNames(top, specs)
	results := t.run(top)
	byName := map[string]placeholder{}
	for _, p := range placeholders {
		byName[p.first] = p
	}
	changes, isReturned := map[*value]string{}, map[*value]bool{}
	for i, result := range results {
		switch kind, spec := only(specs[i]); {
		case result == nil:
		case kind == "user_output":
			v := t.materialized(result)
			if p := byName[v.name]; p.value == v && p.weight == nil && !isReturned[v] {
				names[i] = v.name // an input, as it came
			}
			isReturned[v] = true
			t.output(v, names[i])
		case byName[spec.name()].value != nil && (kind == "buffer_mutation" || kind == "parameter_mutation" || kind == "user_input_mutation"):
			target := byName[spec.name()]
			before := &value{name: target.first}
			changes[target.value] = t.compute("copy", target.meta, arguments{"self": before, "src": result}).name
		default:
			graph.Failf("an output of the kind %q is not supported", kind)
		}
	}
	for v, name := range changes {
		v.name = name
	}
}

// materialized returns a result of the graph as a value, though it may be a fixed number.
func (t *translator) materialized(result any) *value {
	if v, ok := result.(*value); ok {
		return v
	}
	return t.number("scalar_tensor", numberType(result), arguments{"s": result})
}

// outputNames takes the graph's names for its outputs before any other value can, since a write
// renames a value. A tensor that is returned again gets another.
func (t *translator) outputNames(top *scope, specs []map[string]portSpec) []string {
	outputs := flattened(top.Outputs)
	if len(specs) != len(outputs) {
		graph.Failf("the graph has %d outputs, but its signature %d", len(outputs), len(specs))
	}
	names := make([]string, len(outputs))
	for i, output := range outputs {
		if kind, _ := only(specs[i]); kind == "user_output" && output != nil {
			named, _ := output.(reference)
			names[i] = t.fresh(cmp.Or(named.name, "constant"))
		}
	}
	return names
}

// output makes v an output of the model, under its own name or a fresh one, which it returns.
func (t *translator) output(v *value, name string) string {
	if name != t.current(v) {
		t.emit(operation{operator: "alias", result: v.meta, number: v.number, arguments: arguments{"self": v}}, name)
	}
	t.model.Output = append(t.model.Output, t.port(name, v))
	return name
}

// define gives the module's tensors their values. A state starts as zeros, so one that has another
// first value takes that until a flag, which is a state too, shows that a run has set it.
func (t *translator) define(held []placeholder) {
	sharers := map[string]int{}
	for _, p := range held {
		sharers[p.weight.storage]++
	}
	var started *value
	for _, p := range held {
		switch {
		case !p.isChanged():
			t.load(*p.weight, p.first)
		case sharers[p.weight.storage] > 1:
			graph.Failf("%q is changed in place, but shares its storage with another of the module's tensors", p.first)
		case p.weight.isZero(p.first):
			t.model.Input = append(t.model.Input, t.port(p.first, p.value))
		default:
			if started == nil {
				started = &value{name: t.fresh("started"), number: tensor.Bool}
				t.model.Input = append(t.model.Input, t.port(started.name, started))
				t.State[started.name] = t.output(t.materialized(true), t.fresh("started#next"))
			}
			kept, initial := &value{name: t.fresh(p.first + "#kept")}, &value{name: t.fresh(p.first + "#initial")}
			t.model.Input = append(t.model.Input, t.port(kept.name, p.value))
			t.State[kept.name] = t.State[p.first]
			delete(t.State, p.first)
			t.load(*p.weight, initial.name)
			t.emit(operation{operator: "where", result: p.meta, arguments: arguments{"condition": started, "self": kept, "other": initial}}, p.first)
		}
	}
}
