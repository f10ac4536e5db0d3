package gemm

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
)

const (
	lineBytes    = 128 // of k in a tile, and the widest swizzle
	warpgroup    = 128
	chunkBytes   = 2048 // through which a warp's accumulators reach the epilogue
	barrierBytes = 256
	maxStages    = 12
)

// A wgmma is a config of gemm_wgmma.cuh, which uses the instruction of that name.
type wgmma struct {
	tiles
	wgmmaShape
	boxM        int // rows of A that TMA loads at once
	unroll      int // chunks of the epilogue in one turn of its loop
	sharedLimit int
	staging     int     // bytes through which each warp stores by TMA; 0 if it stores from registers
	parts       parts   // set by Stage
	expanded    packing // that of B, if a warpgroup expands it
	oneTile     bool    // the grid has a cluster for each tile
	scouts      int     // threads that find the epilogue's row values
	tableBytes  int     // in which they leave those
}

// A wgmmaShape is a tile with the way that warpgroups and blocks share the work.
type wgmmaShape struct {
	m, n               int
	groupM             int // rows of one warpgroup
	teams              int // sets of warpgroups that take turns at tiles
	clusterM, clusterN int // blocks of a cluster that share B, or A
	splits             int // blocks of a cluster that divide k
	blocks             int // that fit on a multiprocessor
}

func wgmmaShapes() []wgmmaShape {
	var shapes []wgmmaShape
	add := func(s wgmmaShape, widths ...int) {
		s.clusterM, s.clusterN, s.splits = max(s.clusterM, 1), max(s.clusterN, 1), max(s.splits, 1)
		for _, s.n = range widths {
			shapes = append(shapes, s)
		}
	}
	// Large problems. Warpgroups share a tile, which moves the fewest bytes, or take turns, which hides
	// the epilogue. The many widths are for filling the last wave.
	for _, clusterN := range []int{1, 2} {
		add(wgmmaShape{m: 128, groupM: 64, teams: 1, clusterN: clusterN, blocks: 1}, 256, 224, 192, 160, 128, 96, 64)
		add(wgmmaShape{m: 192, groupM: 64, teams: 1, clusterN: clusterN, blocks: 1}, 192, 128)
		add(wgmmaShape{m: 128, groupM: 128, teams: 2, clusterN: clusterN, blocks: 1}, 128, 96, 64)
	}
	add(wgmmaShape{m: 128, groupM: 64, teams: 1, clusterM: 2, blocks: 1}, 256)
	add(wgmmaShape{m: 64, groupM: 64, teams: 2, blocks: 1}, 256, 128, 64)
	add(wgmmaShape{m: 128, groupM: 64, teams: 1, splits: 2, blocks: 1}, 128, 64)
	add(wgmmaShape{m: 64, groupM: 64, teams: 1, splits: 2, blocks: 1}, 256, 128)
	// Small problems. A block takes half a multiprocessor, so that the next launch can start beside it.
	half := func(splits int) wgmmaShape { return wgmmaShape{m: 64, groupM: 64, teams: 1, splits: splits, blocks: 2} }
	add(half(1), 128, 96, 64, 48, 32, 16)
	add(half(2), 64, 32)
	add(half(3), 96, 48)
	add(half(4), 64, 32)
	add(half(8), 64)
	return shapes
}

func wgmmaConfigs(p Problem, t target.Target) []Config {
	fillsA, fillsB := p.A.Affine || p.A.Aligned, p.B.Affine || p.Packing.isQuantized() && p.A.Affine
	if !t.WGMMA || !suitsTensorCores(p) || !fillsA || !fillsB {
		return nil
	}
	var configs []Config
	for _, s := range wgmmaShapes() {
		if s.suits(p) {
			configs = append(configs, s.config(p, t).refined(p, t))
		}
	}
	return configs
}

func (s wgmmaShape) suits(p Problem) bool {
	// Each split needs a step of k. That rules out an empty k too, which no tensor map can describe.
	enough := sym.LessEqual(sym.One.Offset(int64((s.splits-1)*lineBytes/p.DType.Size())), p.K)
	return enough && (p.A.Affine || s.canGather(p.A)) && (p.B.Affine || s.canExpand())
}

// canGather reports whether a warpgroup can gather A for this shape. It is too slow for multicast to
// help, needs registers of its own, and takes whole lines of the tile at a time.
func (s wgmmaShape) canGather(a template.Layout) bool {
	return s.clusterM*s.clusterN == 1 && (s.m <= 128 || s.n <= 128 && a.KMajor)
}

// canExpand reports whether a warpgroup can expand B for this shape. Each of its warps takes one or two groups of columns.
func (s wgmmaShape) canExpand() bool {
	return s.clusterM*s.clusterN*s.splits*s.blocks == 1 && (s.n == 64 || s.n == 128)
}

func (s wgmmaShape) config(p Problem, t target.Target) wgmma {
	c := wgmma{
		tiles: newTiles(p, template.ByAddress, s.m, s.n, lineBytes/p.DType.Size(), 0), wgmmaShape: s,
		unroll: epilogueUnroll(p), sharedLimit: t.SharedBytes(s.blocks),
	}
	c.Cluster, c.MinBlocks, c.oneTile = s.clusterM*s.clusterN*s.splits, s.blocks, s.splits > 1
	if p.B.Affine {
		c.B.useTMA(s.n, c.tileK, s.clusterM)
	} else {
		c.expanded, c.B.kMajor = p.Packing, true
	}
	if p.A.Affine {
		c.A.useTMA(s.m, c.tileK, s.clusterN)
	}
	if c.boxM = s.m; p.A.Affine && p.A.KMajor && s.clusterM*s.clusterN == 1 {
		c.boxM = boxRows(p.M, s.m)
		c.A.BoxOuter = c.boxM
	}

	// One warp can drive TMA, but only a whole warpgroup can gather, expand, or give away its registers.
	consumers := c.consumerWarps() * 32
	c.Threads = consumers + 32
	if c.fillsByThreads() || consumers > warpgroup && s.blocks == 1 {
		c.Threads = consumers + warpgroup
	}

	c.fitStages(chunkBytes)
	return c
}

func (c wgmma) fillsByThreads() bool {
	return c.A.Route != template.ByTMA || c.B.Route != template.ByTMA
}

func (c wgmma) consumerWarps() int { return c.tileM / c.groupM * c.teams * warpgroup / 32 }

// fitStages gives the stages the shared memory that is left when each warp's epilogue has its own.
func (c *wgmma) fitStages(warpBytes int) {
	stage, fixed := (c.tileM+c.tileN)*lineBytes, c.consumerWarps()*warpBytes+barrierBytes+c.tableBytes
	if c.splits > 1 {
		fixed += c.tileM * c.tileN * 4 // the partial sums
	}
	if c.expanded.isQuantized() {
		fixed += 2 * c.tileN / streamColumns * c.expanded.stepBytes()
	}
	c.stages = min((c.sharedLimit-fixed)/stage, maxStages)
	c.SharedBytes = c.stages*stage + fixed
}

// boxRows returns how many of a tile's rows to load at once, so that few are out of range when m is
// less than the tile. Several boxes must be made of whole swizzle patterns, and fill the tile.
func boxRows(m sym.Expr, tile int) int {
	if _, most := m.Bounds(); most <= int64(tile) && most < 2*m.Typical() {
		return int(most)
	}
	for tile%16 == 0 && int64(tile/2) >= m.Typical() {
		tile /= 2
	}
	return tile
}

// useTMA sets the box with which each of so many blocks loads its share of a tile.
// It follows SharedTile in gemm_tile.cuh.
func (f *feed) useTMA(rows, depth, sharers int) {
	f.Route, f.Interleaved = template.ByTMA, false
	f.BoxInner, f.BoxOuter = depth, rows/sharers
	if !f.kMajor {
		f.BoxInner, f.BoxOuter = min(rows&-rows, depth), depth/sharers
	}
	f.SwizzleBytes, f.L2PromotionBytes = f.BoxInner*lineBytes/depth, 128
}

func (c wgmma) String() string {
	name := c.name("wgmma")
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

func (wgmma) Function() string { return "gemm_wgmma" }

func (c wgmma) WGMMAWidths() []int { return []int{c.tileN} }

func (c wgmma) Struct() string {
	members := []string{
		template.Type("Element", c.dtype), c.majors(), c.constants(), c.extents(),
		template.Ints("kGroupM = %d, kBoxM = %d, kTeams = %d, kStages = %d", c.groupM, c.boxM, c.teams, c.stages),
		template.Ints("kClusterM = %d, kClusterN = %d, kSplits = %d, kScouts = %d", c.clusterM, c.clusterN, c.splits, c.scouts),
		template.Bools("kPersistent = %t, kInterleaved = %t", !c.oneTile, c.B.Interleaved),
	}
	if c.expanded.isQuantized() {
		members = append(members, c.expanded.members()...)
	}
	if c.StoresByTMA() {
		members = append(members, fmt.Sprintf("using Parts = PartRing<%d, %d, %d>", c.parts.columns, c.parts.bytes, c.parts.slots))
	}
	return template.Struct(c.Block, append(members, c.epilogue(c.unroll))...)
}

func (c wgmma) hookOfB(o operands) kernel.Hook {
	if c.expanded.isQuantized() {
		return o.packedHook()
	}
	return c.tiles.hookOfB(o)
}

func (c wgmma) warpColumns() int { return c.tileN / c.splits }

// Grid has only the clusters that can be resident, which take one tile after another, unless each has its own.
func (c wgmma) Grid(p Problem, sms sym.Expr) sym.Expr {
	clusters := c.count(p, c.clusterM, c.clusterN)
	if !c.oneTile {
		resident := sms.Scale(int64(c.MinBlocks)).Div(sym.Const(int64(c.Cluster)))
		clusters = sym.Min(clusters, sym.Max(resident, sym.One))
	}
	return clusters.Scale(int64(c.Cluster))
}

func (c wgmma) nanoseconds(d *target.Costs, p Problem) float64 {
	unit := d.WGMMA
	unit.Products *= 2 / float64(c.dtype.Size())
	return pipeline{
		tiles: c.tiles, Unit: unit, resident: c.MinBlocks, clusterM: c.clusterM, clusterN: c.clusterN, boxM: c.boxM, takesTurns: c.teams > 1,
		expands: c.expanded.isQuantized(),
	}.nanoseconds(d, p)
}
