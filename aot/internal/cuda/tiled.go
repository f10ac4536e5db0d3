package cuda

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// tileOrigin declares where the block's tile lies.
func (p *printer) tileOrigin(t kernel.Tiling) {
	p.linef("const %s first_x = block %% %s * %d;", p.indexType, p.operand(t.Across()), kernel.TileSide)
	p.linef("const %s first_y = block / %s %% %s * %d;", p.indexType, p.operand(t.Across()), p.operand(t.Down()), kernel.TileSide)
	p.declare(t.Outer, "block / %s", p.operand(t.Across().Mul(t.Down())))
}

func (p *printer) tiled(b *kernel.Tiled) {
	p.include("aotpack/tile.cuh")
	p.tileOrigin(b.Tiling)
	tiles := make([]string, len(b.Tiles))
	for i, t := range b.Tiles {
		tiles[i] = p.fresh("tile")
		p.linef("const Tile<%s> %s{%d};", kernel.StoredType(t.DType), tiles[i], t.Offset)
	}
	p.eachVectorOfTile(b.X, b.AlongY, func(s *scope) {
		for _, l := range b.Loads {
			if s.IsVectorLoad(l.AlongY) {
				p.linef("store(%s.at(line, place), %s);", tiles[l.Tile], s.vectorLoad(l.AlongY))
			} else {
				p.linef("*%s.at(line, place) = %s;", tiles[l.Tile], s.scalarLoad(l.AlongY))
			}
		}
	})
	p.linef("__syncthreads();")
	p.eachVectorOfTile(b.Y, b.AlongX, func(s *scope) {
		for _, l := range b.Loads {
			s.names[l.AlongX] = widen(fmt.Sprintf("*%s.at(place + %s, line)", tiles[l.Tile], p.index(s.Lane)), b.Tiles[l.Tile].DType, l.AlongX.DType)
		}
		s.run(b.Stores, nil, nil)
	})
}

// eachVectorOfTile walks the tile with a line for each value of across.
func (p *printer) eachVectorOfTile(across sym.Expr, along kernel.Split, body func(*scope)) {
	p.nested(fmt.Sprintf("for_each_vector<%d>([&](int line, int place) {", along.Lanes), "});", func() {
		p.declare(across, "first_%s + line", across.Name())
		p.declare(along.Vector, "%s", dividedBy("first_"+along.Of.Name()+" + place", along.Lanes))
		guard := p.guardOf(p.condition(loop.Mask{}, p.below(across, kernel.TileSide), p.below(along.Vector, kernel.TileSide/along.Lanes)))
		body(p.newScope(along).inner(guard))
	})
}

func dividedBy(text string, divisor int64) string {
	if divisor == 1 {
		return text
	}
	return fmt.Sprintf("(%s) / %d", text, divisor)
}
