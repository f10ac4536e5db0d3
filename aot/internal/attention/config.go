package attention

import (
	"fmt"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/gemm"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Config is a template with all its parameters. Equal Configs give equal kernels.
type Config struct {
	// Template is gemm.MMA or gemm.WGMMA.
	Template gemm.Template
	// A box is BoxInner along a row, and BoxOuter along the queries or keys.
	Q, K, V gemm.Feed
	// Lanes is how many elements each call of the output hook gets.
	Lanes int
	// The kernel takes __launch_bounds__(Threads, MinBlocks).
	Threads, MinBlocks int
	SharedBytes        int

	dtype                   tensor.DType
	headSize, valueSize     int
	paddedHead, paddedValue int // as they lie in shared memory
	scoreLanes              int
	zeroMaskedRows          bool
	tileQueries, tileKeys   int
	stages                  int  // of K, and of V
	persistent              bool // a block takes one tile after another
}

var typeNames = map[tensor.DType]string{tensor.Float16: "f16", tensor.BFloat16: "bf16"}

const elementBytes = 2

// newConfig returns what all configurations have in common.
func newConfig(t gemm.Template, p Problem, queries, keys int, pad func(int) int) Config {
	return Config{
		Template: t, Lanes: min(max(p.MaxLanes, 1), 4), MinBlocks: 1,
		dtype: p.DType, headSize: p.HeadSize, valueSize: p.ValueSize, paddedHead: pad(p.HeadSize), paddedValue: pad(p.ValueSize),
		scoreLanes: p.ScoreLanes, zeroMaskedRows: p.ZeroMaskedRows, tileQueries: queries, tileKeys: keys, stages: 1,
	}
}

// queryBytes and stageBytes are the sizes of a tile of Q, and of one each of K and V.
func (c Config) queryBytes() int { return c.tileQueries * c.paddedHead * elementBytes }
func (c Config) stageBytes() int { return c.tileKeys * (c.paddedHead + c.paddedValue) * elementBytes }

// Header returns the file to include.
func (c Config) Header() string { return "aotpack/" + c.Function() + ".cuh" }

// Function returns the function template to call.
func (c Config) Function() string { return "attention_" + c.Template.String() }

// String names the configuration, uniquely among the candidates for a problem.
func (c Config) String() string {
	name := fmt.Sprintf("%v_%dx%d", c.Template, c.tileQueries, c.tileKeys)
	if c.persistent {
		name += "_persistent"
	}
	return name
}

// Grid returns the blocks to launch, along x, on a device with sms multiprocessors.
// It is 0 if the output is empty.
func (c Config) Grid(p Problem, sms sym.Expr) sym.Expr {
	tiles := sym.Product(p.Batch, p.Heads, p.Queries.CeilDiv(int64(c.tileQueries)))
	if c.persistent {
		return sym.Min(tiles, sms.Scale(int64(c.MinBlocks)))
	}
	return tiles
}

// Struct returns the C++ definition of the struct, named Config, that Function takes.
// It needs namespace aotpack's names in scope.
func (c Config) Struct() string {
	var b strings.Builder
	constants := func(kind, format string, args ...any) {
		fmt.Fprintf(&b, "  static constexpr "+kind+" "+format+";\n", args...)
	}
	fmt.Fprintf(&b, "struct Config {\n  using Element = %s;\n", typeNames[c.dtype])
	constants("int", "kHeadSize = %d, kPaddedHeadSize = %d", c.headSize, c.paddedHead)
	constants("int", "kValueSize = %d, kPaddedValueSize = %d", c.valueSize, c.paddedValue)
	constants("int", "kScoreLanes = %d, kLanes = %d", c.scoreLanes, c.Lanes)
	constants("bool", "kZeroMaskedRows = %t", c.zeroMaskedRows)
	if c.Template == gemm.MMA {
		constants("int", "kTileQueries = %d, kTileKeys = %d, kWarpQueries = %d", c.tileQueries, c.tileKeys, c.tileQueries/mmaWarps)
	} else {
		constants("int", "kTileQueries = %d, kTileKeys = %d, kStages = %d", c.tileQueries, c.tileKeys, c.stages)
	}
	constants("int", "kThreads = %d, kMinBlocks = %d, kSharedBytes = %d", c.Threads, c.MinBlocks, c.SharedBytes)
	return b.String() + "};\n"
}
