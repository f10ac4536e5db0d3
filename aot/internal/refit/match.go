package refit

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Match compares the model in f with an encoded outline, and returns the tensors that take the
// place of the outline's weights, by the outline's names. They are valid until f is released.
// fixed names the inputs that were fixed at build time.
//
// The models are walked side by side from their outputs, so neither the names of nodes and
// initializers nor their order matters.
func Match(outline []byte, f *onnx.File, fixed []string) (map[string]*tensor.Tensor, error) {
	old := new(onnxpb.Model)
	if err := proto.Unmarshal(outline, old); err != nil || old.Graph == nil {
		return nil, errors.New("the outline of the package's model is damaged")
	}
	hoistConstants(f.Model.Graph)
	hoistConstants(old.Graph) // An outline may have constants in its branches, which stay baked in.
	m := &matcher{
		old: newSide(old, fixed), new: newSide(f.Model, fixed), file: source{f},
		weights: map[string]*tensor.Tensor{}, matched: map[[2]*onnxpb.Node]bool{},
	}
	if err := graph.Catch(m.models); err != nil {
		return nil, fmt.Errorf("%s cannot take the place of the package's model: %w", f.Path, err)
	}
	return m.weights, nil
}

// A matcher's methods fail, by graph.Failf, at the first difference.
type matcher struct {
	old, new side
	file     source // the new model's
	weights  map[string]*tensor.Tensor
	matched  map[[2]*onnxpb.Node]bool
}

// A side is one of the two models.
type side struct {
	*onnxpb.Model
	valueTable
	opsets  map[string]int64
	reached map[*onnxpb.Node]bool
}

func newSide(model *onnxpb.Model, fixed []string) side {
	return side{model, valuesOf(model.Graph, fixed), onnxpb.OpsetsOf(model.OpsetImport), map[*onnxpb.Node]bool{}}
}

func differs(what string, was, is any) {
	graph.Failf("%s is %v in the new model, and %v in the package", what, is, was)
}

func requireSame[T comparable](what string, was, is T) {
	if was != is {
		differs(what, was, is)
	}
}

func (m *matcher) models() {
	quoted := func(names []string) string { return fmt.Sprintf("%q", slices.Sorted(slices.Values(names))) }
	inputs, outputs := slices.Sorted(maps.Keys(m.old.inputs)), onnxpb.ValueNames(m.old.Graph.Output)
	requireSame("the list of inputs", quoted(inputs), quoted(slices.Collect(maps.Keys(m.new.inputs))))
	requireSame("the list of outputs", quoted(outputs), quoted(onnxpb.ValueNames(m.new.Graph.Output)))
	for _, name := range inputs {
		requireSame(fmt.Sprintf("input %q", name), describeInput(m.old.inputs[name]), describeInput(m.new.inputs[name]))
	}
	m.functions()
	for _, name := range outputs {
		m.values(fmt.Sprintf("output %q", name), name, name, true)
	}
	oldEffects, newEffects := m.old.effects(), m.new.effects()
	requireSame("the number of assertions and other nodes that no output reads", len(oldEffects), len(newEffects))
	for i := range oldEffects {
		requireSame(describeNode(newEffects[i]), onnxpb.OperatorName(oldEffects[i]), onnxpb.OperatorName(newEffects[i]))
		m.nodes(oldEffects[i], newEffects[i])
	}
}

// effects returns the nodes that have not been reached but may matter all the same.
func (s side) effects() []*onnxpb.Node {
	return slices.DeleteFunc(slices.Clone(s.Graph.Node), func(node *onnxpb.Node) bool {
		return s.reached[node] || onnxpb.CanonicalDomain(node.GetDomain()) == "" && subgraphsOf(node) == nil
	})
}

func (m *matcher) functions() {
	have := onnxpb.FunctionsOf(m.new.Model)
	for _, old := range m.old.Functions {
		counterpart := have[onnxpb.IDOf(old.GetDomain(), old.GetName(), old.GetOverload())]
		if counterpart == nil || !proto.Equal(anonymousFunction(old), anonymousFunction(m.file.abridgeFunction(counterpart))) {
			graph.Failf("the function %q is missing or has changed; constants inside a function are baked in", old.GetName())
		}
	}
}

// values compares what the two models read at one place. If only the type and shape of a value are
// used there, its contents may differ.
func (m *matcher) values(place, oldName, newName string, contentsMatter bool) {
	oldName, newName = m.old.resolve(oldName), m.new.resolve(newName)
	requireSame(place, m.old.describe(oldName), m.new.describe(newName))
	if old := m.old.initializers[oldName]; old != nil && contentsMatter {
		m.tensors(fmt.Sprintf("%s (%q)", place, newName), old, m.new.initializers[newName])
	} else if old := m.old.producers[oldName]; old != nil {
		m.nodes(old, m.new.producers[newName])
	}
}

// describe says all that two values must have in common, short of what they are made from.
func (s side) describe(name string) string {
	switch stored, producer := s.initializers[name], s.producers[name]; {
	case stored != nil:
		return fmt.Sprintf("a constant of %s%v", ops.TypeName(int64(stored.GetDataType())), stored.Dims)
	case producer != nil && producer.Output[0] == name:
		return "the result of " + onnxpb.OperatorName(producer)
	case producer != nil:
		return fmt.Sprintf("result %d of %s", slices.Index(producer.Output, name), onnxpb.OperatorName(producer))
	case name != "":
		return fmt.Sprintf("the input %q", name)
	}
	return "absent"
}

func (m *matcher) nodes(old, node *onnxpb.Node) {
	if m.matched[[2]*onnxpb.Node{old, node}] {
		return
	}
	m.matched[[2]*onnxpb.Node{old, node}], m.old.reached[old], m.new.reached[node] = true, true, true
	name, domain := describeNode(node), onnxpb.CanonicalDomain(node.GetDomain())
	requireSame("the opset of "+name, m.old.opsets[domain], m.new.opsets[domain])
	requireSame("the overload of "+name, old.GetOverload(), node.GetOverload())
	requireSame("the number of results of "+name, len(old.Output), len(node.Output))

	was, oldReads := m.old.anonymousAttributes(proto.CloneOf(old))
	is, newReads := m.new.anonymousAttributes(m.file.abridgeNode(node))
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(was)), slices.Sorted(maps.Keys(is))) {
		if !proto.Equal(was[key], is[key]) {
			differs(fmt.Sprintf("attribute %s of %s", key, name), describeAttribute(was[key], "another"), describeAttribute(is[key], "one"))
		}
	}
	requireSame("the number of values that the branches of "+name+" read", len(oldReads), len(newReads))
	for i := range oldReads {
		m.values("a value in a branch of "+name, oldReads[i], newReads[i], true)
	}
	for i := range max(len(old.Input), len(node.Input)) {
		operator := onnxpb.OperatorName(node)
		onlyType := operator == "Shape" || operator == "Size" || operator == "CastLike" && i == 1
		m.values(fmt.Sprintf("input %d of %s", i, name), inputName(old, i), inputName(node, i), !onlyType)
	}
}

func inputName(node *onnxpb.Node, i int) string {
	if i < len(node.Input) {
		return node.Input[i]
	}
	return ""
}

// tensors takes a new weight, or compares a constant that is baked in. Types and shapes agree.
func (m *matcher) tensors(place string, old, stored *onnxpb.Tensor) {
	t, err := m.file.Tensor(stored)
	if err != nil {
		graph.Failf("%s: %v", place, err)
	}
	if isWeight := old.RawData == nil && old.ExternalData == nil; isWeight {
		t = graph.AsStored(t)
		if other := m.weights[old.GetName()]; other != nil && !equalTensors(other, t) {
			graph.Failf("%s differs from another weight, and the package's model computed with the two as one", place)
		}
		m.weights[old.GetName()] = t
		return
	}
	if was, is := m.file.abridge(old), m.file.abridge(stored); !proto.Equal(was, is) {
		graph.Failf("%s is %s in the new model, but %s is baked into the package", place, describeTensor(is, "one"), describeTensor(was, "another"))
	}
}
