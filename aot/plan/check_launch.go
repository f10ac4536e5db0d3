package plan

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
)

// Limits that hold on every supported device.
const (
	maxBlockThreads  = 1024
	maxClusterBlocks = 8 // the portable size
	maxSharedBytes   = 227 << 10
	pointerBytes     = 8
	tensorMapBytes   = 128
)

var maxGrid = [3]int64{math.MaxInt32, math.MaxUint16, math.MaxUint16}

// launch checks all that does not depend on the dimensions' values.
func (c *checker) launch(in *scope, l *Launch) {
	c.require(len(l.Grid) == 3, "its grid needs three sizes")
	c.require(isBox(l.Block, maxBlockThreads), "%v is not a valid block", l.Block)
	c.require(len(l.Cluster) == 0 || isBox(l.Cluster, maxClusterBlocks), "%v is not a valid cluster", l.Cluster)
	c.launchExprs(l.Grid...)
	c.sizeExprs(l.SharedBytes)
	c.index("expression", l.Flops, len(c.spans))
	c.index("expression", l.BytesMoved, len(c.spans))
	for _, n := range l.Nodes {
		c.index("node", n, len(c.m.Nodes))
	}
	for _, s := range l.Stores {
		c.index("buffer", s.Buffer, len(in.variant.Buffers))
		c.dtype(s.Dtype)
		c.require(len(s.Order) <= maxRank && isPermutation(s.Order), "%v is not an order of axes", s.Order)
	}
	if !c.index("kernel", l.Kernel, len(c.m.Kernels)) {
		return
	}
	k := c.m.Kernels[l.Kernel]
	if missing := in.archs &^ c.images[l.Kernel]; missing != 0 {
		c.require(false, "kernel %s has no image for %s", k.Name, c.m.Architectures[bits.TrailingZeros64(uint64(missing))])
	}
	if c.require(len(l.Args) == len(k.ParamSizes), "kernel %s takes %d arguments, not %d", k.Name, len(k.ParamSizes), len(l.Args)) {
		for i, arg := range l.Args {
			c.require(slices.Contains(c.arg(in, arg), k.ParamSizes[i]),
				"argument %d does not suit a parameter of %d bytes", i, k.ParamSizes[i])
		}
	}
}

// isBox reports whether sizes has three positive entries whose product is within limit.
func isBox(sizes []uint32, limit uint32) bool {
	return len(sizes) == 3 && slices.Min(sizes) > 0 && slices.Max(sizes) <= limit && sizes[0]*sizes[1]*sizes[2] <= limit
}

func isPermutation(order []uint32) bool {
	for axis := range order {
		if !slices.Contains(order, uint32(axis)) {
			return false
		}
	}
	return true
}

// arg checks an argument and returns the parameter sizes that it suits.
func (c *checker) arg(in *scope, arg *Arg) []uint32 {
	switch value := arg.Value.(type) {
	case *Arg_Buffer:
		c.index("buffer", value.Buffer, len(in.variant.Buffers))
		return []uint32{pointerBytes}
	case *Arg_Status:
		return []uint32{pointerBytes}
	case *Arg_Integer:
		c.launchExprs(value.Integer)
		return []uint32{1, 2, 4, 8}
	case *Arg_Trip:
		if c.index("enclosing loop", value.Trip, len(in.loops)) {
			c.require(in.loops[value.Trip].Predicate == nil, "a loop with a predicate has no trip's number to pass")
		}
		return []uint32{4, 8}
	case *Arg_Bits:
		return []uint32{1, 2, 4, 8}
	case *Arg_TensorMap:
		t := value.TensorMap
		c.index("buffer", t.Buffer, len(in.variant.Buffers))
		c.dtype(t.Dtype)
		c.require(len(t.Dims) >= 1 && len(t.Dims) <= 5 && len(t.Box) == len(t.Dims) && len(t.Strides) == len(t.Dims)-1,
			"a tensor map's lists must match a rank from 1 to 5")
		c.launchExprs(slices.Concat(t.Dims, t.Strides, []uint32{t.Offset})...)
		return []uint32{tensorMapBytes}
	}
	return nil
}

// CheckRun reports whether, at the given values of the expressions, every buffer of a stage of v lies
// within its memory, every launch is one that the driver accepts, and the loops can be unrolled.
func (m *Manifest) CheckRun(e *Entry, v *Variant, stageIndex int, values []int64) error {
	stage, needs := v.Stages()[stageIndex], e.Needs()
	for _, p := range slices.Concat(e.Inputs, e.Outputs, e.States) {
		if _, err := tensor.ByteSize(p.Type(), Select(values, p.Shape)); err != nil && needs.Of(p.Shape...) <= stage.Known {
			return fmt.Errorf("%q: %w", p.Name, err)
		}
	}
	if values[stage.WorkspaceBytes] < 0 {
		return fmt.Errorf("variant %q has a negative workspace", v.Name)
	}
	for _, b := range e.buffersOf(v, stage) {
		offset, total := m.extent(e, stage, b, values)
		if !within(offset, values[b.Bytes], total) || offset%Alignment != 0 {
			return fmt.Errorf("variant %q, buffer %q: %d bytes at offset %d are misaligned or lie outside the %d of its memory",
				v.Name, b.Name, values[b.Bytes], offset, total)
		}
	}
	for _, index := range stage.Measure.GetBuffers() {
		if b := v.Buffers[index]; values[b.Bytes] < MeasureBytes {
			return fmt.Errorf("variant %q: buffer %q is too small to hold a size", v.Name, b.Name)
		}
	}
	_, err := (&runChecker{m, v, values}).steps(stage.Steps)
	return err
}

// extent returns where a buffer starts in the memory that holds it, and that memory's size.
func (m *Manifest) extent(e *Entry, stage Stage, b *Buffer, values []int64) (offset, total int64) {
	switch b.Space {
	case Buffer_INPUT:
		return 0, e.Inputs[b.Index].Bytes(values)
	case Buffer_OUTPUT:
		return 0, e.Outputs[b.Index].Bytes(values)
	case Buffer_STATE:
		return 0, e.States[b.Index].Bytes(values)
	case Buffer_WEIGHT:
		return 0, m.Weights.Slots[b.Index].Bytes() // not the blob, since other weights may lay it out differently
	default:
		return values[b.Offset], values[stage.WorkspaceBytes]
	}
}

// Bytes returns the size of the port's data at the given values of the expressions.
func (p *Port) Bytes(values []int64) int64 {
	size := int64(p.Type().Size())
	for _, e := range p.Shape {
		size *= values[e]
	}
	return size
}

// Bytes returns the size of the slot's data.
func (s *Slot) Bytes() int64 {
	size, _ := tensor.ByteSize(tensor.DType(s.Dtype), s.Shape) // Check has ruled out an error.
	return size
}

func (m *Manifest) checkLaunch(v *Variant, l *Launch, values []int64) error {
	grid := Select(values, l.Grid)
	for axis, n := range grid {
		if n < 0 || n > maxGrid[axis] {
			return fmt.Errorf("grid %v is beyond the limit of %v", grid, maxGrid)
		}
		if len(l.Cluster) > 0 && n%int64(l.Cluster[axis]) != 0 {
			return fmt.Errorf("cluster %v does not divide grid %v", l.Cluster, grid)
		}
	}
	if shared := values[l.SharedBytes]; shared < 0 || shared > maxSharedBytes {
		return fmt.Errorf("no device has %d bytes of shared memory", shared)
	}
	for i, arg := range l.Args {
		if err := checkArg(v, arg, m.Kernels[l.Kernel].ParamSizes[i], values); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	return nil
}

func checkArg(v *Variant, arg *Arg, size uint32, values []int64) error {
	switch value := arg.Value.(type) {
	case *Arg_Integer:
		// The parameter may be signed or unsigned.
		if n := values[value.Integer]; size < 8 && (n < -1<<(8*size-1) || n >= 1<<(8*size)) {
			return fmt.Errorf("%d does not fit in %d bytes", n, size)
		}
	case *Arg_TensorMap:
		tiling, offset := value.TensorMap.Tiling(values), values[value.TensorMap.Offset]
		if err := tiling.Check(uint64(offset)); err != nil {
			return fmt.Errorf("tensor map: %w", err)
		}
		b := v.Buffers[value.TensorMap.Buffer]
		if !within(offset, 0, values[b.Bytes]) || !tiling.FitsIn(values[b.Bytes]-offset) {
			return fmt.Errorf("the tensor map reaches outside buffer %q", b.Name)
		}
	}
	return nil
}
