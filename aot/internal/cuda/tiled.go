package cuda

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// rewritten returns n with its loop replaced by axes, which subst relates to it.
func (e *emitter) rewritten(n *loop.Nest, subst sym.Substitution, axes ...sym.Expr) (*loop.Nest, *loop.Rewriter) {
	r := e.program.Pool.Rewriter(subst)
	return &loop.Nest{Kind: loop.Pointwise{}, Axes: axes, Stores: r.Stores(n.Stores)}, r
}

// tileOrigin declares where the block's tile lies, and returns how many tiles there are.
func (e *emitter) tileOrigin(t tiling) sym.Expr {
	across, down := t.x.Extent().CeilDiv(tileSide), t.y.Extent().CeilDiv(tileSide)
	e.linef("const %s first_x = block %% %s * %d;", e.indexType, e.operand(across), tileSide)
	e.linef("const %s first_y = block / %s %% %s * %d;", e.indexType, e.operand(across), e.operand(down), tileSide)
	e.declare(t.outer, "block / %s", e.operand(across.Mul(down)))
	return sym.Product(t.outer.Extent(), down, across)
}

func (e *emitter) tiled(flat *loop.Nest, t tiling) (blocks sym.Expr) {
	n, cut := e.rewritten(flat, t.subst(flat.Axes[0]), t.outer, t.y, t.x)
	if boxes, ok := e.chooseBoxes(n, t); ok {
		return e.tiledByTMA(n, t, boxes)
	}
	e.include("aotpack/tile.cuh")
	blocks = e.tileOrigin(t)
	tiles := map[*loop.Value]string{}
	for i, a := range t.staged {
		tiles[cut.Value(a.Load)] = e.fresh("tile")
		e.linef("const Tile<%s> %s{%d};", storedType(a.Buffer.DType), tiles[cut.Value(a.Load)], tileBytes(t.staged[:i]))
	}
	e.SharedBytes = max(e.SharedBytes, tileBytes(t.staged))
	var staged, direct []loop.Access
	for _, a := range n.Accesses() {
		if tiles[a.Load] != "" {
			staged = append(staged, a)
		} else {
			direct = append(direct, a)
		}
	}

	along := e.chooseSplit(staged, t.y, false)
	if slices.ContainsFunc(staged, func(a loop.Access) bool { return !along.vectorizes(a) || along.lanes > lanesOf(a.Buffer.DType) }) {
		along = splitLoop(t.y, 1)
	}
	e.eachVectorOfTile(t.x, along, func(s *scope, r *loop.Rewriter) {
		for _, a := range staged {
			if load := r.Value(a.Load); s.isVectorLoad(load) {
				e.linef("store(%s.at(line, place), %s);", tiles[a.Load], s.vectorLoad(load))
			} else {
				e.linef("*%s.at(line, place) = %s;", tiles[a.Load], s.scalarLoad(load))
			}
		}
	})
	e.linef("__syncthreads();")
	e.eachVectorOfTile(t.y, e.chooseSplit(direct, t.x, false), func(s *scope, r *loop.Rewriter) {
		for _, a := range staged {
			s.names[r.Value(a.Load)] = widen(fmt.Sprintf("*%s.at(place + %s, line)", tiles[a.Load], e.index(s.lane)), a.Buffer.DType, a.Load.DType)
		}
		s.run(r.Stores(n.Stores), nil, nil)
	})
	return blocks
}

// eachVectorOfTile walks the tile with a line for each value of across.
func (e *emitter) eachVectorOfTile(across sym.Expr, along split, body func(*scope, *loop.Rewriter)) {
	e.nested(fmt.Sprintf("for_each_vector<%d>([&](int line, int place) {", along.lanes), "});", func() {
		e.declare(across, "first_%s + line", across.Name())
		e.declare(along.vector, "%s", dividedBy("first_"+along.of.Name()+" + place", along.lanes))
		guard := e.guardOf(e.condition(loop.Mask{}, e.below(across, tileSide), e.below(along.vector, tileSide/along.lanes)))
		body(e.newScope(along).inner(guard), e.program.Pool.Rewriter(along.subst()))
	})
}

func dividedBy(text string, divisor int64) string {
	if divisor == 1 {
		return text
	}
	return fmt.Sprintf("(%s) / %d", text, divisor)
}
