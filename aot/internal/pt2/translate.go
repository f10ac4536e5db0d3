package pt2

// This file makes a node of the model of each of the graph's.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/aten"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A translator's methods fail by graph.Failf.
type translator struct {
	*Program
	model   *onnxpb.Graph
	nodes   []*onnxpb.Node // of the graph that is being made
	taken   map[string]int // the last number that each name was given to be distinct
	written int
}

// A scope is one use of a graph.
type scope struct {
	*fxGraph
	values map[string]*value
}

// A value is a tensor or a number of the program. The model's values never change, so a write gives it another name.
type value struct {
	name   string
	meta   *tensorMeta  // nil for a number
	number tensor.DType // the type of a number
	view   *view        // set if it shares another's memory
}

// arguments hold what an [argument] does, with a *value for each reference.
type arguments = map[string]any

// An operation is a node that is yet to be written.
type operation struct {
	domain             string // "" for ATen's
	operator, overload string
	arguments          arguments
	order              []string // of the arguments, which only matters outside ATen
	// The first result is a tensor like result, or else a number of this type.
	result *tensorMeta
	number tensor.DType
}

// fresh returns name, or one like it if that is taken.
func (t *translator) fresh(name string) string {
	if name == "" || len(name) > maxName {
		graph.Failf("a name must have from 1 to %d bytes, not %d", maxName, len(name))
	}
	distinct := name
	for t.taken[distinct] > 0 {
		t.taken[name]++
		distinct = fmt.Sprintf("%s#%d", name, t.taken[name])
	}
	t.taken[distinct] = 1
	return distinct
}

// define makes the value that a reference stands for.
func (s *scope) define(r reference, name string) *value {
	v := &value{name: name, number: r.number}
	if r.number == 0 {
		if v.meta = s.Tensors[r.name].inParts(); v.meta == nil {
			graph.Failf("the tensor %q has no type", r.name)
		} else if len(v.meta.Sizes) > ops.MaxRank {
			graph.Failf("the tensor %q has rank %d, above the limit of %d", r.name, len(v.meta.Sizes), ops.MaxRank)
		} else if slices.ContainsFunc(v.meta.Sizes, func(size symInt) bool { return size.Int < 0 }) {
			graph.Failf("the tensor %q has a negative size", r.name)
		}
	}
	s.values[r.name] = v
	return v
}

// resolve replaces references by their values.
func (s *scope) resolve(item any) any {
	switch item := item.(type) {
	case reference:
		if s.values[item.name] == nil {
			graph.Failf("the value %q is read but never defined", item.name)
		}
		return s.values[item.name]
	case []any:
		return lists.Each(item, s.resolve)
	}
	return item
}

// run translates a graph whose inputs are defined, and returns its outputs.
func (t *translator) run(s *scope) []any {
	for _, node := range s.Nodes {
		if err := graph.Catch(func() { t.node(s, node) }); err != nil {
			graph.Failf("%.200s: %v", node.Target, err)
		}
	}
	return lists.Each(flattened(s.Outputs), s.resolve)
}

// within returns the nodes that f makes, which belong to a graph of their own.
func (t *translator) within(f func()) []*onnxpb.Node {
	outer := t.nodes
	defer func() { t.nodes = outer }()
	t.nodes = nil
	f()
	return t.nodes
}

// remarks tell PyTorch's tracer what is so anyway, or is asserted by other nodes.
var remarks = []string{"_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"}

// immaterial are the arguments that have no bearing on a result's values, apart from those that decode as None.
var immaterial = []string{"pin_memory", "non_blocking", "requires_grad"}

func (t *translator) node(s *scope, node fxNode) {
	t.spend(1 + len(node.Inputs))
	op := operationOf(s, node)
	if op.domain == "" && slices.Contains(remarks, op.operator) {
		return
	} else if op.domain == higherOrder && t.control(s, node, op) {
		return
	}
	results := t.resultsOf(s, node)
	if len(results) > 0 && results[0] != nil {
		op.result, op.number = results[0].meta, results[0].number
	}
	self, _ := op.arguments["self"].(*value)
	isOnTensor, isInPlace := op.domain == "" && self != nil && self.meta != nil && op.result != nil, false
	if isOnTensor {
		op.operator, isInPlace = pureForm(op.operator)
		op.settleLayout(self.meta)
	}
	op.onParts()
	t.emit(op, namesOf(results)...)
	switch {
	case !isOnTensor:
	case op.isView(self.meta):
		for i, result := range results {
			result.share(self, op, i, len(results))
		}
	case isInPlace:
		t.write(self, results[0].name)
		s.values[flattened(node.Outputs)[0].(reference).name] = self
	}
}

// resultsOf defines a node's results. It has nil for one that is None.
func (t *translator) resultsOf(s *scope, node fxNode) []*value {
	results := lists.Each(flattened(node.Outputs), func(output any) *value {
		if named, ok := output.(reference); ok {
			return s.define(named, t.fresh(named.name))
		}
		return nil
	})
	if len(results) == 1 && results[0] == nil {
		return nil
	}
	return results
}

func namesOf(results []*value) []string {
	return lists.Each(results, func(v *value) string { return cmp.Or(v, &value{}).name })
}

// emit writes a node that gives the named values.
func (t *translator) emit(op operation, outputs ...string) {
	node := &onnxpb.Node{Domain: new(cmp.Or(op.domain, aten.Domain)), OpType: &op.operator, Output: outputs}
	if op.domain != "" {
		t.foreignArguments(node, op)
		t.add(node)
		return
	}
	node.Overload = &op.overload
	var encode func(item any) any
	encode = func(item any) any {
		switch item := item.(type) {
		case *value:
			if node.Input = append(node.Input, t.current(item)); item.number != 0 {
				return aten.Number(len(node.Input) - 1)
			}
			return aten.Tensor(len(node.Input) - 1)
		case []any:
			t.spend(len(item))
			return lists.Each(item, encode)
		case *fxGraph:
			return "a graph"
		case unsupported:
			return fmt.Sprintf("a value of the kind %.40s", item)
		case string:
			t.spend(len(item) / 32)
		}
		return item
	}
	all := maps.Clone(op.arguments)
	if op.result != nil {
		all[aten.ResultType] = int64(elementTypes[op.result.DType])
		all[aten.ResultShape] = lists.Each(op.result.Sizes, func(size symInt) any {
			if size.Formula != nil {
				return nil
			}
			return size.Int
		})
	} else if op.number != 0 {
		all[aten.ResultType] = int64(op.number)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if all[name] != nil {
			node.Attribute = append(node.Attribute, &onnxpb.Attribute{Name: &name, S: []byte(aten.Format(encode(all[name])))})
		}
	}
	t.add(node)
}

// foreignArguments writes those of an operator outside ATen as ONNX would, for a kernel of the user's.
func (t *translator) foreignArguments(node *onnxpb.Node, op operation) {
	for _, name := range op.order {
		attribute := &onnxpb.Attribute{Name: &name}
		switch v := op.arguments[name].(type) {
		case *value:
			node.Input = append(node.Input, t.current(v))
			continue
		case bool:
			attribute.I = new(map[bool]int64{true: 1}[v])
		case int64:
			attribute.I = &v
		case float64:
			attribute.F = new(float32(v))
		case string:
			attribute.S = []byte(v)
		case []any:
			for _, item := range v {
				if n, ok := item.(int64); ok {
					attribute.Ints = append(attribute.Ints, n)
				} else if element, ok := item.(*value); ok {
					node.Input = append(node.Input, t.current(element))
				}
			}
			if len(attribute.Ints) < len(v) {
				continue
			}
		default:
			continue
		}
		node.Attribute = append(node.Attribute, attribute)
	}
}

func (t *translator) spend(items int) {
	if t.written += items; t.written > maxWritten {
		graph.Failf("the program comes to more than the limit of %d nodes and arguments", maxWritten)
	}
}

func (t *translator) add(node *onnxpb.Node) {
	t.spend(1 + len(node.Input) + len(node.Output) + len(node.Attribute))
	// Outputs that nothing reads lose their names later. The program's name lacks what fresh added.
	name, _, _ := strings.Cut(strings.TrimPrefix(onnxpb.NodeName(node), "#"), "#")
	node.Name = &name
	t.nodes = append(t.nodes, node)
}

// compute adds an operation that the program does not have, whose result is a tensor like the given one.
func (t *translator) compute(operator string, like *tensorMeta, given arguments) *value {
	v := &value{name: t.fresh("#" + operator), meta: like}
	t.emit(operation{operator: operator, arguments: given, result: like}, v.name)
	return v
}

// number is compute for a number of the given type.
func (t *translator) number(operator string, dtype tensor.DType, given arguments) *value {
	v := &value{name: t.fresh("#" + operator), number: dtype}
	t.emit(operation{operator: operator, arguments: given, number: dtype}, v.name)
	return v
}
