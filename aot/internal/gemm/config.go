package gemm

import (
	"fmt"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A Template is a main loop.
type Template uint8

// The templates.
const (
	SIMT  Template = iota // ordinary cores
	MMA                   // mma.sync, for sm_80 and later
	WGMMA                 // wgmma, for sm_90a
)

func (t Template) String() string { return [...]string{"simt", "mma", "wgmma"}[t] }

// A Hook is the kind of lambda through which a template reads an operand.
type Hook uint8

// The hooks. A's takes (batch, m, k) and B's takes (batch, k, n).
const (
	Value       Hook = iota // returns the element as an accumulator
	Address                 // returns the address of the 16 bytes that start there, or Source(address, present)
	Coordinates             // returns box_at(map, coordinates...) for the box that starts there
)

// A Feed says how one operand reaches the template.
type Feed struct {
	Hook Hook
	// The tensor map that a Coordinates hook needs. Its box is BoxInner along dimension 0, BoxOuter
	// along the operand's other axis, and 1 along the rest.
	BoxInner, BoxOuter             int
	SwizzleBytes, L2PromotionBytes int

	kMajor, constant bool
}

// A Config is a template with all its parameters. Equal Configs give equal kernels.
type Config struct {
	Template Template
	A, B     Feed
	// Lanes is how many columns each call of the epilogue gets.
	Lanes int
	// The kernel takes __launch_bounds__(Threads, MinBlocks).
	Threads, MinBlocks int
	SharedBytes        int
	// Cluster is the size of a cluster along x; 1 means none.
	Cluster int

	dtype               tensor.DType
	tileM, tileN, tileK int
	partM, partN        int // what one thread (SIMT), warp (MMA) or warpgroup (WGMMA) computes
	stages              int
	boxM                int   // rows of A that TMA loads at once
	unroll              int   // chunks of the epilogue in one turn of its loop
	teams               int   // sets of warpgroups that take turns at tiles
	clusterM, clusterN  int   // blocks of a cluster that share B, or A
	splits              int   // sets of threads (SIMT) or blocks of a cluster (WGMMA) that divide k
	staging             int   // bytes through which each warp stores by TMA; 0 if it stores from registers
	parts               parts // set by Stage
}

// Header returns the file to include.
func (c Config) Header() string { return "aotpack/" + c.Function() + ".cuh" }

// Function returns the function template to call.
func (c Config) Function() string { return "gemm_" + c.Template.String() }

// String names the configuration, uniquely among the candidates for a problem.
func (c Config) String() string {
	name := fmt.Sprintf("%v_%dx%dx%d_stages%d", c.Template, c.tileM, c.tileN, c.tileK, c.stages)
	if c.MinBlocks > 1 {
		name += "_half"
	}
	if c.teams > 1 {
		name += "_pingpong"
	}
	if c.clusterM*c.clusterN > 1 {
		name += fmt.Sprintf("_cluster%dx%d", c.clusterM, c.clusterN)
	}
	if c.splits > 1 {
		name += fmt.Sprintf("_split%d", c.splits)
	}
	if c.StoresByTMA() {
		name += fmt.Sprintf("_tma%dk", c.consumerWarps()*c.staging>>10)
	}
	return name
}

// Grid returns the blocks to launch, along x, on a device with sms multiprocessors.
// It is 0 if C is empty.
func (c Config) Grid(p Problem, sms sym.Expr) sym.Expr {
	tiles := sym.Product(p.Batch, p.M.CeilDiv(int64(c.tileM*c.clusterM)), p.N.CeilDiv(int64(c.tileN*c.clusterN)))
	if c.persistent() {
		resident := sms.Scale(int64(c.MinBlocks)).Div(sym.Const(int64(c.Cluster)))
		tiles = sym.Min(tiles, sym.Max(resident, sym.One))
	}
	return tiles.Scale(int64(c.Cluster))
}

// persistent reports whether a block computes one tile after another.
func (c Config) persistent() bool { return c.Template == WGMMA && c.splits == 1 }

// Struct returns the C++ definition of the struct, named Config, that Function takes.
// It needs namespace aotpack's names in scope.
func (c Config) Struct() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, "  "+format+";\n", args...) }
	ints := func(format string, args ...any) { line("static constexpr int "+format, args...) }

	b.WriteString("struct Config {\n")
	if c.Template == SIMT {
		line("using Accumulator = %s", typeNames[Accumulator(c.dtype)])
	} else {
		line("using Element = %s", typeNames[c.dtype])
	}
	line("static constexpr bool kAKMajor = %t, kBKMajor = %t", c.A.kMajor, c.B.kMajor)
	if c.Template != SIMT {
		line("static constexpr bool kAConstant = %t, kBConstant = %t", c.A.constant, c.B.constant)
	}
	ints("kTileM = %d, kTileN = %d, kTileK = %d", c.tileM, c.tileN, c.tileK)
	switch c.Template {
	case SIMT:
		ints("kThreadM = %d, kThreadN = %d, kSplits = %d, kLanes = %d", c.partM, c.partN, c.splits, c.Lanes)
	case MMA:
		ints("kWarpM = %d, kWarpN = %d, kStages = %d", c.partM, c.partN, c.stages)
	case WGMMA:
		ints("kGroupM = %d, kBoxM = %d, kTeams = %d, kStages = %d", c.partM, c.boxM, c.teams, c.stages)
		ints("kClusterM = %d, kClusterN = %d, kSplits = %d", c.clusterM, c.clusterN, c.splits)
	}
	if c.StoresByTMA() {
		line("using Parts = PartRing<%d, %d, %d>", c.parts.columns, c.parts.bytes, c.parts.slots)
	}
	if c.Template != SIMT {
		ints("kLanes = %d, kEpilogueUnroll = %d", c.Lanes, c.unroll)
	}
	ints("kThreads = %d, kMinBlocks = %d, kSharedBytes = %d", c.Threads, c.MinBlocks, c.SharedBytes)
	b.WriteString("};\n")
	return b.String()
}

var typeNames = map[tensor.DType]string{
	tensor.Float16: "f16", tensor.BFloat16: "bf16", tensor.Float32: "float", tensor.Float64: "double",
	tensor.Int32: "i32", tensor.Int64: "i64", tensor.Uint32: "u32", tensor.Uint64: "u64", tensor.Float8E4M3: "e4m3",
}

// newConfig returns what the configurations of a template have in common.
func newConfig(t Template, p Problem, hook Hook) Config {
	feed := func(o Operand) Feed { return Feed{Hook: hook, kMajor: o.KMajor, constant: o.Constant} }
	return Config{
		Template: t, A: feed(p.A), B: feed(p.B), Lanes: max(p.MaxLanes, 1), MinBlocks: 1, Cluster: 1,
		dtype: p.DType, unroll: epilogueUnroll(p), teams: 1, clusterM: 1, clusterN: 1, splits: 1,
	}
}

// epilogueUnroll trades code size for loads in flight. A long epilogue hides its loads by itself.
func epilogueUnroll(p Problem) int {
	if p.EpilogueCost > 10 || p.MaxLanes < 4 {
		return 1
	}
	return 4
}
