package ops

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/budget"
	"github.com/aotpack/aotpack/aot/internal/eval"
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// symbolic works out elements of tensors that depend on no input's data, as formulas in the
// model's dimensions. Operators therefore need no second definition for shape arithmetic.
//
// It never approximates: where a type would round or wrap, it has no answer.
type symbolic struct {
	bake       func(*graph.Node) // told of each constant whose value is read; may be nil
	readsInput map[*graph.Node]bool
	evaluated  map[*graph.Node]*tensor.Tensor
	answers    map[question]answer
	// What evaluating has cost so far, and the elements in evaluated.
	steps float64
	kept  int
}

type question struct {
	node  *graph.Node
	index string
}

type answer struct {
	value ratio
	ok    bool
}

func newSymbolic(bake func(*graph.Node)) *symbolic {
	return &symbolic{bake: bake, readsInput: map[*graph.Node]bool{}, evaluated: map[*graph.Node]*tensor.Tensor{}, answers: map[question]answer{}}
}

// list returns all the elements of n, if it has a fixed number of them and no more than limit.
func (s *symbolic) list(n *graph.Node, limit int64) ([]ratio, bool) {
	count, ok := n.Size().Const()
	if !ok || count > limit {
		return nil, false
	}
	values := make([]ratio, count)
	for i := range values {
		if values[i], ok = s.element(n, sym.Unravel(sym.Const(int64(i)), n.Shape)); !ok {
			return nil, false
		}
	}
	return values, true
}

// element returns n at index, which may itself be symbolic.
func (s *symbolic) element(n *graph.Node, index []sym.Expr) (ratio, bool) {
	if s.dependsOnData(n) {
		return ratio{}, false
	}
	var key []byte
	for _, i := range index {
		key = binary.AppendUvarint(key, i.ID())
	}
	q := question{n, string(key)}
	a, asked := s.answers[q]
	if !asked {
		a.value, a.ok = s.derive(n, index)
		a.ok = a.ok && holds(n.DType, a.value) && len(a.value.num.String())+len(a.value.den.String()) <= MaxFormula
		s.answers[q] = a
	}
	return a.value, a.ok
}

func (s *symbolic) dependsOnData(n *graph.Node) bool {
	reads, known := s.readsInput[n]
	if !known {
		reads = !n.IsConstant() && (graph.Is[graph.Input](n) || slices.ContainsFunc(n.Args, s.dependsOnData))
		s.readsInput[n] = reads
	}
	return reads
}

func (s *symbolic) derive(n *graph.Node, index []sym.Expr) (ratio, bool) {
	switch op := n.Op.(type) {
	case graph.Splat:
		return exactly(op.Value)
	case graph.Iota:
		return whole(op.Value.Subst(graph.At(n.Shape, index))), true
	case graph.View:
		if source, at := s.source(n, index); source != nil {
			return s.element(source, at)
		}
	}
	if n.IsConstant() {
		t, err := s.evaluate(n)
		if err != nil {
			return ratio{}, false
		}
		return storedElement(t, index)
	}
	switch op := n.Op.(type) {
	case graph.Map:
		if operands, ok := s.elements(n.Args, index); ok {
			if value, ok := applyFn(op.Fn, n.DType, operands); ok {
				return value, true
			}
		}
		return s.rounded(n, op.Fn, index)
	case graph.Concat, graph.Gather:
		if source, at := s.source(n, index); source != nil {
			return s.element(source, at)
		}
	case graph.Reduce:
		return s.fold(op.Fn, n)
	}
	return ratio{}, false
}

// source returns the argument that n provably copies its element at index from, or nil, and the index there.
func (s *symbolic) source(n *graph.Node, index []sym.Expr) (*graph.Node, []sym.Expr) {
	switch op := n.Op.(type) {
	case graph.View:
		at := graph.At(n.Shape, index)
		if !slices.ContainsFunc(sym.SubstAll(op.Mask, at), func(e sym.Expr) bool { return !e.NonNegative() }) {
			return n.Args[0], sym.SubstAll(op.Index, at)
		}
	case graph.Concat:
		return partAt(n, op, index)
	case graph.Gather:
		if at, ok := s.position(n.Args[0].Shape, n.Args[1:], index); ok {
			return n.Args[0], at
		}
	}
	return nil, nil
}

// partAt returns the part of the concatenation n that provably holds index, or nil, and the index there.
func partAt(n *graph.Node, op graph.Concat, index []sym.Expr) (*graph.Node, []sym.Expr) {
	for _, part := range n.Args {
		if sym.Within(index[op.Axis], part.Shape[op.Axis]) {
			return part, index
		}
		index = graph.With(index, op.Axis, index[op.Axis].Sub(part.Shape[op.Axis]))
	}
	return nil, nil
}

func (s *symbolic) elements(nodes []*graph.Node, index []sym.Expr) (values []ratio, ok bool) {
	values = make([]ratio, len(nodes))
	for i, n := range nodes {
		if values[i], ok = s.element(n, index); !ok {
			return nil, false
		}
	}
	return values, true
}

// position returns where a Gather with these coordinates reads, if that is provably within shape.
func (s *symbolic) position(shape graph.Shape, coords []*graph.Node, index []sym.Expr) ([]sym.Expr, bool) {
	values, ok := s.elements(coords, index)
	at := lists.Each(values, ratio.truncate)
	for axis, i := range at {
		if !i.NonNegative() && i.Scale(-1).Offset(-1).NonNegative() {
			at[axis] = i.Add(shape[axis])
		}
		ok = ok && sym.Within(at[axis], shape[axis])
	}
	return at, ok
}

// fold reduces a whole list, such as a shape to its product, or finds the extreme of equal elements.
func (s *symbolic) fold(fn graph.Fn, n *graph.Node) (ratio, bool) {
	if x := n.Args[0]; graph.Is[graph.Splat](x) && (fn == graph.Min || fn == graph.Max) && x.Size().Offset(-1).NonNegative() {
		return s.element(x, graph.Coords(x.Shape))
	}
	values, ok := s.list(n.Args[0], 2*MaxRank)
	if !ok || len(values) == 0 || n.Size() != sym.One {
		return ratio{}, false
	}
	result := values[0]
	for _, v := range values[1:] {
		if result, ok = applyFn(fn, n.DType, []ratio{result, v}); !ok || !holds(n.DType, result) {
			return ratio{}, false
		}
	}
	return result, true
}

func (s *symbolic) spend(steps float64) {
	if s.steps += steps; s.steps > MaxEvaluationSteps {
		graph.Failf("computing shapes and attributes takes more than the limit of %d steps", MaxEvaluationSteps)
	}
}

// peek computes a constant node on whose value the graph will not depend, so refit may change it.
func (s *symbolic) peek(n *graph.Node) (*tensor.Tensor, error) {
	nodes := graph.Reachable(n)
	for _, step := range nodes {
		if LargestSize(step.Shape) > MaxEvaluated {
			return nil, fmt.Errorf("a shape or attribute is computed from a tensor of shape %v, above the limit of 2^24 elements", step.Shape)
		}
	}
	cost := budget.Estimate(nodes, nil)
	s.spend(cost.Steps)
	if err := budget.Memory.Check(cost.Memory, 0); err != nil {
		return nil, fmt.Errorf("computing a shape or attribute %w", err)
	}
	return eval.Constant(n)
}

// evaluate computes a constant node, which then cannot change.
func (s *symbolic) evaluate(n *graph.Node) (*tensor.Tensor, error) {
	if t, ok := s.evaluated[n]; ok {
		return t, nil
	}
	t, err := s.peek(n)
	if err != nil {
		return nil, err
	}
	if s.bake != nil {
		s.bake(n)
	}
	if s.kept += t.Len(); s.kept > 2*MaxEvaluated {
		clear(s.evaluated)
		s.kept = t.Len()
	}
	s.evaluated[n] = t
	return t, nil
}

// storedElement reads t at index. A symbolic index needs integers that rise evenly along each
// axis, as a buffer of positions does.
func storedElement(t *tensor.Tensor, index []sym.Expr) (ratio, bool) {
	shape := sym.Consts(t.Shape...)
	if offset, ok := sym.Linear(index, shape).Const(); ok && offset >= 0 && offset < int64(t.Len()) {
		return exactly(graph.Element(t, int(offset)))
	}
	if t.Len() == 0 || t.DType.IsFloat() || t.DType == tensor.Uint64 || math.Abs(t.Float(0)) > MaxElements {
		return ratio{}, false
	}
	formula, block := sym.Const(t.Int(0)), 1
	for axis, size := range slices.Backward(t.Shape) {
		if size == 1 {
			continue
		}
		// The first block is known to fit, so the others need only repeat it a step higher.
		step := t.Int(block) - t.Int(0)
		for i := block; i < block*int(size); i++ {
			if t.Int(i)-t.Int(i-block) != step || math.Abs(t.Float(i)) > MaxElements {
				return ratio{}, false
			}
		}
		formula, block = formula.Add(index[axis].Scale(step)), block*int(size)
	}
	return whole(formula), true
}
