package eval

import (
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
)

// A box has the low ends of its two sides, and then the high ends.
type box [4]float32

// The conversions keep a product from being fused into the sum that follows it.
func (b box) area() float32 { return float32((b[2] - b[0]) * (b[3] - b[1])) }

func (b box) overlaps(other box, share float32) bool {
	common := box{max(b[0], other[0]), max(b[1], other[1]), min(b[2], other[2]), min(b[3], other[3])}
	return common[0] < common[2] && common[1] < common[3] && common.area()/(b.area()+other.area()-common.area()) > share
}

func suppress(args []*array, shape []int) *array {
	corners, candidates, most, share := args[0].tensor(tensor.Float32), args[1].tensor(tensor.Int64), args[2].tensor(tensor.Int64), args[3].tensor(tensor.Float32)
	result, length := tensor.New(tensor.Bool, toInt64s(shape)...), shape[1]
	for row := range shape[0] {
		var kept []box
		for k := 0; k < min(length, int(candidates.Int(row))) && int64(len(kept)) < most.Int(row); k++ {
			var b box
			for i := range b {
				b[i] = float32(corners.Float((row*length+k)*len(b) + i))
			}
			if !slices.ContainsFunc(kept, func(other box) bool { return b.overlaps(other, float32(share.Float(row))) }) {
				kept = append(kept, b)
				result.SetInt(row*length+k, 1)
			}
		}
	}
	return fromTensor(result)
}
