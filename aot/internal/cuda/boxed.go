package cuda

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
)

type box struct {
	kernel.Box
	name string
}

// at prints the address of the element at y = line and x = place within the tile.
func (b box) at(t kernel.Tiling, place string) string {
	line := "line"
	if b.Dimension(t.Y) == 0 {
		line, place = place, line
	}
	if b.SwizzleBytes == 0 {
		line = "0"
	}
	return fmt.Sprintf("%s.at(%s, %s)", b.name, line, place)
}

func (p *printer) boxed(t *kernel.Boxed) {
	p.include("aotpack/tile_tma.cuh")
	p.tileOrigin(t.Tiling)
	var inputs, outputs []box
	fetched := 0
	for _, b := range t.Boxes {
		name := p.fresh("box")
		p.linef("const Box<%s> %s{%d};", kernel.StoredType(b.Buffer.DType), name, b.Offset)
		if b.Load != nil {
			inputs, fetched = append(inputs, box{b, name}), fetched+b.Bytes
		} else {
			outputs = append(outputs, box{b, name})
		}
	}
	transfer := func(boxes []box, call string) {
		p.spelling[t.X], p.spelling[t.Y] = "first_x", "first_y"
		for _, b := range boxes {
			p.linef("%s.%s%s);", b.name, call, p.coordinates(b.TensorMap))
		}
		p.spelling[t.X], p.spelling[t.Y] = "", ""
	}
	p.nested(fmt.Sprintf("transform_boxes<%d, %d>(", kernel.TileSide, kernel.BlockThreads), ");", func() {
		p.linef("%d,", fetched)
		p.nested("[&](u32 barrier) {", "},", func() { transfer(inputs, "fetch(barrier, ") })
		p.nested("[&](int line, int place) {", "},", func() { p.computeOnBoxes(t, inputs, outputs) })
		p.nested("[&] {", "}", func() { transfer(outputs, "write_back(") })
	})
}

func (p *printer) computeOnBoxes(t *kernel.Boxed, inputs, outputs []box) {
	s := p.newScope(t.AlongX)
	p.declare(t.Y, "first_y + line")
	p.declare(s.Vector, "(first_x + place) / %d", s.Lanes)
	for _, b := range inputs {
		element := "*" + b.at(t.Tiling, "place + lane")
		if b.Dimension(t.X) == 0 {
			p.linef("const auto %s_lanes = load<%d>(%s);", b.name, s.Lanes, b.at(t.Tiling, "place"))
			element = s.element(b.name + "_lanes")
		}
		s.names[b.Load] = widen(element, b.Buffer.DType, b.Load.DType)
	}
	for _, b := range outputs {
		p.linef("%s %s_lanes;", s.vectorType(kernel.ValueType(b.Buffer.DType)), b.name)
	}
	s.run(nil, loop.Stored(t.Stores), func(lane *scope) {
		for i, b := range outputs {
			p.linef("%s = %s;", s.element(b.name+"_lanes"), lane.name(t.Stores[i].Value))
		}
	})
	for i, b := range outputs {
		p.linef("store(%s, %s);", b.at(t.Tiling, "place"), p.narrowed(t.Stores[i], b.name+"_lanes"))
	}
}
