package pt2

// This file undoes writes in place. A write to a view is carried back to the tensor that owns the
// memory, and any other view of that is taken again when it is next read.

import (
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/aten"
	"github.com/aotpack/aotpack/aot/internal/graph"
)

// A view says how a value was taken from its parent, which is the operation's "self".
type view struct {
	parent *value
	operation
	output, outputs int
	depth           int
	name            string // the program's for the value
	// from is the name that the parent had when the value got its own.
	from string
}

// pureForm returns the operator that computes what an operator in place writes.
func pureForm(operator string) (pure string, isInPlace bool) {
	pure = strings.TrimSuffix(operator, "_")
	if rest, ok := strings.CutPrefix(operator, "__i"); ok {
		pure = "__" + rest
	}
	if aten.Supported(operator) || !aten.Supported(pure) {
		return operator, false
	}
	return pure, true
}

var (
	// These keep the order of the elements.
	reshapes = strings.Fields("alias detach lift_fresh positive resolve_conj resolve_neg view view_as _unsafe_view unflatten squeeze unsqueeze " +
		"atleast_1d atleast_2d dropout feature_dropout alpha_dropout feature_alpha_dropout")
	// These do too, but copy if the strides or the type leave no other way.
	lazyReshapes = strings.Fields("reshape reshape_as flatten ravel")
	lazyCopies   = strings.Fields("contiguous to type_as")

	otherViews = strings.Fields("as_strided broadcast_to chunk diagonal expand expand_as moveaxis movedim mT narrow numpy_T permute select slice " +
		"split split_with_sizes swapaxes swapdims t tensor_split transpose unbind unfold unsafe_chunk unsafe_split")
)

// isView reports whether the results share the memory of self.
func (op operation) isView(self *tensorMeta) bool {
	switch {
	case slices.Contains(lazyReshapes, op.operator): // A copy would be contiguous.
		return self.isContiguous() || !op.result.isContiguous()
	case slices.Contains(lazyCopies, op.operator):
		sameStep := func(a, b symInt) bool { return a.example() == b.example() }
		return op.arguments["copy"] != true && self.DType == op.result.DType && self.Device == op.result.Device && slices.EqualFunc(self.Strides, op.result.Strides, sameStep)
	}
	return slices.Contains(reshapes, op.operator) || slices.Contains(otherViews, op.operator)
}

// settleLayout decides what depends on self as the export saw it.
func (op operation) settleLayout(self *tensorMeta) {
	switch op.operator {
	case "squeeze":
		listed, isList := op.arguments["dim"].([]any)
		if !isList {
			listed = []any{op.arguments["dim"]}
		}
		axes := []any{}
		for axis, size := range self.Sizes {
			isListed := slices.ContainsFunc(listed, func(dim any) bool { return dim == nil || dim == int64(axis) || dim == int64(axis-len(self.Sizes)) })
			if isListed && size.Formula == nil && size.Int == 1 {
				axes = append(axes, int64(axis))
			}
		}
		op.arguments["dim"] = axes
	case "as_strided", "as_strided_scatter":
		if !self.isContiguous() || op.arguments["storage_offset"] != nil && self.Offset.example() != 0 {
			graph.Failf("its tensor must be contiguous, and at the start of its storage if an offset is given")
		}
	}
}

// share makes v, which is one of an operation's outputs, a view of parent.
func (v *value) share(parent *value, op operation, output, outputs int) {
	if v == nil {
		return
	}
	v.view = &view{parent: parent, name: v.name, operation: op, output: output, outputs: outputs, from: parent.name}
	if parent.view != nil {
		v.view.depth = parent.view.depth + 1
	}
	if v.view.depth >= MaxViews {
		graph.Failf("views of views are nested deeper than the limit of %d", MaxViews)
	}
}

// current returns the name of what v holds now.
func (t *translator) current(v *value) string {
	if v.view != nil && t.current(v.view.parent) != v.view.from {
		v.name, v.view.from = t.take(v.view.operation, v.view), v.view.parent.name
	}
	return v.name
}

// take emits an operation like the view's, and returns the name of the view's output.
func (t *translator) take(op operation, w *view) string {
	outputs := make([]string, w.outputs)
	outputs[w.output] = t.fresh(w.name)
	t.emit(op, outputs...)
	return outputs[w.output]
}

// write makes v hold the named value.
func (t *translator) write(v *value, name string) {
	if v.view != nil {
		parent := v.view.parent
		t.write(parent, t.merged(v.view, &value{name: name, meta: v.meta}).name)
		v.view.from = parent.name
	}
	v.name = name
}

// merged returns the view's parent with part in the view's place.
func (t *translator) merged(w *view, part *value) *value {
	parent, given := w.parent, maps.Clone(w.arguments)
	switch {
	case part.meta == nil || part.meta.DType != parent.meta.DType:
		graph.Failf("a write through a view of another type is not supported")
	case w.operator == "slice" || w.operator == "select":
		given["src"] = part
		return t.compute(w.operator+"_scatter", parent.meta, given)
	case !slices.Contains(otherViews, w.operator):
		return t.compute("view_as", parent.meta, arguments{"self": part, "other": parent})
	}
	// The same view of the parent's offsets says where each element goes.
	asOffsets := func(m tensorMeta) *tensorMeta {
		m.DType = longType
		return &m
	}
	count := t.number("sym_numel", elementTypes[longType], arguments{"self": parent})
	offsets := t.number("arange", elementTypes[longType], arguments{"end": count})
	given["self"] = t.compute("view_as", asOffsets(*parent.meta), arguments{"self": &value{name: offsets.name}, "other": parent})
	places := t.take(operation{operator: w.operator, arguments: given, result: asOffsets(*w.result)}, w)
	return t.compute("put", parent.meta, arguments{"self": parent, "index": &value{name: places}, "source": part})
}
