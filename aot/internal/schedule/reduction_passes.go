package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
)

// schedulePasses puts each fold and each store of elements in the first pass that knows its
// arguments. Each of sums is computed along with the maximum that it maps to.
func schedulePasses(elements, rows []loop.Store, sums map[*loop.Value]*loop.Value) []kernel.Pass {
	var passes []kernel.Pass
	at := func(i int) *kernel.Pass {
		for len(passes) <= i {
			passes = append(passes, kernel.Pass{})
		}
		return &passes[i]
	}
	sumOf := map[*loop.Value]*loop.Value{}
	for sum, peak := range sums {
		sumOf[peak] = sum
	}
	ready := map[*loop.Value]int{}
	for _, v := range loop.Reachable(loop.Stored(slices.Concat(elements, rows)), nil) {
		for _, arg := range v.Args {
			ready[v] = max(ready[v], ready[arg])
		}
		if v.Op == loop.Reduce && sums[v] == nil {
			p := at(ready[v])
			p.Folds, ready[v] = append(p.Folds, kernel.Fold{Value: v, Sum: sumOf[v]}), ready[v]+1
		}
	}
	for _, store := range elements {
		p := at(ready[store.Value])
		p.Stores = append(p.Stores, store)
	}
	return passes
}

// softmaxSums maps each sum of exp(x - max(x)) to its maximum.
func softmaxSums(values []*loop.Value) map[*loop.Value]*loop.Value {
	sums := map[*loop.Value]*loop.Value{}
	for _, v := range values {
		if v.Op != loop.Reduce || v.Fn != graph.Add || kernel.ValueType(v.DType) != "float" {
			continue
		}
		if exp := v.Operands()[0]; exp.Is(graph.Exp) && exp.Operands()[0].Is(graph.Sub) {
			x, peak := exp.Operands()[0].Operands()[0], exp.Operands()[0].Operands()[1]
			if peak.Op == loop.Reduce && peak.Fn == graph.Max && peak.Operands()[0] == x {
				sums[v] = peak
			}
		}
	}
	return sums
}
