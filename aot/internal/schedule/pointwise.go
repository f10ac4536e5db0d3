package schedule

import (
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

func (s *scheduler) pointwise(n *loop.Nest) kernel.Part {
	if t, ok := s.chooseTiling(n); ok {
		return s.tiled(n, t)
	}
	if c, ok := s.chooseCoarsening(n); ok {
		return s.coarsened(n, c)
	}
	i := n.Axes[0]
	p := &kernel.Pointwise{Split: kernel.SplitLoop(i, 1), Repeats: 1, Stores: n.Stores}
	if !i.IsZero() {
		p.Split = s.chooseSplit(n.Accesses(), i, true)
		p.Stores = s.Pool.Rewriter(p.Subst()).Stores(n.Stores)
	}
	if p.Vector.Extent().Typical() >= 4*target.ResidentThreads {
		// The memory system needs more in flight than one access a thread.
		p.Repeats = max(2, 4/p.Lanes)
	}
	if !i.Extent().MultipleOf(p.Lanes) {
		p.Tail = n.Stores
	}
	return kernel.Part{Blocks: i.Extent().CeilDiv(p.Lanes * p.Repeats * kernel.BlockThreads), Body: p}
}

// rewritten returns n with its loop replaced by axes, which subst relates to it.
func (s *scheduler) rewritten(n *loop.Nest, subst sym.Substitution, axes ...sym.Expr) (*loop.Nest, *loop.Rewriter) {
	r := s.Pool.Rewriter(subst)
	return &loop.Nest{Kind: loop.Pointwise{}, Axes: axes, Stores: r.Stores(n.Stores)}, r
}
