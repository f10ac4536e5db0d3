package gemm

import (
	"github.com/aotpack/aotpack/aot/internal/kernel"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/template"
)

// A warp of gemm_stream.cuh takes a line of each of its columns in one step.
const (
	streamWarps     = 8
	streamColumns   = 16
	streamLineBytes = 128
	// streamSumBytes bounds the partial sums that wait for the epilogue.
	streamSumBytes = 8 << 10
	// streamStages keep the memory busy. More serve to fetch weights before the wait for the prior grid.
	streamStages = 3
	// streamSpareBytes are left on a multiprocessor for a small kernel between two products.
	streamSpareBytes = 13 << 10
)

// A stream is a config of gemm_stream.cuh. Its tileK is what all warps take in one step.
type stream struct {
	tiles
	packing
	k, pitch   int // elements of a row of A, and from one to the next
	roundTiles int // between two epilogues
	sharesSM   bool
	fillsSMs   bool // with idle blocks too, so that none gets two of the next grid
}

func streamConfigs(p Problem, on target.Target) (configs []Config) {
	s := typicalSize(p)
	if !on.MMA || p.Packing.bits == 0 || s.m > p.Packing.mostRows() {
		return nil
	}
	// Where fewer rows than there are fit in shared memory, several blocks read each weight.
	_, most := p.M.Bounds()
	for rows := int(kernel.CeilPowerOfTwo(min(most, loop.FewRows))); rows > 0 && len(configs) < 2; rows /= 2 {
		c, fits := newStream(p, on, rows)
		if fits {
			configs = append(configs, c)
		}
		if c.sharesSM && fits && int64(rows) <= kernel.CeilPowerOfTwo(s.m) {
			break
		}
	}
	return configs
}

func newStream(p Problem, on target.Target, rows int) (c stream, fits bool) {
	s, depth := typicalSize(p), p.Packing.depth()
	warpsK := int(min(kernel.CeilPowerOfTwo(ceilDiv(s.k, depth)), streamWarps))
	c = stream{tiles: newTiles(p, template.ByAddress, rows, streamWarps/warpsK*streamColumns, warpsK*depth, 0), packing: p.Packing}
	c.Threads = 32 * streamWarps

	// The fewer columns a thread finishes, the sooner the next kernel can go on.
	c.Lanes = max(p.Group, rows*c.tileN/c.Threads, 1)
	tiles, sumBytes := ceilDiv(ceilDiv(s.n, c.tileN), c.blocksAlongN(s, on.Costs)), streamWarps*rows*streamColumns*4
	c.roundTiles = min(int(tiles), c.Threads*c.Lanes/(rows*c.tileN), streamSumBytes/sumBytes)

	// The padding spreads the rows over the banks.
	c.k, c.pitch = int(s.k), int(ceilDiv(s.k, 64))*64+depth/8
	fixed, stage := c.roundTiles*sumBytes+2*rows*c.pitch, streamWarps*p.Packing.stepBytes()
	steps := int(tiles * ceilDiv(s.k, c.tileK))
	least, half := min(steps, streamStages), on.SharedBytes(2)-streamSpareBytes
	c.stages = min(least, (on.SharedBytes(1)-fixed)/stage)
	// The other half is for the next kernel, which fetches its weights meanwhile.
	if c.sharesSM = on.DependentLaunch && fixed+least*stage <= half; c.sharesSM {
		c.stages = min(steps, (half-fixed)/stage)
	}
	c.fillsSMs = on.DependentLaunch && c.isQuantized() && 2*s.batch*ceilDiv(s.n, c.tileN) > on.Costs.Multiprocessors
	c.PrefersShared, c.OnePerSM, c.BusySM = on.DependentLaunch, true, c.isQuantized()
	c.SharedBytes, c.MinBlocks = fixed+c.stages*stage, 2
	return c, c.stages >= min(steps, 2) && c.Lanes <= max(p.MaxLanes, 1)
}

func (c stream) String() string { return c.name("stream") }

func (stream) Function() string { return "gemm_stream" }

func (c stream) Struct() string {
	members := append([]string{template.Type("Element", c.dtype)}, c.members()...)
	return template.Struct(c.Block, append(members,
		template.Ints("kTileM = %d, kTileN = %d, kDepth = %d, kPitch = %d", c.tileM, c.tileN, c.k, c.pitch),
		template.Ints("kStages = %d, kRoundTiles = %d, kLanes = %d", c.stages, c.roundTiles, c.Lanes))...)
}

func (c stream) hookOfA(o operands) kernel.Hook { return o.rowHook(c.tiles) }

func (stream) hookOfB(o operands) kernel.Hook { return o.packedHook() }

func (c stream) Grid(p Problem, sms sym.Expr) sym.Expr {
	groups := p.Batch.Mul(p.M.CeilDiv(int64(c.tileM)))
	alongN := sym.Max(sms.Div(sym.Max(groups, sym.One)), sym.One)
	if c.fillsSMs && sym.LessEqual(sym.One, p.N) {
		return groups.Mul(alongN)
	}
	return groups.Mul(sym.Min(p.N.CeilDiv(int64(c.tileN)), alongN))
}

// blocksAlongN counts those that have the same rows.
func (c stream) blocksAlongN(s size, d *target.Costs) int {
	return int(min(ceilDiv(s.n, c.tileN), max(d.Multiprocessors/(s.batch*ceilDiv(s.m, c.tileM)), 1)))
}

func (c stream) nanoseconds(d *target.Costs, p Problem) float64 {
	s := typicalSize(p)
	groups, blocks := s.batch*ceilDiv(s.m, c.tileM), c.blocksAlongN(s, d)
	waves := float64(ceilDiv(groups*int64(blocks), int(d.Multiprocessors)))
	steps := waves * float64(ceilDiv(ceilDiv(s.n, c.tileN), blocks)*ceilDiv(s.k, c.tileK))

	// A lane's instructions for a slice: expanding it, and multiplying each 8 rows.
	slice := 12 * float64(ceilDiv(int64(c.tileM), 8))
	if c.isQuantized() {
		slice += 24
	}
	computing := steps * float64(c.Threads*c.depth()/loop.Slice) * slice / d.Instructions
	copying := steps * float64(streamWarps*c.stepBytes()) / d.CopyBytes
	waiting := steps * d.MMA.Latency / float64(c.stages+1)
	memory := float64(s.batch*s.n*s.k) * float64(c.stepBytes()) / float64(streamColumns*c.depth()) / d.MemoryBytes
	time := d.Launch + waves*float64(2*int64(c.tileM)*s.k)/d.CopyBytes + slowest(computing, copying, waiting, memory)
	if s.m > int64(c.tileM) && !c.isQuantized() { // Several blocks read each weight, and not quite together.
		time *= 1.3
	}
	if !c.sharesSM {
		time += d.Tile
	}
	return time
}
