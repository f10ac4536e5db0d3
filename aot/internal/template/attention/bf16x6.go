package attention

import (
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/tensor"
)

// FitsFloatHead is FitsHead for float32, whose tiles take twice the room.
func FitsFloatHead(size sym.Expr) bool { return FitsHead(size) && size.Typical() <= 128 }

// splitsFloats reports whether p is for attention_bf16x6_mma.cuh. A few queries over a cache would
// leave most of its tile, and of the device, idle.
func (p Problem) splitsFloats() bool {
	const fewQueries = 16
	fits := FitsFloatHead(sym.Const(int64(max(p.HeadSize, p.ValueSize)))) && FitsHead(sym.Const(int64(min(p.HeadSize, p.ValueSize))))
	return p.SplitFloats && p.DType == tensor.Float32 && fits && (!p.HasLength || p.Uneven || p.Queries.Typical() > fewQueries)
}

// A bf16x6 is a config of attention_bf16x6_mma.cuh.
type bf16x6 struct{ mma }

func bf16x6Configs(p Problem, t target.Target) (configs []Config) {
	if !t.MMA {
		return nil
	}
	for _, tile := range [][2]int{{128, 32}, {64, 64}, {64, 32}} {
		c := bf16x6{newMMA(p, tile[0], tile[1])}
		// A warp holds the parts of a run of K and of its Q.
		parts := c.tileKeys + c.tileQueries/mmaWarps
		if c.fits(p, parts+40) {
			configs = append(configs, c)
		}
	}
	return configs
}

func (c bf16x6) String() string { return c.name("bf16x6_mma") }

func (bf16x6) Function() string { return "attention_bf16x6_mma" }

// microseconds scales the 16-bit estimate, and was not fitted. There are six products for each
// of those, and each warp splits all of K and V, however few its queries.
func (c bf16x6) microseconds(d *target.Costs, p Problem) float64 {
	return c.mma.microseconds(d, p) * (3 + 128/float64(c.tileQueries))
}
