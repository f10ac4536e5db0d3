package pt2

// A complex tensor is kept as its real and imaginary parts along a last axis, which serves the few
// operators that rotary embeddings and spectra take.

import (
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/aten"
	"github.com/aotpack/aotpack/aot/internal/lists"
)

// partTypes has PyTorch's number for the parts of each complex type.
var partTypes = map[int64]int64{10: 7, 11: 8}

// inParts returns m, with an axis for the parts if it is complex.
func (m *tensorMeta) inParts() *tensorMeta {
	if m == nil || partTypes[m.DType] == 0 {
		return m
	}
	doubled := func(n symInt) symInt { return symInt{Int: 2 * min(max(n.example(), -1), 1<<61)} }
	parts := *m
	parts.DType, parts.isComplex = partTypes[m.DType], true
	parts.Sizes = append(slices.Clone(m.Sizes), symInt{Int: 2})
	parts.Strides, parts.Offset = append(lists.Each(m.Strides, doubled), symInt{Int: 1}), doubled(m.Offset)
	return &parts
}

func isComplex(item any) bool {
	if list, ok := item.([]any); ok {
		return slices.ContainsFunc(list, isComplex)
	}
	v, ok := item.(*value)
	return ok && v.meta != nil && v.meta.isComplex
}

// movers do to the parts what they do to the numbers, once their axes are counted without the last.
var movers = strings.Fields("alias clone contiguous detach lift_fresh_copy resolve_conj to _to_copy index index_select slice select unsqueeze transpose")

// onParts restates an operation that takes or gives complex numbers, or else marks it, to be refused if it is needed.
func (op *operation) onParts() {
	given, givesComplex := op.arguments, op.result != nil && op.result.isComplex
	if !givesComplex && !slices.ContainsFunc(op.order, func(name string) bool { return isComplex(given[name]) }) {
		return
	}
	selfIs, otherIs := isComplex(given["self"]), isComplex(given["other"])
	is := func(operators ...string) bool { return slices.Contains(operators, op.operator) }
	switch {
	case is("polar", "complex"), is("stft") && !selfIs && !isComplex(given["window"]), is("add", "sub") && selfIs && otherIs, is("sym_size"):
	case is("view_as_complex", "view_as_real"):
		op.operator = "alias"
	case is("real", "imag"):
		op.operator, given["dim"], given["index"] = "select", int64(-1), map[string]int64{"imag": 1}[op.operator]
		return
	case aten.Takes(op.operator, aten.SelfIsComplex):
		if given[aten.SelfIsComplex] = selfIs; otherIs {
			given[aten.OtherIsComplex] = true
		}
		return
	case is("permute") && selfIs:
		dims, _ := given["dims"].([]any)
		given["dims"] = append(lists.Each(dims, beforeParts), int64(-1))
	case is("view", "reshape", "expand") && selfIs && givesComplex:
		for _, name := range []string{"size", "shape"} {
			if sizes, ok := given[name].([]any); ok {
				given[name] = append(sizes, int64(2))
			}
		}
	case is("to", "_to_copy") && !selfIs:
		op.operator, op.arguments = "complex", arguments{"real": given["self"], "imag": 0.0}
	case !is(movers...) || !selfIs || !givesComplex:
		given[aten.SelfIsComplex] = true
	}
	for _, name := range []string{"dim", "dim0", "dim1"} {
		given[name] = beforeParts(given[name])
	}
}

// beforeParts moves an axis that is counted from the end.
func beforeParts(dim any) any {
	if axis, ok := dim.(int64); ok && axis < 0 {
		return axis - 1
	}
	return dim
}
