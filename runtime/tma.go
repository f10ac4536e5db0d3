package runtime

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime/internal/driver"
)

// A TMADescriptor is a CUtensorMap, which a kernel takes by value to copy tiles with the Tensor
// Memory Accelerator. It holds the tensor's address, and must be made again if the tensor moves.
//
// Sessions make the descriptors that a package's own kernels need.
type TMADescriptor [128]byte

// A TMALayout describes a tensor of rank 1 to 5 and the tile, or box, that one copy moves.
// Lists start with the contiguous dimension, as the driver's do.
type TMALayout struct {
	DType tensor.DType
	// Dims is in elements.
	Dims []int64
	// Strides is in bytes, and leaves out the contiguous dimension.
	Strides []int64
	// Box is in elements.
	Box []int
	// ElementStrides is the step along each dimension of the box. Empty means 1 for all.
	ElementStrides []int
	// InterleaveBytes is 0, 16 or 32.
	InterleaveBytes int
	// SwizzleBytes is 0, 32, 64 or 128, and must be what the kernel expects.
	SwizzleBytes int
	// L2PromotionBytes is 0, 64, 128 or 256.
	L2PromotionBytes int
	// FillNaN makes elements outside the tensor read as NaN and not as zero.
	FillNaN bool
}

// InitTMADescriptor describes the tensor at a device address. It needs compute capability 9.0 or
// later. If the layout breaks one of the driver's documented rules, the error names the rule.
func (m *Model) InitTMADescriptor(d *TMADescriptor, address uint64, layout TMALayout) error {
	if d == nil {
		return nilArgument("the TMA descriptor")
	}
	tiling := plan.Tiling(layout)
	if err := tiling.Check(address); err != nil {
		return invalidInput(fmt.Errorf("TMA descriptor: %w", err))
	}
	if device := m.Device(); device.Major < 9 {
		return withKind(ErrArchitecture,
			fmt.Errorf("TMA needs compute capability 9.0, and %v has %d.%d", device, device.Major, device.Minor))
	}
	return m.do(func(t driver.Thread) error {
		encoded, err := t.EncodeTensorMap(address, &tiling)
		if err == nil {
			*d = TMADescriptor(encoded)
		}
		return err
	})
}

// Init1DTMADescriptor is InitTMADescriptor for a vector, without swizzle or L2 promotion.
func (m *Model) Init1DTMADescriptor(d *TMADescriptor, address uint64, dtype tensor.DType, length int64, box int) error {
	return m.InitTMADescriptor(d, address, TMALayout{DType: dtype, Dims: []int64{length}, Box: []int{box}})
}

// Init2DTMADescriptor is InitTMADescriptor for a dense row-major matrix, with 128-byte L2 promotion.
func (m *Model) Init2DTMADescriptor(d *TMADescriptor, address uint64, dtype tensor.DType,
	rows, columns int64, boxRows, boxColumns, swizzleBytes int,
) error {
	return m.InitTMADescriptor(d, address, TMALayout{
		DType: dtype, Dims: []int64{columns, rows}, Strides: []int64{columns * int64(dtype.Size())},
		Box: []int{boxColumns, boxRows}, SwizzleBytes: swizzleBytes, L2PromotionBytes: 128,
	})
}
