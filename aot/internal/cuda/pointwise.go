package cuda

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// residentThreads is about how many threads a large device runs at once.
const residentThreads = 1 << 18

func (e *emitter) pointwise(n *loop.Nest) (blocks sym.Expr) {
	if t, ok := e.chooseTiling(n); ok {
		return e.tiled(n, t)
	}
	if c, ok := e.chooseCoarsening(n); ok {
		return e.coarsened(n, c)
	}
	i := n.Axes[0]
	if i.IsZero() {
		e.when("thread == 0", func() { e.newScope(splitLoop(i, 1)).run(n.Stores, nil, nil) })
		return sym.One
	}
	s := e.chooseSplit(n.Accesses(), i, true)
	stores, repeats := e.program.Pool.Rewriter(s.subst()).Stores(n.Stores), int64(1)
	if s.vector.Extent().Typical() >= 4*residentThreads {
		// The memory system needs more in flight than one access a thread.
		repeats = max(2, 4/s.lanes)
	}
	// A tail may have a block to itself.
	inside := e.below(s.vector, repeats*blockThreads)
	if !i.Extent().MultipleOf(s.lanes) {
		inside = s.vector.Name() + " < " + e.index(s.vector.Extent())
	}
	switch {
	case s.vector.IsZero():
		e.when("thread == 0", func() { e.newScope(s).run(stores, nil, nil) })
	case repeats == 1:
		e.declare(s.vector, "block * %d + thread", blockThreads)
		e.when(inside, func() { e.newScope(s).run(stores, nil, nil) })
	default:
		e.unrolled("j", repeats, func() {
			e.declare(s.vector, "(block * %d + j) * %d + thread", repeats, blockThreads)
			e.newScope(s).inner(e.guardOf(inside)).run(stores, nil, nil)
		})
	}
	if size := i.Extent(); !size.MultipleOf(s.lanes) {
		e.braces(fmt.Sprintf("if (block == 0 && thread < %s)", e.index(size.Mod(sym.Const(s.lanes)))), func() {
			e.declare(i, "%s + thread", e.index(s.vector.Extent().Scale(s.lanes)))
			e.newScope(splitLoop(i, 1)).run(n.Stores, nil, nil)
		})
	}
	e.measure(i.Extent())
	return i.Extent().CeilDiv(s.lanes * repeats * blockThreads)
}

// guardOf names a condition, which may be "".
func (e *emitter) guardOf(condition string) string {
	if condition == "" {
		return ""
	}
	e.linef("const bool inside = %s;", condition)
	return "inside"
}
