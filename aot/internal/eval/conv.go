package eval

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

func conv(op graph.Conv, pads []int64, dtype tensor.DType, x, weights *array, shape []int) *array {
	taps, groups := tapOffsets(op, pads, x.shape[2:], weights.shape[2:], shape[2:]), int(op.Groups)
	return multiplying(dtype, x, weights, shape, convIn[float32](taps, groups), convIn[float64](taps, groups), convIn[int64](taps, groups))
}

// outside marks a tap that reads no element.
const outside = -1

// tapOffsets returns, for each output position and each tap, the offset that it reads in a channel.
func tapOffsets(op graph.Conv, pads []int64, input, kernel, output []int) [][]int {
	table := [][]int{{0}}
	for axis, size := range input {
		stride, dilation, pad := int(op.Strides[axis]), int(op.Dilations[axis]), int(pads[axis])
		offset := func(outer, o, k int) int {
			at, whole := o*stride+k*dilation-pad, true
			if op.Transposed {
				at, whole = (o+pad-k*dilation)/stride, (o+pad-k*dilation)%stride == 0
			}
			if outer == outside || !whole || at < 0 || at >= size {
				return outside
			}
			return outer*size + at
		}
		var extended [][]int
		for _, outerTaps := range table {
			for o := range output[axis] {
				taps := make([]int, 0, len(outerTaps)*kernel[axis])
				for _, outer := range outerTaps {
					for k := range kernel[axis] {
						taps = append(taps, offset(outer, o, k))
					}
				}
				extended = append(extended, taps)
			}
		}
		table = extended
	}
	return table
}

// convIn multiplies each group's weights by the input patches of a tile of positions at a time.
func convIn[T factor](taps [][]int, groups int) func(result, x, weights *array) {
	return func(result, x, weights *array) {
		src, filters, dst := elements[T](x), elements[T](forBLAS(weights, result.dtype)), elements[T](result)
		channels, plane := weights.shape[1], product(x.shape[2:])
		m, k, positions := weights.shape[0]/groups, product(weights.shape[1:]), len(taps)
		across := ceilDiv(positions, tile)
		parallel(x.shape[0]*groups*across, tile*k, func(from, to int) {
			patches := make([]T, 0, tile*k)
			for item := from; item < to; item++ {
				slab, first := item/across, item%across*tile // a slab is one group of one image
				n := min(tile, positions-first)
				patches = patches[:0]
				for _, offsets := range taps[first : first+n] {
					for channel := range channels {
						patches = appendTaps(patches, src[(slab*channels+channel)*plane:], offsets)
					}
				}
				dots(m, n, k, filters[slab%groups*m*k:], patches, dst[slab*m*positions+first:], positions)
			}
		})
	}
}

func appendTaps[T factor](patches, channel []T, offsets []int) []T {
	for _, offset := range offsets {
		var v T
		if offset != outside {
			v = channel[offset]
		}
		patches = append(patches, v)
	}
	return patches
}
