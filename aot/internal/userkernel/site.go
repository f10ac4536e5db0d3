package userkernel

import (
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/pyexpr"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Site is a declared kernel with the types, shapes and attributes of the nodes that call it.
type Site struct {
	*kernel
	symbol string // unique in the package
	scope  scope
	// The tensors that the kernel only reads, and then those that it writes: a call's results.
	reads, writes []*operand
	args          []argument
	promises      []promise

	memo sync.Map // of what has been configured and built
}

// An operand is a tensor that a kernel is given.
type operand struct {
	name  string
	dtype tensor.DType
	shape graph.Shape
}

// A promise says that every run has value a multiple of divisor.
type promise struct {
	value   sym.Expr
	divisor int64
}

// bind checks the declaration against a node. It also returns the call's arguments, and what each
// of its results starts as.
func (k *kernel) bind(b *graph.Builder, inputs []*graph.Node, attributes map[string]any) (s *Site, args []*graph.Node, starts []int) {
	if len(inputs) != len(k.Inputs) || slices.Contains(inputs, nil) {
		graph.Failf("it declares %d inputs, but the node has %d", len(k.Inputs), len(slices.DeleteFunc(slices.Clone(inputs), isNil)))
	}
	s = &Site{kernel: k, scope: scope{}}
	s.defineAttributes(attributes)

	var initial []*graph.Node // for each of s.writes
	for i, text := range k.Inputs {
		p := parsePattern(text)
		p.match(b, s.scope, inputs[i])
		t := &operand{p.name, inputs[i].DType, inputs[i].Shape}
		s.scope.define(p.name, t)
		if k.mutates(p.name) {
			s.writes, initial = append(s.writes, t), append(initial, inputs[i])
		} else {
			s.reads, args = append(s.reads, t), append(args, inputs[i])
		}
	}
	mutated := len(s.writes)
	for _, text := range slices.Concat(k.Outputs, k.Scratch) {
		p := parsePattern(text)
		if t, ok := s.scope[p.name].(*operand); ok && p.dtype == "" && slices.Contains(s.writes[:mutated], t) {
			continue
		}
		t := &operand{p.name, p.elementType(s.scope), p.sizes(s.scope)}
		for _, size := range t.shape {
			b.Require(size, "%s has the size %v, which must not be negative", p.name, size)
		}
		s.scope.define(p.name, t)
		s.writes, initial = append(s.writes, t), append(initial, nil)
		if k.zeroes(p.name) {
			initial[len(initial)-1] = b.Splat(graph.Int(t.dtype, 0), t.shape)
		}
	}
	s.checkNames(mutated)
	for _, rule := range k.Require {
		s.require(b, rule)
	}
	s.scope.define("sm_count", k.set.SMCount)
	for _, name := range slices.Sorted(maps.Keys(k.Constants)) {
		s.scope.define(name, s.scope.value(k.Constants[name]))
	}
	s.bindArguments(b)

	for _, first := range initial {
		starts = append(starts, -1)
		if first != nil {
			starts[len(starts)-1], args = len(args), append(args, first)
		}
	}
	return s, args, starts
}

func isNil(n *graph.Node) bool { return n == nil }

// defineAttributes refuses one that the kernel would silently ignore.
func (s *Site) defineAttributes(given map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, ok := s.Attributes[name]; !ok {
			graph.Failf("the node has the attribute %s; declare it, with its default, in attributes", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Attributes)) {
		value := literal(s.Attributes[name])
		if actual, ok := given[name]; ok {
			value = convertLike(value, literal(actual))
		}
		s.scope.define(name, value)
	}
}

// convertLike gives an integer attribute the kind of its default, since ONNX has no bools.
func convertLike(example, value any) any {
	if n, ok := value.(sym.Expr); ok {
		switch example.(type) {
		case bool:
			return !n.IsZero()
		case float64:
			return float64(n.Typical())
		}
	}
	return value
}

func (s *Site) checkNames(mutated int) {
	has := func(list []*operand, name string) bool {
		return slices.ContainsFunc(list, func(t *operand) bool { return t.name == name })
	}
	for _, name := range s.Mutates {
		if !has(s.writes[:mutated], name) {
			graph.Failf("mutates names %s, which is not an input", name)
		}
	}
	for _, name := range s.Zeroed {
		if !has(s.writes[mutated:], name) {
			graph.Failf("zeroed names %s, which is not an output or scratch of its own", name)
		}
	}
}

// require turns a comparison into guards.
func (s *Site) require(b *graph.Builder, rule string) {
	e := pyexpr.As[*ast.BinaryExpr](pyexpr.Parse(rule), rule, "a comparison")
	side := func(e ast.Expr) sym.Expr {
		return pyexpr.As[sym.Expr](s.scope.eval(e), "a side of "+rule, "an integer")
	}
	x, y := side(e.X), side(e.Y)
	slacks, ok := map[token.Token][]sym.Expr{
		token.EQL: {x.Sub(y), y.Sub(x)},
		token.GEQ: {x.Sub(y)}, token.GTR: {x.Sub(y).Offset(-1)},
		token.LEQ: {y.Sub(x)}, token.LSS: {y.Sub(x).Offset(-1)},
	}[e.Op]
	if !ok {
		graph.Failf("%s is not a comparison with ==, <, <=, > or >=", rule)
	}
	for _, slack := range slacks {
		b.Require(slack, "the kernel requires %s, and the left side is %v", rule, x)
	}
	if remainder, ok := e.X.(*ast.BinaryExpr); ok && remainder.Op == token.REM && e.Op == token.EQL && y.IsZero() {
		if divisor, ok := side(remainder.Y).Const(); ok {
			s.promises = append(s.promises, promise{side(remainder.X), divisor})
		}
	}
}

// multiple returns a power of two that divides e in every run.
func (s *Site) multiple(e sym.Expr) int64 {
	for m := int64(1 << 12); m > 1; m /= 2 {
		promised := func(p promise) bool {
			rest, ok := e.Quotient(p.value)
			return ok && rest.Scale(p.divisor).MultipleOf(m)
		}
		if e.MultipleOf(m) || slices.ContainsFunc(s.promises, promised) {
			return m
		}
	}
	return 1
}

// identity is equal for sites that can share their kernels and launches.
func (s *Site) identity() string {
	words := []string{s.name}
	for _, name := range slices.Sorted(maps.Keys(s.scope)) {
		words = append(words, fmt.Sprintf("%s=%v", name, s.scope[name]))
	}
	return strings.Join(words, " ")
}

// Name returns the name of the site's declaration.
func (s *Site) Name() string { return s.name }

// Shape describes the site to the tuner, at the typical sizes. Where @triton.autotune has a key,
// only the sizes that it names count.
func (s *Site) Shape() string {
	var words []string
	for _, arg := range s.args {
		keyed := s.description == nil || len(s.description.Keys) == 0 || slices.Contains(s.description.Keys, arg.name)
		switch {
		case arg.tensor != nil && keyed:
			words = append(words, arg.tensor.dtype.String()+strings.ReplaceAll(fmt.Sprint(sym.EvalAll(arg.tensor.shape, nil)), " ", ","))
		case arg.tensor != nil:
			words = append(words, arg.tensor.dtype.String())
		case keyed && s.description != nil:
			words = append(words, arg.name+"="+typicalText(arg.value))
		}
	}
	return strings.Join(words, " ")
}

func typicalText(value any) string {
	switch v := value.(type) {
	case typed:
		return typicalText(v.value)
	case sym.Expr:
		return fmt.Sprint(v.Typical())
	}
	return fmt.Sprint(value)
}
