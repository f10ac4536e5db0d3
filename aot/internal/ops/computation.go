package ops

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A computation is the float arithmetic that makes one element of a tensor from the dimensions.
type computation struct {
	fn    graph.Fn
	dtype tensor.DType
	args  []*computation
	// One without arguments is a formula that floats hold exactly, or else a number.
	formula *ratio
	number  float64
}

// maxComputationDepth bounds the tree, in which shared values repeat.
const maxComputationDepth = 8

// floatFunctions are those that IEEE 754 defines to the last bit. A float64 result that is then
// rounded to float32 is the float32 result.
var floatFunctions = map[graph.Fn]func(x, y float64) float64{
	graph.Add:  func(x, y float64) float64 { return x + y },
	graph.Sub:  func(x, y float64) float64 { return x - y },
	graph.Mul:  func(x, y float64) float64 { return x * y },
	graph.Div:  func(x, y float64) float64 { return x / y },
	graph.Min:  math.Min,
	graph.Max:  math.Max,
	graph.Neg:  func(x, _ float64) float64 { return -x },
	graph.Sqrt: func(x, _ float64) float64 { return math.Sqrt(x) },
	graph.Cast: func(x, _ float64) float64 { return x },
}

// computation returns that of n at index, or nil.
func (s *symbolic) computation(n *graph.Node, index []sym.Expr, depth int) *computation {
	if value, ok := s.element(n, index); ok && isExact(value) {
		return &computation{formula: &value}
	}
	if depth == 0 || (n.DType != tensor.Float32 && n.DType != tensor.Float64) {
		return nil
	}
	if splat, ok := n.Op.(graph.Splat); ok {
		return &computation{number: splat.Value.Float()}
	}
	if source, at := s.source(n, index); source != nil {
		return s.computation(source, at, depth)
	}
	if offset, fixed := sym.Linear(index, n.Shape).Const(); fixed && n.IsConstant() {
		if t, err := s.evaluate(n); err == nil && offset >= 0 && offset < int64(t.Len()) {
			return &computation{number: t.Float(int(offset))}
		}
	}
	op, isMap := n.Op.(graph.Map)
	if !isMap {
		return nil
	}
	x := &computation{fn: op.Fn, dtype: n.DType}
	for _, arg := range n.Args {
		x.args = append(x.args, s.computation(arg, index, depth-1))
	}
	if slices.Contains(x.args, nil) {
		return nil
	}
	if x.fn == graph.Pow && x.args[1].formula != nil && *x.args[1].formula == half {
		x.fn, x.args = graph.Sqrt, x.args[:1]
	}
	if floatFunctions[x.fn] == nil {
		return nil
	}
	return x
}

// dims returns the variables that x depends on.
func (x *computation) dims() (dims []sym.Expr) {
	all := slices.Concat(lists.Each(x.args, (*computation).dims)...)
	if x.formula != nil {
		all = x.formula.num.Vars()
	}
	for _, v := range all {
		if !slices.Contains(dims, v) {
			dims = append(dims, v)
		}
	}
	return dims
}

// compile returns x as a function of the sizes of dims.
func (x *computation) compile(dims []sym.Expr) func(sizes []int64) float64 {
	switch {
	case x.formula != nil:
		num, den := x.formula.num.Compile(dims, nil), float64(x.formula.den.Typical())
		return func(sizes []int64) float64 { return float64(num(sizes)) / den }
	case x.args == nil:
		return func([]int64) float64 { return x.number }
	}
	fn, first, second := floatFunctions[x.fn], x.args[0].compile(dims), func([]int64) float64 { return 0 }
	if len(x.args) > 1 {
		second = x.args[1].compile(dims)
	}
	if x.dtype == tensor.Float32 {
		return func(sizes []int64) float64 { return float64(float32(fn(first(sizes), second(sizes)))) }
	}
	return func(sizes []int64) float64 { return fn(first(sizes), second(sizes)) }
}

// ideal returns what x would be if nothing were rounded, and each number were the fraction that it stands for.
func (x *computation) ideal() (ratio, bool) {
	switch {
	case x.formula != nil:
		return *x.formula, true
	case x.args == nil:
		return simplest(x.number)
	}
	var operands []ratio
	for _, arg := range x.args {
		operand, ok := arg.ideal()
		if !ok || magnitude(operand.num) > 1<<28 || magnitude(operand.den) > 1<<28 { // so that nothing overflows
			return ratio{}, false
		}
		operands = append(operands, operand)
	}
	if a, b := operands[0], operands[len(operands)-1]; x.fn == graph.Min || x.fn == graph.Max {
		den := a.den.Mul(b.den)
		return applyFn(x.fn, x.dtype, []ratio{{a.num.Mul(b.den), den}, {b.num.Mul(a.den), den}})
	}
	return applyArithmetic(x.fn, x.dtype, operands)
}
