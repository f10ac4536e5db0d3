package schedule

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
)

// TMA beats plain loads only for 16-bit elements, whose boxes are as large as a plain tile.
const (
	boxElementBytes = 2
	boxLineBytes    = kernel.TileSide * boxElementBytes // the width of the swizzle
	boxAlignment    = 1024                              // of the swizzle's pattern
	boxL2Promotion  = 256
)

// chooseBoxes returns a box for each access of n that varies within a tile, if TMA can move them all.
func (s *scheduler) chooseBoxes(n *loop.Nest, t tiling) (boxes []kernel.Box, ok bool) {
	if !s.Target.TMA || !s.Policy.Enabled(policy.TMA) || !s.alone {
		return nil, false
	}
	refuse := func(format string, args ...any) ([]kernel.Box, bool) {
		s.Explainf(policy.TMA, "no descriptors: "+format, args...)
		return nil, false
	}
	// TMA fills what lies outside a tensor with zeros, and those are computed on too.
	if slices.ContainsFunc(n.Stores, func(store loop.Store) bool { return store.Fault != nil }) ||
		slices.ContainsFunc(n.Values(), func(v *loop.Value) bool { return v.Fault != nil }) {
		return refuse("it checks its values")
	}
	// TMA is several times slower on the lines of a box that hang over an edge.
	x, y := t.X.Extent(), t.Y.Extent()
	if 32*x.Mul(y).Typical() < 31*x.RoundUp(kernel.TileSide).Mul(y.RoundUp(kernel.TileSide)).Typical() {
		return refuse("too many of its tiles are partial")
	}
	for _, a := range n.Accesses() {
		usesX, usesY := a.Index.Uses(t.X), a.Index.Uses(t.Y)
		if !usesX && !usesY {
			continue
		}
		m, ok := kernel.Describe(a, n.Axes...)
		if !ok || a.Buffer.DType.Size() != boxElementBytes {
			return refuse("%q does not have 16-bit elements and aligned strides", a.Buffer.Name)
		}
		x, y := m.Dimension(t.X), m.Dimension(t.Y)
		if (usesX && x < 0) || (usesY && y < 0) || (x != 0 && y != 0) || (a.Load == nil && x != 0) {
			return refuse("%q is not contiguous along a side of the tile", a.Buffer.Name)
		}
		m.Box[0], m.Box[max(x, y)], m.L2PromotionBytes = kernel.TileSide, kernel.TileSide, boxL2Promotion
		box := kernel.Box{TensorMap: m, Load: a.Load, Bytes: boxLineBytes}
		if usesX && usesY {
			m.SwizzleBytes, box.Bytes = boxLineBytes, kernel.TileSide*boxLineBytes
		}
		boxes = append(boxes, box)
	}
	if len(boxes)*kernel.TileSide*boxLineBytes > target.PlainSharedBytes {
		return refuse("its %d boxes take too much shared memory", len(boxes))
	}
	s.Explainf(policy.TMA, "its %d tiled accesses go through descriptors", len(boxes))
	return boxes, true
}

// boxed places the boxes in shared memory, after the barrier.
func (s *scheduler) boxed(n *loop.Nest, t tiling, boxes []kernel.Box) *kernel.Boxed {
	// The last vector may hang over the edge, where TMA clips it.
	lanes := kernel.LanesOf(boxes[0].Buffer.DType)
	split := kernel.Split{Of: t.X, Vector: sym.Index("x_vec", t.X.Extent().CeilDiv(lanes)), Lane: sym.Index("lane", sym.Const(lanes)), Lanes: lanes}
	r, offset := s.Pool.Rewriter(split.Subst()), boxAlignment
	for i := range boxes {
		b := &boxes[i]
		if b.Load != nil {
			b.Load = r.Value(b.Load)
		}
		b.Offset, offset = offset, offset+max(b.Bytes, boxAlignment)
	}
	s.useShared(offset)
	return &kernel.Boxed{Tiling: t.Tiling, AlongX: split, Boxes: boxes, Stores: r.Stores(n.Stores)}
}
