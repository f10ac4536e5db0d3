package cuda

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

func (p *printer) pointwise(b *kernel.Pointwise) {
	// A tail may have a block to itself.
	inside := p.below(b.Vector, b.Repeats*kernel.BlockThreads)
	if b.Tail != nil {
		inside = b.Vector.Name() + " < " + p.index(b.Vector.Extent())
	}
	switch s := p.newScope(b.Split); {
	case b.Vector.IsZero():
		p.when("thread == 0", func() { s.run(b.Stores, nil, nil) })
	case b.Repeats == 1:
		p.declare(b.Vector, "block * %d + thread", kernel.BlockThreads)
		p.when(inside, func() { s.run(b.Stores, nil, nil) })
	default:
		p.unrolled("j", b.Repeats, func() {
			p.declare(b.Vector, "(block * %d + j) * %d + thread", b.Repeats, kernel.BlockThreads)
			s.inner(p.guardOf(inside)).run(b.Stores, nil, nil)
		})
	}
	if b.Tail != nil {
		p.braces(fmt.Sprintf("if (block == 0 && thread < %s)", p.index(b.Of.Extent().Mod(sym.Const(b.Lanes)))), func() {
			p.declare(b.Of, "%s + thread", p.index(b.Vector.Extent().Scale(b.Lanes)))
			p.scalarScope().run(b.Tail, nil, nil)
		})
	}
}

func (p *printer) coarsened(b *kernel.Coarsened) {
	s, across := p.newScope(b.Split), p.operand(b.Across())
	p.declare(b.Vector, "block %% %s * %d + thread", across, kernel.BlockThreads)
	p.when(p.below(b.Vector, kernel.BlockThreads), func() {
		s.keep(b.Shared)
		p.unrolled("j", b.Rows, func() {
			p.declare(b.Row, "block / %s * %d + j", across, b.Rows)
			s.inner(p.guardOf(p.below(b.Row, b.Rows))).run(b.Stores, nil, nil)
		})
	})
}
