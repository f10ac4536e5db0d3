package ops

// This file finds formulas for sizes that pass through float arithmetic. Floats round at every
// step, so a formula counts only once it has agreed with them at every size in range.

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/lists"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

const (
	mostSizesTried = 1 << 20
	mostSteps      = 32 // at which a formula changes
)

// roundings are the functions that make a whole number of a float, on floats and on fractions.
var roundings = map[graph.Fn]struct {
	float    func(float64) float64
	fraction func(ratio) sym.Expr
}{
	graph.Floor: {math.Floor, ratio.floor},
	graph.Ceil:  {math.Ceil, ratio.ceil},
	graph.Round: {math.RoundToEven, ratio.round},
	graph.Cast:  {math.Trunc, ratio.truncate},
}

// rounded returns the element at index of n, if n makes whole numbers of floats.
func (s *symbolic) rounded(n *graph.Node, fn graph.Fn, index []sym.Expr) (ratio, bool) {
	rounding, rounds := roundings[fn]
	if !rounds || (fn == graph.Cast && !isInteger(n.DType)) {
		return ratio{}, false
	}
	x := s.computation(n.Args[0], index, maxComputationDepth)
	if x == nil {
		return ratio{}, false
	}
	dims, count := x.dims(), 1.0
	for _, dim := range dims {
		if op, _, _ := dim.Decompose(); op != sym.OpDim {
			return ratio{}, false
		}
		count *= float64(dim.Range().Max - dim.Range().Min + 1)
	}
	if count > mostSizesTried {
		return ratio{}, false
	}
	s.spend(count)
	float := x.compile(dims)
	size := sizeFunction{dims, func(sizes []int64) float64 { return rounding.float(float(sizes)) }}

	if ideal, ok := x.ideal(); ok {
		nudged := func(by sym.Expr) sym.Expr {
			return rounding.fraction(ratio{ideal.num.Scale(4).Add(by), ideal.den.Scale(4)})
		}
		if plain := rounding.fraction(ideal); size.equals(plain) {
			return whole(plain), true
		} else if nudge, ok := size.steps(nudged, 0, -1, 1); ok {
			return whole(size.bounded(nudged(nudge))), true
		}
	}
	if staircase, ok := size.staircase(); ok {
		return whole(size.bounded(staircase)), true
	}
	if root, ok := x.wholeRoot(fn); ok && size.equals(root) {
		return whole(size.bounded(root)), true
	}
	return ratio{}, false
}

// A sizeFunction gives a whole number for each combination of the dimensions' sizes.
type sizeFunction struct {
	dims []sym.Expr
	at   func(sizes []int64) float64
}

// all yields every combination, in one slice that it changes.
func (f sizeFunction) all(yield func(sizes []int64) bool) {
	sizes := lists.Each(f.dims, func(dim sym.Expr) int64 { return dim.Range().Min })
	for yield(sizes) {
		i := 0
		for ; i < len(sizes) && sizes[i] == f.dims[i].Range().Max; i++ {
			sizes[i] = f.dims[i].Range().Min
		}
		if i == len(sizes) {
			return
		}
		sizes[i]++
	}
}

func (f sizeFunction) equals(formula sym.Expr) bool {
	value := formula.Compile(f.dims, nil)
	for sizes := range f.all {
		if float64(value(sizes)) != f.at(sizes) {
			return false
		}
	}
	return true
}

// bounded returns f's formula in a form whose range is plain to the prover.
func (f sizeFunction) bounded(formula sym.Expr) sym.Expr {
	least, most := math.Inf(1), math.Inf(-1)
	for sizes := range f.all {
		value := f.at(sizes)
		least, most = min(least, value), max(most, value)
	}
	return clamp(formula, sym.Const(int64(least)), sym.Const(int64(most)))
}

// steps returns a step function of f's one dimension, among the levels, that makes formula equal f.
// Each step holds for as many sizes as it can.
func (f sizeFunction) steps(formula func(level sym.Expr) sym.Expr, levels ...int64) (sym.Expr, bool) {
	if len(f.dims) != 1 {
		return sym.Expr{}, false
	}
	values := lists.Each(levels, func(level int64) func([]int64) int64 { return formula(sym.Const(level)).Compile(f.dims, nil) })
	return stepFunction(f.dims[0], func(from int64) (level, end int64) {
		end = from
		for i, value := range values {
			if reach := f.runFrom(from, value); reach > end {
				level, end = levels[i], reach
			}
		}
		return level, end
	})
}

// staircase writes f as a sum of steps, if it has one dimension and few values.
func (f sizeFunction) staircase() (sym.Expr, bool) {
	if len(f.dims) != 1 {
		return sym.Expr{}, false
	}
	return stepFunction(f.dims[0], func(from int64) (level, end int64) {
		if value := f.at([]int64{from}); math.Abs(value) <= MaxElements {
			return int64(value), f.runFrom(from, func([]int64) int64 { return int64(value) })
		}
		return 0, from
	})
}

// runFrom returns the first size, not below from, at which value differs from f or the range has ended.
func (f sizeFunction) runFrom(from int64, value func([]int64) int64) int64 {
	at, last := []int64{from}, f.dims[0].Range().Max
	for at[0] <= last && float64(value(at)) == f.at(at) {
		at[0]++
	}
	return at[0]
}

// stepFunction joins the levels that run gives, each with the size after its last, over n's whole range.
func stepFunction(n sym.Expr, run func(from int64) (level, end int64)) (sum sym.Expr, ok bool) {
	from, last := n.Range().Min, int64(0)
	for range mostSteps {
		level, end := run(from)
		if end == from {
			break
		}
		if sum = sum.Add(isPositive(n.Offset(1 - from)).Scale(level - last)); end > n.Range().Max {
			return sum, true
		}
		from, last = end, level
	}
	return sum, false
}

// wholeRoot suggests a formula for x rounded by fn, if x is a square root.
func (x *computation) wholeRoot(fn graph.Fn) (sym.Expr, bool) {
	if len(x.args) == 0 || x.fn != graph.Sqrt {
		return sym.Expr{}, false
	}
	square, ok := x.args[0].ideal()
	switch {
	case !ok:
		return sym.Expr{}, false
	case fn == graph.Ceil:
		return floorOfRoot(square.ceil().Offset(-1)).Offset(1), true
	case fn == graph.Round:
		return floorOfRoot(square.mul(whole(sym.Const(4))).floor()).CeilDiv(2), true
	}
	return floorOfRoot(square.floor()), true
}

// floorOfRoot takes a step of Newton's method from the lowest of the root's tangents at the powers
// of four. That is enough up to about 2^16.
func floorOfRoot(n sym.Expr) sym.Expr {
	_, most := n.Bounds()
	guess := n.CeilDiv(2)
	for root := int64(2); root*root < 4*min(most, MaxElements); root *= 2 {
		guess = sym.Min(guess, n.Offset(root*root).Div(sym.Const(2*root)))
	}
	guess = sym.Max(guess, sym.One)
	guess = sym.Max(guess.Add(n.Div(guess)).Div(sym.Const(2)), sym.One)
	return sym.Min(guess, n.Div(guess))
}

// fractionalLength returns the length of a Range of floats, which is worked out in float64.
func (c *call) fractionalLength(start, limit, delta *graph.Node) *graph.Node {
	steps := c.div(c.Cast(c.sub(limit, start), tensor.Float64), c.Cast(delta, tensor.Float64))
	return c.Cast(c.Map(graph.Ceil, steps), tensor.Int64)
}

// areExact reports whether each of the scalars has a formula that its type holds without rounding.
func (c *call) areExact(scalars ...*graph.Node) bool {
	values, ok := c.symbolic.elements(scalars, nil)
	return ok && !slices.ContainsFunc(values, func(r ratio) bool { return !isExact(r) })
}
