package cuda

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// TMA beats plain loads only for 16-bit elements, whose boxes are as large as a plain tile.
const (
	boxElementBytes = 2
	boxLineBytes    = tileSide * boxElementBytes // the width of the swizzle
	boxAlignment    = 1024                       // of the swizzle's pattern
	boxL2Promotion  = 256
)

// A box is the part of one access that a tile covers: a square, or one line for a broadcast.
type box struct {
	loop.Access
	*TensorMap
	name string
}

// chooseBoxes returns a box for each access of n that varies within a tile, if TMA can move them all.
func (e *emitter) chooseBoxes(n *loop.Nest, t tiling) (boxes []*box, ok bool) {
	e.Portable = false
	if !HasTMA(e.arch) || !e.policy.Enabled(policy.TMA) || !e.alone() {
		return nil, false
	}
	refuse := func(format string, args ...any) ([]*box, bool) {
		e.explainf(policy.TMA, "no descriptors: "+format, args...)
		return nil, false
	}
	// TMA fills what lies outside a tensor with zeros, and those are computed on too.
	if slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.Fault != nil }) ||
		slices.ContainsFunc(n.Values(), func(v *loop.Value) bool { return v.Fault != nil }) {
		return refuse("it checks its values")
	}
	// TMA is several times slower on the lines of a box that hang over an edge.
	x, y := t.x.Extent(), t.y.Extent()
	if 32*x.Mul(y).Typical() < 31*x.RoundUp(tileSide).Mul(y.RoundUp(tileSide)).Typical() {
		return refuse("too many of its tiles are partial")
	}
	for _, a := range n.Accesses() {
		usesX, usesY := a.Index.Uses(t.x), a.Index.Uses(t.y)
		if !usesX && !usesY {
			continue
		}
		m, ok := describe(a, n.Axes...)
		if !ok || a.Buffer.DType.Size() != boxElementBytes {
			return refuse("%q does not have 16-bit elements and aligned strides", a.Buffer.Name)
		}
		x, y := m.dimension(t.x), m.dimension(t.y)
		if (usesX && x < 0) || (usesY && y < 0) || (x != 0 && y != 0) || (a.Load == nil && x != 0) {
			return refuse("%q is not contiguous along a side of the tile", a.Buffer.Name)
		}
		m.Box[0], m.Box[max(x, y)], m.L2PromotionBytes = tileSide, tileSide, boxL2Promotion
		if usesX && usesY {
			m.SwizzleBytes = boxLineBytes
		}
		boxes = append(boxes, &box{Access: a, TensorMap: m})
	}
	if len(boxes)*tileSide*boxLineBytes > maxTileBytes {
		return refuse("its %d boxes take too much shared memory", len(boxes))
	}
	e.explainf(policy.TMA, "its %d tiled accesses go through descriptors", len(boxes))
	return boxes, true
}

func (b *box) bytes() int {
	if b.SwizzleBytes == 0 {
		return boxLineBytes
	}
	return tileSide * boxLineBytes
}

// at prints the address of the element at y = line and x = place within the tile.
func (b *box) at(t tiling, place string) string {
	line := "line"
	if b.dimension(t.y) == 0 {
		line, place = place, line
	}
	if b.SwizzleBytes == 0 {
		line = "0"
	}
	return fmt.Sprintf("%s.at(%s, %s)", b.name, line, place)
}

func (e *emitter) tiledByTMA(n *loop.Nest, t tiling, boxes []*box) (blocks sym.Expr) {
	e.include("aotpack/tile_tma.cuh")
	blocks, e.SharedBytes = e.tileOrigin(t), boxAlignment
	fetched := 0
	for _, b := range boxes {
		b.name = e.fresh("box")
		e.linef("const Box<%s> %s{%d};", storedType(b.Access.Buffer.DType), b.name, e.SharedBytes)
		if e.SharedBytes += max(b.bytes(), boxAlignment); b.Load != nil {
			fetched += b.bytes()
		}
	}
	transfer := func(loads bool, call string) {
		e.spelling[t.x], e.spelling[t.y] = "first_x", "first_y"
		for _, b := range boxes {
			if (b.Load != nil) == loads {
				e.linef("%s.%s%s);", b.name, call, e.coordinates(b.TensorMap))
			}
		}
		e.spelling[t.x], e.spelling[t.y] = "", ""
	}
	e.nested(fmt.Sprintf("transform_boxes<%d, %d>(", tileSide, blockThreads), ");", func() {
		e.linef("%d,", fetched)
		e.nested("[&](u32 barrier) {", "},", func() { transfer(true, "fetch(barrier, ") })
		e.nested("[&](int line, int place) {", "},", func() { e.computeOnBoxes(n, t, boxes) })
		e.nested("[&] {", "}", func() { transfer(false, "write_back(") })
	})
	return blocks
}

func (e *emitter) computeOnBoxes(n *loop.Nest, t tiling, boxes []*box) {
	lanes := lanesOf(boxes[0].Access.Buffer.DType)
	s := e.newScope(split{t.x, sym.Index("x_vec", t.x.Extent().CeilDiv(lanes)), sym.Index("lane", sym.Const(lanes)), lanes})
	r := e.program.Pool.Rewriter(s.subst())
	e.declare(t.y, "first_y + line")
	e.declare(s.vector, "(first_x + place) / %d", lanes)
	var results []*box
	for _, b := range boxes {
		dtype, element := b.Access.Buffer.DType, "*"+b.at(t, "place + lane")
		switch {
		case b.Load == nil:
			results = append(results, b)
			e.linef("%s %s_lanes;", s.vectorType(valueType(dtype)), b.name)
			continue
		case b.dimension(t.x) == 0:
			e.linef("const auto %s_lanes = load<%d>(%s);", b.name, lanes, b.at(t, "place"))
			element = s.element(b.name + "_lanes")
		}
		s.names[r.Value(b.Load)] = widen(element, dtype, b.Load.DType)
	}
	stores := r.Stores(n.Stores)
	s.run(nil, loop.Stored(stores), func(lane *scope) {
		for i, b := range results {
			e.linef("%s = %s;", s.element(b.name+"_lanes"), lane.name(stores[i].Value))
		}
	})
	for i, b := range results {
		e.linef("store(%s, %s);", b.at(t, "place"), e.narrowed(stores[i], b.name+"_lanes"))
	}
}
