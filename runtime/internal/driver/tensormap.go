package driver

import (
	"unsafe"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// TensorMapBytes is the size of a CUtensorMap, and its alignment.
const TensorMapBytes = 128

// The driver's enumerations. TMA only copies, so a type that it lacks goes as an unsigned one.
var (
	tensorMapTypes = map[tensor.DType]uintptr{
		tensor.Uint8: 0, tensor.Int8: 0, tensor.Bool: 0, tensor.Uint16: 1, tensor.Int16: 1,
		tensor.Uint32: 2, tensor.Int32: 3, tensor.Uint64: 4, tensor.Int64: 5,
		tensor.Float16: 6, tensor.Float32: 7, tensor.Float64: 8, tensor.BFloat16: 9,
	}
	interleaves = map[int]uintptr{0: 0, 16: 1, 32: 2}
	swizzles    = map[int]uintptr{0: 0, 32: 1, 64: 2, 128: 3}
	promotions  = map[int]uintptr{0: 0, 64: 1, 128: 2, 256: 3}
	fills       = map[bool]uintptr{false: 0, true: 1}
)

// EncodeTensorMap returns the descriptor of a tiling that has passed its Check.
func (t Thread) EncodeTensorMap(address uint64, tiling *plan.Tiling) ([]byte, error) {
	// Arrays, because the driver refuses a null list even where the rank leaves it empty.
	var dims, strides [5]int64
	box, steps := [5]uint32{}, [5]uint32{1, 1, 1, 1, 1}
	copy(dims[:], tiling.Dims)
	copy(strides[:], tiling.Strides)
	for i, n := range tiling.Box {
		box[i] = uint32(n)
	}
	for i, n := range tiling.ElementStrides {
		steps[i] = uint32(n)
	}
	room := make([]byte, 2*TensorMapBytes)
	descriptor := room[-uintptr(unsafe.Pointer(&room[0]))%TensorMapBytes:][:TensorMapBytes]
	err := t.driver.call("cuTensorMapEncodeTiled", uintptr(unsafe.Pointer(&descriptor[0])),
		tensorMapTypes[tiling.DType], uintptr(len(tiling.Dims)), uintptr(address),
		uintptr(unsafe.Pointer(&dims)), uintptr(unsafe.Pointer(&strides)),
		uintptr(unsafe.Pointer(&box)), uintptr(unsafe.Pointer(&steps)),
		interleaves[tiling.InterleaveBytes], swizzles[tiling.SwizzleBytes],
		promotions[tiling.L2PromotionBytes], fills[tiling.FillNaN])
	if err == nil {
		err = t.mendSmallTensorMap(descriptor, tiling)
	}
	return descriptor, err
}

// mendSmallTensorMap clears bit 85, which on Blackwell must be set only for a tensor of 128 KiB or
// more. Drivers set it for some smaller ones, and copies then fault now and then. NVIDIA lists the
// fault as late as CUDA 13.2, so no version is exempt.
func (t Thread) mendSmallTensorMap(descriptor []byte, tiling *plan.Tiling) error {
	const index, mask, largeBytes = 85 / 8, 1 << (85 % 8), 128 << 10
	if descriptor[index]&mask == 0 || !tiling.FitsIn(largeBytes-1) {
		return nil
	}
	var device int32
	if err := t.driver.call("cuCtxGetDevice", uintptr(unsafe.Pointer(&device))); err != nil {
		return err
	}
	major, err := t.driver.attribute(device, attributeMajor)
	if isBlackwell := major >= 10 && major <= 12; isBlackwell {
		descriptor[index] &^= mask
	}
	return err
}
