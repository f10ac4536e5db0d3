package eval

import (
	"math"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

func conv(op graph.Conv, pads []int64, dtype tensor.DType, x, weights, isReal *array, shape []int) *array {
	w := windows{op, tapOffsets(op, pads, x.shape[2:], weights.shape[2:], shape[2:]), isReal}
	return multiplying(dtype, x, weights, shape, convIn[float32](w), convIn[float64](w), convIn[int64](w))
}

// windows says which terms each result of a convolution has.
type windows struct {
	graph.Conv
	taps   [][]int
	isReal *array // for each weight
}

// sumOfTerms multiplies a position's patch by the filter that starts at weight first, without the
// zeros that only pad either.
func sumOfTerms[T factor](w windows, position, first int, filter, patch []T) (sum T) {
	offsets, isReal := w.taps[position], elements[uint8](w.isReal)
	for k, x := range patch {
		if isReal[w.isReal.offsetOf(first+k)] != 0 && (!w.Transposed || offsets[k%len(offsets)] != outside) {
			sum += x * filter[k]
		}
	}
	return sum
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
func convIn[T factor](w windows) func(result, x, weights *array) {
	taps, groups, padded := w.taps, int(w.Groups), w.Transposed || w.Real != nil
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
				for i := 0; padded && i < m*n; i++ {
					filter, position := (slab%groups*m+i/n)*k, first+i%n
					if sum := &dst[(slab*m+i/n)*positions+position]; math.IsNaN(float64(*sum)) {
						*sum = sumOfTerms(w, position, filter, filters[filter:], patches[i%n*k:][:k])
					}
				}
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
