package gemm

import (
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/embed"
)

const (
	lineBytes    = 128 // of k in a tile, and the widest swizzle
	warpgroup    = 128
	chunkBytes   = 2048 // through which a warp's accumulators reach the epilogue
	barrierBytes = 256
	maxStages    = 12
)

// A wgmmaShape is a tile with the way that warpgroups and blocks share the work.
type wgmmaShape struct {
	m, n               int
	groupM             int // rows of one warpgroup
	teams              int
	clusterM, clusterN int
	splits             int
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

func wgmmaConfigs(p Problem, arch embed.Arch) []Config {
	if !IsHopper(arch) || !suitsTensorCores(p) || !p.A.Affine && !p.A.Aligned || !p.B.Affine {
		return nil
	}
	var configs []Config
	for _, s := range wgmmaShapes() {
		// Each split needs a step of k. That rules out an empty k too, which no tensor map can describe.
		enough := sym.LessEqual(sym.One.Offset(int64((s.splits-1)*lineBytes/p.DType.Size())), p.K)
		if enough && (p.A.Affine || s.canGather(p.A)) {
			configs = append(configs, s.config(p))
		}
	}
	return configs
}

// canGather reports whether a warpgroup can gather A for this shape. It is too slow for multicast to
// help, needs registers of its own, and takes whole lines of the tile at a time.
func (s wgmmaShape) canGather(a Operand) bool {
	return s.clusterM*s.clusterN == 1 && (s.m <= 128 || s.n <= 128 && a.KMajor)
}

func (s wgmmaShape) config(p Problem) Config {
	c := newConfig(WGMMA, p, Address)
	c.tileM, c.tileN, c.tileK, c.partM, c.partN = s.m, s.n, lineBytes/p.DType.Size(), s.groupM, s.n
	c.teams, c.clusterM, c.clusterN, c.splits = s.teams, s.clusterM, s.clusterN, s.splits
	c.Cluster, c.MinBlocks = s.clusterM*s.clusterN*s.splits, s.blocks
	c.B.useTMA(s.n, c.tileK, s.clusterM)
	if p.A.Affine {
		c.A.useTMA(s.m, c.tileK, s.clusterN)
	}
	if c.boxM = s.m; p.A.Affine && p.A.KMajor && s.clusterM*s.clusterN == 1 {
		c.boxM = boxRows(p.M, s.m)
		c.A.BoxOuter = c.boxM
	}

	// One warp can drive TMA, but only a whole warpgroup can gather, or give away its registers.
	consumers := c.consumerWarps() * 32
	c.Threads = consumers + 32
	if !p.A.Affine || consumers > warpgroup && s.blocks == 1 {
		c.Threads = consumers + warpgroup
	}

	c.fitStages(chunkBytes)
	return c
}

func (c Config) consumerWarps() int { return c.tileM / c.partM * c.teams * warpgroup / 32 }

// fitStages gives the stages the shared memory that is left when each warp's epilogue has its own.
func (c *Config) fitStages(warpBytes int) {
	stage, fixed := (c.tileM+c.tileN)*lineBytes, c.consumerWarps()*warpBytes+barrierBytes
	if c.splits > 1 {
		fixed += c.tileM * c.tileN * 4 // the partial sums
	}
	c.stages = min((HopperSharedBytes(c.MinBlocks)-fixed)/stage, maxStages)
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

// IsHopper reports whether kernels for arch may use wgmma and TMA.
func IsHopper(arch embed.Arch) bool { return arch.Capability() == 90 && arch.Suffix == "a" }

// HopperSharedBytes returns the shared memory that each of so many blocks on a multiprocessor can have.
func HopperSharedBytes(blocks int) int {
	const perSM, reserved = 228 << 10, 1 << 10 // by the system, for each block
	return perSM/blocks - reserved
}

// useTMA sets the box with which each of so many blocks loads its share of a tile.
// It follows SharedTile in gemm_tile.cuh.
func (f *Feed) useTMA(rows, depth, sharers int) {
	f.Hook = Coordinates
	f.BoxInner, f.BoxOuter = depth, rows/sharers
	if !f.kMajor {
		f.BoxInner, f.BoxOuter = min(rows&-rows, depth), depth/sharers
	}
	f.SwizzleBytes, f.L2PromotionBytes = f.BoxInner*lineBytes/depth, 128
}
