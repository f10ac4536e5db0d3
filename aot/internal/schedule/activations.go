package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/tensor"
)

// withQuickActivations uses the quick functions for GELU and SiLU in a nest that stores only 16-bit floats and
// quantized bytes, whose rounding is hundreds of times coarser. With libdevice's, arithmetic would
// limit such a kernel.
func (s *scheduler) withQuickActivations(n *loop.Nest) *loop.Nest {
	if !s.Policy.FastMath && slices.ContainsFunc(n.Stores, isFine) {
		return n
	}
	r := s.Pool.Rewriter(nil)
	r.Rule = quickener{s.Pool, map[*loop.Value]*loop.Value{}}.rule
	quick := *n
	quick.Stores = r.Stores(n.Stores)
	return &quick
}

// A quickener rewrites 1 + erf as twice a step. It moves that factor out of each product, until it meets a GELU's half.
type quickener struct {
	*loop.Pool
	halves map[*loop.Value]*loop.Value // of the values that it has doubled
}

func (q quickener) rule(v *loop.Value) *loop.Value {
	if v.Op != loop.Apply || graph.Arithmetic(v.DType) != tensor.Float32 {
		return v
	}
	if v.Is(graph.Sigmoid) {
		return q.Apply(kernel.QuickSigmoid, v.DType, v.Args[0])
	}
	for i, arg := range v.Args {
		switch other := v.Args[len(v.Args)-1-i]; {
		case v.Is(graph.Add) && isConstant(other, 1) && arg.Is(graph.Tanh):
			return q.Apply(kernel.OnePlusTanh, v.DType, arg.Args[0])
		case v.Is(graph.Add) && isConstant(other, 1) && arg.Is(graph.Erf):
			return q.twice(q.erfStep(arg.Args[0]))
		case v.Is(graph.Mul) && q.halves[arg] != nil:
			return q.timesTwice(other, q.halves[arg])
		}
	}
	return v
}

func (q quickener) twice(v *loop.Value) *loop.Value {
	doubled := q.Apply(graph.Mul, v.DType, v, q.Const(graph.Float(v.DType, 2)))
	q.halves[doubled] = v
	return doubled
}

func (q quickener) timesTwice(x, v *loop.Value) *loop.Value {
	if isConstant(x, 0.5) {
		return v
	}
	if i := slices.IndexFunc(x.Args, func(a *loop.Value) bool { return isConstant(a, 0.5) }); x.Is(graph.Mul) && i >= 0 {
		return q.Apply(graph.Mul, v.DType, x.Args[1-i], v)
	}
	return q.twice(q.Apply(graph.Mul, v.DType, x, v))
}

// erfStep returns (1 + erf(x)) / 2. The polynomial takes a constant factor of x, if its powers stay in range.
func (q quickener) erfStep(x *loop.Value) *loop.Value {
	slope := 1.0
	if (x.Is(graph.Mul) || x.Is(graph.Div)) && x.Args[1].Op == loop.Const {
		if c := x.Args[1].Const.Float(); c > 1.0/16 && c < 16 {
			if slope = c; x.Is(graph.Div) {
				slope = 1 / c
			}
			x = x.Args[0]
		}
	}
	return q.Apply(kernel.ErfStep, x.DType, x, q.Const(graph.Float(tensor.Float32, slope)))
}

func isConstant(v *loop.Value, x float64) bool { return v.Op == loop.Const && v.Const.Float() == x }

// isFine reports whether store keeps more than 16 bits of a float.
func isFine(store loop.Store) bool {
	return store.Buffer == nil || (!kernel.IsNarrow(store.Buffer.DType) && !isQuantization(store.Value))
}

// withQuickSoftmax uses the quick exponential for a softmax whose stores are as coarse. It flushes the tiniest
// terms to 0, which a logarithm would show.
func (s *scheduler) withQuickSoftmax(stores []loop.Store) []loop.Store {
	values := loop.Reachable(loop.Stored(stores), nil)
	if slices.ContainsFunc(stores, isFine) || slices.ContainsFunc(values, func(v *loop.Value) bool { return v.Is(graph.Log) }) {
		return stores
	}
	r := s.Pool.Rewriter(nil)
	for sum := range softmaxSums(values) {
		exp := sum.Args[0]
		r.Replace(exp, s.Pool.Apply(kernel.QuickExp, exp.DType, exp.Args[0]))
	}
	return r.Stores(stores)
}
