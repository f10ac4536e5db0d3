package plan

import (
	"fmt"
	"slices"

	"github.com/aotpack/aotpack/aot/tensor"
)

// A Tiling holds the arguments of a tiled TMA descriptor, but for its address.
// Its fields are those of runtime.TMALayout, and are documented there.
type Tiling struct {
	DType            tensor.DType
	Dims             []int64
	Strides          []int64
	Box              []int
	ElementStrides   []int
	InterleaveBytes  int
	SwizzleBytes     int
	L2PromotionBytes int
	FillNaN          bool
}

// Tiling returns the tensor map at the given values of the expressions.
func (t *TensorMap) Tiling(values []int64) Tiling {
	box := make([]int, len(t.Box))
	for i, n := range t.Box {
		box[i] = int(n)
	}
	return Tiling{
		DType: tensor.DType(t.Dtype), Dims: Select(values, t.Dims), Strides: Select(values, t.Strides), Box: box,
		SwizzleBytes: int(t.SwizzleBytes), L2PromotionBytes: int(t.L2PromotionBytes),
	}
}

// Check names the first of the driver's documented rules that the tiling breaks at address.
// The driver itself says only "invalid argument".
func (t *Tiling) Check(address uint64) error {
	if err := t.checkOptions(); err != nil {
		return err
	}
	alignment := max(16, t.InterleaveBytes)
	if address%uint64(alignment) != 0 {
		return fmt.Errorf("the address must be a multiple of %d, not %#x", alignment, address)
	}
	if err := t.checkTensor(int64(alignment)); err != nil {
		return err
	}
	return t.checkBox()
}

func (t *Tiling) checkOptions() error {
	switch rank := len(t.Dims); {
	case !t.DType.Valid():
		return fmt.Errorf("the element type must be a supported one, not %v", t.DType)
	case rank < 1 || rank > 5:
		return fmt.Errorf("the rank must be from 1 to 5, not %d", rank)
	case len(t.Strides) != rank-1 || len(t.Box) != rank || len(t.ElementStrides) != 0 && len(t.ElementStrides) != rank:
		return fmt.Errorf("the lists must match the rank of %d, with one stride fewer", rank)
	case !slices.Contains([]int{0, 16, 32}, t.InterleaveBytes):
		return fmt.Errorf("the interleave must be 0, 16 or 32 bytes, not %d", t.InterleaveBytes)
	case !slices.Contains([]int{0, 32, 64, 128}, t.SwizzleBytes):
		return fmt.Errorf("the swizzle must be 0, 32, 64 or 128 bytes, not %d", t.SwizzleBytes)
	case !slices.Contains([]int{0, 64, 128, 256}, t.L2PromotionBytes):
		return fmt.Errorf("the L2 promotion must be 0, 64, 128 or 256 bytes, not %d", t.L2PromotionBytes)
	case t.InterleaveBytes != 0 && rank < 3:
		return fmt.Errorf("an interleaved layout needs a rank of at least 3, not %d", rank)
	case t.InterleaveBytes == 32 && t.SwizzleBytes != 32:
		return fmt.Errorf("a 32-byte interleave needs a 32-byte swizzle, not %d", t.SwizzleBytes)
	case t.FillNaN && !t.DType.IsFloat():
		return fmt.Errorf("NaN fill needs a floating-point type, not %v", t.DType)
	}
	return nil
}

func (t *Tiling) checkTensor(alignment int64) error {
	for i, n := range t.Dims {
		if n < 1 || n > 1<<32 {
			return fmt.Errorf("each dimension must be from 1 to 2^32, but dimension %d is %d", i, n)
		}
	}
	inner := int64(t.DType.Size())
	for i, stride := range t.Strides {
		switch {
		case stride%alignment != 0:
			return fmt.Errorf("each stride must be a multiple of %d bytes, but dimension %d has %d", alignment, i+1, stride)
		case stride >= 1<<40:
			return fmt.Errorf("each stride must be below 2^40 bytes, but dimension %d has %d", i+1, stride)
		case stride/inner < t.Dims[i]:
			return fmt.Errorf("each stride must span the dimension inside it, but dimension %d has %d bytes for %d of %d",
				i+1, stride, t.Dims[i], inner)
		}
		inner = stride
	}
	return nil
}

func (t *Tiling) checkBox() error {
	for i, n := range t.Box {
		if n < 1 || n > 256 {
			return fmt.Errorf("each box size must be from 1 to 256, but dimension %d has %d", i, n)
		}
	}
	for i, n := range t.ElementStrides {
		if n < 1 || n > 8 {
			return fmt.Errorf("each element stride must be from 1 to 8, but dimension %d has %d", i, n)
		}
	}
	switch inner := t.Box[0] * t.DType.Size(); {
	case inner%16 != 0: // cuda.h exempts interleaved layouts, but the driver does not
		return fmt.Errorf("the box's inner size must be a multiple of 16 bytes, not %d", inner)
	case t.InterleaveBytes == 0 && t.SwizzleBytes != 0 && inner > t.SwizzleBytes:
		return fmt.Errorf("the box's inner size must not exceed the swizzle of %d bytes, but is %d", t.SwizzleBytes, inner)
	}
	return nil
}

// FitsIn reports whether a tensor that passed Check lies within so many bytes.
func (t *Tiling) FitsIn(bytes int64) bool {
	left := bytes - t.Dims[0]*int64(t.DType.Size())
	for i, stride := range t.Strides {
		steps := t.Dims[i+1] - 1
		if left < 0 || steps > left/stride {
			return false
		}
		left -= steps * stride
	}
	return left >= 0
}
