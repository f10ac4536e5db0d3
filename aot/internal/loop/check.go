package loop

import (
	"errors"
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// Check reports the first nest that reads what no earlier kernel wrote, or is malformed.
func (p *Program) Check() error {
	written := map[*Buffer]bool{}
	for i, kernel := range p.Kernels {
		for _, n := range kernel {
			if err := p.checkNest(n, written); err != nil {
				return fmt.Errorf("kernel %d (%s): %w", i, Describe(p.Sources, n.Origins), err)
			}
		}
		for _, n := range kernel {
			for _, s := range n.Stores {
				written[s.Buffer] = true
			}
		}
	}
	return nil
}

func (p *Program) checkNest(n *Nest, written map[*Buffer]bool) error {
	if len(n.Stores) == 0 {
		return errors.New("it has no effect")
	}
	for _, v := range n.Values() {
		switch {
		case v.Op == Load && !v.Buffer.isGiven() && !written[v.Buffer]:
			return fmt.Errorf("it reads %q before that is written", v.Buffer.Name)
		case v.Op == Reduce && n.Kind != Reduction, v.Op == Result && !n.Kind.IsTemplate():
			return fmt.Errorf("a %v nest cannot compute %s", n.Kind, v.describe())
		}
	}
	for _, s := range n.Stores {
		if s.Buffer != nil && s.Buffer.isGiven() {
			return fmt.Errorf("it writes to %q", s.Buffer.Name)
		}
		loops := n.Axes
		if n.Kind == Reduction && s.Index.Uses(n.Inner) {
			loops = n.Domains()[0]
		}
		for _, v := range slices.Concat(s.Index.Vars(), s.Value.free) {
			if op, _, _ := v.Decompose(); op == sym.OpIndex && !slices.Contains(loops, v) && p.Pool.checked[v] == nil {
				return fmt.Errorf("a store depends on %v, which is not one of its loops", v)
			}
		}
	}
	return nil
}

func (b *Buffer) isGiven() bool { return b.Space == plan.Buffer_INPUT || b.Space == plan.Buffer_WEIGHT }
