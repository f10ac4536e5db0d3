package userkernel

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// An argument is what a site passes for one parameter of the source. Of all its parts, only a
// descriptor's block may depend on the config.
type argument struct {
	name       string // the parameter's, or else the argument's own text
	tensor     *operand
	descriptor *descriptor // over tensor
	value      any         // if there is no tensor
}

// A descriptor views a tensor for TMA. Its lists are outermost first, in elements.
type descriptor struct {
	shape, strides []sym.Expr
	block, swizzle any // not yet evaluated
}

func (s *Site) bindArguments(b *graph.Builder) {
	if s.language == tritonSource {
		s.bindTritonArguments(b)
		return
	}
	for i, source := range asList(s.Args) {
		arg := s.argument(b, fmt.Sprint(source), source)
		if _, isTyped := arg.value.(typed); arg.value != nil && !isTyped {
			graph.Failf("argument %d needs a type, as in int32(%v) or float32(%[2]v)", i+1, source)
		}
		if arg.tensor != nil {
			arg.name = arg.tensor.name
		}
		s.args = append(s.args, arg)
	}
}

func (s *Site) argument(b *graph.Builder, name string, source any) argument {
	if table, ok := source.(map[string]any); ok {
		return s.descriptor(b, name, table)
	}
	value := s.scope.value(source)
	if t, ok := value.(*operand); ok {
		return argument{name: name, tensor: t}
	}
	if number, ok := value.(typed); ok {
		s.requireFits(b, name, number)
	}
	return argument{name: name, value: value}
}

func (s *Site) requireFits(b *graph.Builder, name string, number typed) {
	e, ok := number.value.(sym.Expr)
	if !ok {
		return
	}
	low, high := int64(0), int64(math.MaxInt64)
	switch bits := 8 * number.dtype.Size(); {
	case number.dtype == tensor.Int64:
		return
	case number.dtype == tensor.Bool:
		high = 1
	case number.dtype.IsSigned():
		low, high = -1<<(bits-1), 1<<(bits-1)-1
	case bits < 64:
		high = 1<<bits - 1
	}
	lowest, highest := e.Bounds()
	if lowest < low {
		s.guard(b, e.Offset(-low), "%s is %v, which must fit in %v", name, e, number.dtype)
	}
	if highest > high {
		s.guard(b, sym.Const(high).Sub(e), "%s is %v, which must fit in %v", name, e, number.dtype)
	}
}

// guard is Require for a condition that may mention sm_count, which guards cannot.
func (s *Site) guard(b *graph.Builder, slack sym.Expr, format string, args ...any) {
	if slack.Uses(s.set.SMCount) && !slack.NonNegative() {
		graph.Failf(format+" on every device", args...)
	}
	b.Require(slack, format, args...)
}

var descriptorKeys = []string{"descriptor", "block", "shape", "strides", "swizzle"}

func (s *Site) descriptor(b *graph.Builder, name string, table map[string]any) argument {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(descriptorKeys, key) {
			graph.Failf("a descriptor has no key %q; its keys are %v", key, descriptorKeys)
		}
	}
	if table["descriptor"] == nil || table["block"] == nil {
		graph.Failf(`write a descriptor as { descriptor = "TENSOR", block = [SIZE, ...] }`)
	}
	if s.language == tritonSource && table["swizzle"] != nil {
		graph.Failf("Triton chooses a descriptor's swizzle")
	}
	t := pyexpr.As[*operand](s.scope.value(table["descriptor"]), table["descriptor"], "a tensor")
	d := &descriptor{shape: t.shape, block: table["block"], swizzle: table["swizzle"]}
	if table["shape"] != nil {
		d.shape = s.scope.integers(table["shape"])
	}
	if d.strides = strides(d.shape); table["strides"] != nil {
		d.strides = s.scope.integers(table["strides"])
	}

	rank := len(d.shape)
	if rank < 1 || rank > 5 || len(d.strides) != rank || d.strides[rank-1] != sym.One {
		graph.Failf("the descriptor of %s needs 1 to 5 sizes and as many strides, the last of them 1, not %v and %v", t.name, d.shape, d.strides)
	}
	end := sym.One
	for axis, stride := range d.strides {
		end = end.Add(d.shape[axis].Offset(-1).Mul(stride))
		s.requireFits(b, "a size of the descriptor of "+t.name, typed{tensor.Int32, d.shape[axis]})
		if bytes := stride.Scale(int64(t.dtype.Size())); axis < rank-1 {
			s.guard(b, bytes.Mod(sym.Const(16)).Scale(-1), "a stride of the descriptor of %s is %v bytes, which must be a multiple of 16", t.name, bytes)
		}
	}
	s.guard(b, sym.Product(t.shape...).Sub(end), "the descriptor of %s must lie within it", t.name)
	return argument{name: name, tensor: t, descriptor: d}
}

// blockSizes evaluates the descriptor's block under a config.
func (d *descriptor) blockSizes(s scope) []uint32 {
	sizes := knownSizes(s.integers(d.block), "a descriptor's block")
	if len(sizes) != len(d.shape) {
		graph.Failf("the block %v does not have the rank of the descriptor's shape %v", sizes, d.shape)
	}
	return sizes
}

func knownSizes(list []sym.Expr, what string) []uint32 {
	sizes := make([]uint32, len(list))
	for i, e := range list {
		n := pyexpr.Known(e, what)
		if n < 1 || n > math.MaxInt32 {
			graph.Failf("%s cannot have the size %d", what, n)
		}
		sizes[i] = uint32(n)
	}
	return sizes
}
