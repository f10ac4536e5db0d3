package attention

import (
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

func plain(s size, headSize int) Problem {
	return instance{Problem: Problem{DType: tensor.Float16, HeadSize: headSize, ValueSize: headSize}}.at(s)
}

func TestChoice(t *testing.T) {
	small, long := size{1, 12, 128, 128}, size{2, 16, 4096, 4096}
	for _, test := range []struct {
		name string
		size size
		arch target.Target
		edit func(*Problem)
		want string // how the best configuration's name starts, or "none"
	}{
		{"few tiles spread out", small, hopper, func(*Problem) {}, "spread_16x32"},
		{"but not if there may be many", small, hopper, func(p *Problem) { p.Batch = sym.Dim("batch", sym.Range{Min: 1, Typical: 1, Max: 64}) }, "short_64x128"},
		{"a block takes a whole short head", size{32, 12, 128, 128}, hopper, func(*Problem) {}, "short_128x128"},
		{"many tiles grow", long, hopper, func(*Problem) {}, "wgmma_192x128"},
		{"wide heads fill the registers", long, hopper, func(p *Problem) { p.HeadSize, p.ValueSize = 128, 128 }, "wgmma_128x128"},
		{"the widest heads", long, hopper, func(p *Problem) { p.HeadSize, p.ValueSize = 256, 256 }, "wgmma_128x80"},
		{"a step fits the keys", size{32, 12, 197, 197}, hopper, func(*Problem) {}, "short_256x208"},
		{"steps fit the keys", size{32, 12, 257, 257}, hopper, func(*Problem) {}, "wgmma_64x144"},
		{"no wgmma", long, ampere, func(*Problem) {}, "mma_128x64"},
		{"no tensor maps", long, hopper, func(p *Problem) { p.Affine = false }, "mma"},
		{"perhaps no keys", long, hopper, func(p *Problem) { p.Keys = sym.Dim("past", sym.Range{Min: 0, Typical: 512, Max: 512}) }, "mma"},
		{"no mma", long, target.For(embed.Arch{Major: 7, Minor: 5}), func(*Problem) {}, "none"},
		{"float32", long, hopper, func(p *Problem) { p.DType = tensor.Float32 }, "none"},
		{"float32 in parts", long, hopper, func(p *Problem) { p.DType, p.SplitFloats = tensor.Float32, true }, "bf16x6_mma_128x32"},
		{"too wide", long, hopper, func(p *Problem) { p.ValueSize = 264 }, "none"},
		{"ragged head", long, hopper, func(p *Problem) { p.HeadSize = 36 }, "none"},
	} {
		p, got := plain(test.size, 64), "none"
		test.edit(&p)
		if configs := Candidates(p, test.arch); len(configs) > 0 {
			got = configs[0].String()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestAPromptsTilesDoNotDependOnTheCapacity(t *testing.T) {
	p := instance{Problem: cached(tensor.Float16, 64, 64, 4)}.at(size{1, 32, 1024, 1024})
	want := Candidates(p, hopper)[0]
	p.Keys = sym.Const(1 << 17)
	if got := Candidates(p, hopper)[0]; got != want || got.Function() != "attention_wgmma" {
		t.Errorf("got %v, and %v for a cache that just holds it", got, want)
	}
}

func TestKeysAreSplitUntilTheDeviceIsFull(t *testing.T) {
	for _, test := range []struct {
		batch, capacity int64
		arch            target.Target
		splits          int
	}{{1, 2048, hopper, 8}, {1, 1 << 17, hopper, 8}, {1, 64, hopper, 1}, {32, 2048, hopper, 1}, {1, 2048, ampere, 1}} {
		p := instance{Problem: cached(tensor.Float16, 64, 64, 4)}.at(size{test.batch, 32, 1, test.capacity})
		if c := Candidates(p, test.arch)[0].common(); c.Cluster != test.splits || c.SharedBytes > 24<<10 {
			t.Errorf("%+v: %d splits, with %d bytes of shared memory", test, c.Cluster, c.SharedBytes)
		}
	}
}

func TestEveryHeadSizeFits(t *testing.T) {
	for head := 8; head <= 256; head += 8 {
		for value := 8; value <= 256; value += 8 {
			p := plain(size{1, 1, 512, 512}, head)
			p.ValueSize, p.ScoreLanes = value, 1
			templates := map[string]bool{}
			for _, c := range Candidates(p, hopper) {
				templates[c.Function()] = true
				limit := 99 << 10
				if c.Function() != "attention_mma" {
					limit = 227 << 10
				}
				if c.common().SharedBytes > limit {
					t.Errorf("sizes %d and %d: %v takes %d bytes of shared memory", head, value, c, c.common().SharedBytes)
				}
			}
			if !templates["attention_mma"] || !templates["attention_wgmma"] {
				t.Errorf("sizes %d and %d have only the templates %v", head, value, templates)
			}
		}
	}
}
