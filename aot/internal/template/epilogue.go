package template

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/tensor"
)

// EpilogueLanes returns the widest vectors that tile n's last axis and leave contiguous stores whole.
func (c *Context) EpilogueLanes(n *loop.Nest) int64 {
	col, epilogue := n.Axes[len(n.Axes)-1], &loop.Nest{Kind: loop.Pointwise{}, Axes: n.Axes, Stores: n.Stores}
	contiguous, _ := kernel.ContiguousIn(epilogue.Accesses(), col)
	for lanes := int64(kernel.MaxLanes); lanes > 1 && c.Policy.Enabled(policy.Vectorize); lanes /= 2 {
		breaks := func(a loop.Access) bool { return a.Load == nil && !kernel.SplitLoop(col, lanes).Vectorizes(a) }
		if col.Extent().MultipleOf(lanes) && !slices.ContainsFunc(contiguous, breaks) {
			return lanes
		}
	}
	return 1
}

// Epilogue returns the hook that takes so many neighbouring results along n's last axis, and does n's stores.
func (c *Context) Epilogue(n *loop.Nest, results int, accumulator tensor.DType, params ...string) *kernel.Epilogue {
	group := n.ResultsPerPoint()
	cols := kernel.SplitLoop(n.Axes[len(n.Axes)-1], int64(results)/group)
	return &kernel.Epilogue{
		Params: params, Split: cols, Group: group, Accumulator: accumulator,
		First: loop.Position(n.Axes).Subst(cols.Subst()).Sub(cols.Lane).Scale(group), Stores: c.Pool.Rewriter(cols.Subst()).Stores(n.Stores),
	}
}

// Instructions estimates what computing roots costs for each element.
func Instructions(roots ...*loop.Value) int {
	const libdeviceCall, quickCall = 24, 8
	total := 0
	for _, v := range loop.Reachable(roots, nil) {
		switch {
		case v.Is(kernel.ErfStep) || v.Is(kernel.OnePlusTanh) || v.Is(kernel.QuickSigmoid):
			total += quickCall
		case v.Op == loop.Apply && !v.Fn.IsCheap():
			total += libdeviceCall
		case v.Op == loop.Apply && !v.Is(graph.Retype):
			total++
		}
	}
	return total
}
