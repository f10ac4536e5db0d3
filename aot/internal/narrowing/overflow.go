package narrowing

import (
	"cmp"
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// outOfRange finds the constants that narrow cannot hold and what is computed from them, up to a
// function that bounds its result: a mask of -1e12 is harmless once it has been through softmax.
func (a *Analysis) outOfRange(narrow tensor.DType) Needs {
	largest := float64(largestHalf)
	if narrow == tensor.BFloat16 {
		largest = 0x1.fep127
	}
	huge := func(v float64) bool { return math.Abs(v) > largest && !math.IsInf(v, 0) }
	needs := Needs{}
	for _, n := range a.nodes {
		if !isWide(n) {
			continue
		}
		args, beyond := a.sourcesOf(n), false
		switch op := n.Op.(type) {
		case graph.Splat:
			beyond = huge(op.Value.Float())
		case graph.View:
			beyond = huge(op.Fill.Float())
		case graph.Weight:
			s, isVector := a.spreadOf(n), slices.Contains(n.Shape, n.Size())
			beyond = huge(s.peak) || (narrow == tensor.Float16 && s.underflows() && !isVector)
		case graph.Map:
			switch op.Fn {
			case graph.Exp, graph.Tanh, graph.Sigmoid, graph.Erf, graph.Sin, graph.Cos:
				args = nil
			case graph.Min, graph.Max:
				args = slices.DeleteFunc(slices.Clone(args), func(arg *graph.Node) bool {
					bound, ok := arg.Op.(graph.Splat)
					return ok && (bound.Value.Float() < 0) == (op.Fn == graph.Max)
				})
			}
		}
		var cause *graph.Node
		for _, arg := range args {
			cause = cmp.Or(cause, needs[arg])
		}
		if beyond {
			cause = n
		}
		if cause != nil {
			needs[n] = cause
		}
	}
	return needs
}
