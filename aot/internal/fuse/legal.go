package fuse

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// Beyond these a kernel runs short of registers or parameters.
const (
	maxValues  = 512
	maxBuffers = 32
	maxReduces = 8
)

// legal returns one nest with the effects of first and then last, or the reason why there is none.
// One of them, the host, keeps its loops; the guest's body moves into them.
func (f *fuser) legal(first, last *task) (merged *loop.Nest, reason string) {
	a, b := first.nests[0], last.nests[0]
	host, guest := a, b
	switch {
	case loop.Is[loop.Call](a) || loop.Is[loop.Call](b):
		return nil, "a user's kernel is launched as it is"
	case a.IsScatter() || b.IsScatter():
		return nil, "a scatter needs all of its buffer to be written first"
	case loop.Is[loop.Pointwise](b):
		a = f.grouped(a, b)
		host = a
	case loop.Is[loop.Pointwise](a):
		host, guest = b, a
	case !loop.Is[loop.Reduction](a) || !loop.Is[loop.Reduction](b):
		return nil, fmt.Sprintf("a %v and a %v cannot share their loops", a.Kind, b.Kind)
	}
	for _, v := range loop.Reachable(b.Operands, nil) {
		if v.Op == loop.Load && slices.Contains(first.writes, v.Buffer) {
			return nil, fmt.Sprintf("a %v reads its operands from memory", b.Kind)
		}
	}
	if _, blocked := f.between(first, last); blocked {
		return nil, "another kernel must run between them"
	}
	reason = "their loops have different sizes"
	for _, alignment := range alignments(host, guest) {
		var stores []loop.Store
		if stores, reason = f.join(a, b, guest, alignment); reason != "" {
			continue
		}
		merged := *host
		merged.Origins = graph.MergeOrigins(a.Origins, b.Origins)
		merged.Stores = slices.DeleteFunc(stores, func(s loop.Store) bool { return f.isPrivate(s.Buffer, first, last) })
		if isTooLarge(&merged) {
			return nil, "the kernel would be too large"
		}
		return &merged, ""
	}
	return nil, reason
}

// An alignment gives the guest's loop variables in terms of the host's.
type alignment struct {
	subst sym.Substitution
	// Two indices that it was made to equate, which may not simplify to one expression.
	same [2]sym.Expr
}

// alignments lists one-to-one maps between the points of the nests: those that make both touch the
// same element of some buffer, and the one that keeps their order.
func alignments(host, guest *loop.Nest) []alignment {
	if loop.Is[loop.Reduction](guest) {
		if host.Inner == guest.Inner && host.Axes[0] == guest.Axes[0] {
			return []alignment{{}}
		}
		return nil
	}
	var found []alignment
	add := func(subst sym.Substitution, same [2]sym.Expr) {
		if i := guest.Axes[0]; !slices.ContainsFunc(found, func(a alignment) bool { return a.subst[i] == subst[i] }) {
			found = append(found, alignment{subst, same})
		}
	}
	for _, domain := range host.Domains() {
		if loop.Size(domain) != loop.Size(guest.Axes) {
			continue
		}
		hosts := slices.DeleteFunc(host.Accesses(), func(a loop.Access) bool {
			_, onto := a.Index.Invert(sym.Expr{}, domain...)
			return !onto
		})
		for _, own := range guest.Accesses() {
			for _, other := range hosts {
				if own.Buffer != other.Buffer {
					continue
				}
				if subst, ok := own.Index.Invert(other.Index, guest.Axes...); ok {
					add(subst, [2]sym.Expr{own.Index.Subst(subst), other.Index})
				}
			}
		}
		add(sym.Substitution{guest.Axes[0]: loop.Position(domain)}, [2]sym.Expr{})
	}
	return found
}

// join returns the stores of a and then b, in the host's loops. Whatever b loads that a stores, it
// must get from the same point of the loops, where it is still in a register.
func (f *fuser) join(a, b, guest *loop.Nest, align alignment) (stores []loop.Store, reason string) {
	earlier, later := a.Stores, f.pool.Rewriter(align.subst)
	if guest == a {
		earlier, later = later.Stores(a.Stores), f.pool.Rewriter(nil)
	}
	later.Rule = func(v *loop.Value) *loop.Value {
		if v.Op != loop.Load || !slices.Contains(a.Writes(), v.Buffer) {
			return v
		}
		for _, s := range earlier {
			same := s.Index == v.Index || align.same == [2]sym.Expr{v.Index, s.Index} || align.same == [2]sym.Expr{s.Index, v.Index}
			if s.Buffer == v.Buffer && same && v.Mask.Always() {
				return s.Value
			}
		}
		reason = fmt.Sprintf("%q is read where another thread writes it", v.Buffer.Name)
		return v
	}
	stores = slices.Concat(earlier, later.Stores(b.Stores))
	return stores, reason
}

// isPrivate reports whether buffer only carries data from first to last.
func (f *fuser) isPrivate(buffer *loop.Buffer, first, last *task) bool {
	return buffer != nil && buffer.Space == plan.Buffer_ARENA && buffer.Replaces == nil && f.outside[buffer] == 0 &&
		slices.Contains(first.writes, buffer) && slices.Equal(f.readers[buffer], []*task{last})
}

func isTooLarge(n *loop.Nest) bool {
	values := n.Values()
	size := len(values)
	reduces := slices.DeleteFunc(values, func(v *loop.Value) bool { return v.Op != loop.Reduce })
	return size > maxValues || len(reduces) > maxReduces || len(n.Reads())+len(n.Stores) > maxBuffers
}
