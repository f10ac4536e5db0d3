package eval

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// findSpares gives a map the operand, if it has one, whose memory nothing else sees. A chain of
// maps then stays in one array, and in the cache.
func (w *walker) findSpares(computed, roots []*graph.Node) map[*graph.Node]*graph.Node {
	uses, spares := map[*graph.Node]int{}, map[*graph.Node]*graph.Node{}
	for _, n := range roots {
		uses[n]++
	}
	for _, n := range computed {
		for _, arg := range n.Args {
			uses[arg]++
		}
	}
	for _, n := range computed {
		if !graph.Is[graph.Map](n) {
			continue
		}
		// What is computed outside a loop is read on every trip.
		if i := slices.IndexFunc(n.Args, func(arg *graph.Node) bool {
			return uses[arg] == 1 && arg.DType == n.DType && w.Of[arg] == w.Of[n] && !w.given.Has(arg) && ownsItsMemory(arg)
		}); i >= 0 {
			spares[n] = n.Args[i]
		}
	}
	return spares
}

// ownsItsMemory reports whether n's value is always a new array, row-major but for broadcast axes.
func ownsItsMemory(n *graph.Node) bool {
	switch op := n.Op.(type) {
	case graph.MatMul, graph.Conv:
		return true
	case graph.Map:
		if op.Fn == graph.Cast {
			return n.DType.IsFloat() != n.Args[0].DType.IsFloat()
		}
		return op.Fn != graph.Retype && op.Fn != graph.Bitcast
	}
	return false
}

// reuse is like newArray, but takes the memory of spare if that is just the size. Its elements
// then lie where the result's will, since an operand is broadcast wherever the result is.
func reuse(spare *array, dtype tensor.DType, shape []int) *array {
	if spare == nil || spare.dtype != dtype || len(spare.data) != product(shape)*dtype.Size() {
		return newArray(dtype, shape)
	}
	return spare.window(0, shape, rowMajor(shape))
}
