// Package tensor holds dense tensors in host memory.
package tensor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/x448/float16"
)

// A Tensor is a dense, row-major, little-endian array. Data need not be aligned.
type Tensor struct {
	DType DType
	Shape []int64
	Data  []byte
}

// maxBytes is the address space of a process, beyond which make panics.
const maxBytes = 1 << 47

// New returns a tensor of zeros. If no such tensor can exist, the result has no elements, and
// [Tensor.Check] gives the reason, as does every function that takes a tensor and returns an error.
func New(dtype DType, shape ...int64) *Tensor {
	size, err := ByteSize(dtype, shape)
	if err != nil || size > maxBytes {
		return &Tensor{dtype, shape, nil}
	}
	return &Tensor{dtype, shape, make([]byte, size)}
}

// ByteSize returns the size of a tensor's data, or an error if no such tensor can exist.
func ByteSize(dtype DType, shape []int64) (int64, error) {
	if !dtype.Valid() {
		return 0, fmt.Errorf("unsupported element type %v", dtype)
	}
	size := uint64(dtype.Size())
	for _, n := range shape {
		if n < 0 {
			return 0, fmt.Errorf("shape %v has a negative size", shape)
		}
		high, low := bits.Mul64(size, uint64(n))
		if high != 0 || low > math.MaxInt64 {
			return 0, fmt.Errorf("shape %v is too large", shape)
		}
		size = low
	}
	return int64(size), nil
}

// Check reports whether t is a tensor whose Data has the size that DType and Shape call for.
func (t *Tensor) Check() error {
	if t == nil {
		return errors.New("the tensor is nil")
	}
	size, err := ByteSize(t.DType, t.Shape)
	if err == nil && size != int64(len(t.Data)) {
		err = fmt.Errorf("%v needs %d bytes but has %d", t, size, len(t.Data))
	}
	return err
}

// Len returns the number of elements. As with a slice, an index outside them panics.
func (t *Tensor) Len() int {
	if t == nil || !t.DType.Valid() {
		return 0
	}
	return len(t.Data) / t.DType.Size()
}

// String describes the type and shape, as in "float32[2 3]".
func (t *Tensor) String() string {
	if t == nil {
		return "<nil>"
	}
	return fmt.Sprintf("%v%v", t.DType, t.Shape)
}

// Float returns element i, in row-major order, converted to float64.
func (t *Tensor) Float(i int) float64 {
	raw := t.bits(i)
	switch t.DType {
	case Float64:
		return math.Float64frombits(raw)
	case Float32:
		return float64(math.Float32frombits(uint32(raw)))
	case Float16:
		return float64(float16.Frombits(uint16(raw)).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(raw) << 16))
	case Float8E4M3:
		return float8Value(uint8(raw))
	case Uint64:
		return float64(raw)
	}
	return float64(t.Int(i))
}

// Int returns element i converted to int64. Floats are truncated; uint64 keeps its bits.
func (t *Tensor) Int(i int) int64 {
	if t.DType.IsFloat() {
		return int64(t.Float(i))
	}
	if t.DType.IsSigned() {
		unused := 64 - 8*t.DType.Size()
		return int64(t.bits(i)) << unused >> unused
	}
	return int64(t.bits(i))
}

// SetFloat stores v as element i, rounding to nearest even or, for integers, toward zero.
// Float8E4M3 saturates.
func (t *Tensor) SetFloat(i int, v float64) {
	switch t.DType {
	case Float64:
		t.setBits(i, math.Float64bits(v))
	case Float32:
		t.setBits(i, uint64(math.Float32bits(float32(v))))
	case Float16:
		t.setBits(i, uint64(float16.Fromfloat32(float32(v)).Bits()))
	case BFloat16:
		t.setBits(i, uint64(bfloat16Bits(float32(v))))
	case Float8E4M3:
		t.setBits(i, uint64(float8Bits(v)))
	case Bool:
		t.SetInt(i, int64(math.Float64bits(v)<<1))
	case Uint64:
		t.setBits(i, uint64(v))
	default:
		t.SetInt(i, int64(v))
	}
}

// SetInt stores v as element i. Narrower integers wrap.
func (t *Tensor) SetInt(i int, v int64) {
	switch {
	case t.DType.IsFloat():
		t.SetFloat(i, float64(v))
	case t.DType == Bool && v != 0:
		t.setBits(i, 1)
	default:
		t.setBits(i, uint64(v))
	}
}

func (t *Tensor) bits(i int) uint64 {
	switch t.DType.Size() {
	case 1:
		return uint64(t.Data[i])
	case 2:
		return uint64(binary.LittleEndian.Uint16(t.Data[2*i:]))
	case 4:
		return uint64(binary.LittleEndian.Uint32(t.Data[4*i:]))
	}
	return binary.LittleEndian.Uint64(t.Data[8*i:])
}

func (t *Tensor) setBits(i int, raw uint64) {
	switch t.DType.Size() {
	case 1:
		t.Data[i] = byte(raw)
	case 2:
		binary.LittleEndian.PutUint16(t.Data[2*i:], uint16(raw))
	case 4:
		binary.LittleEndian.PutUint32(t.Data[4*i:], uint32(raw))
	default:
		binary.LittleEndian.PutUint64(t.Data[8*i:], raw)
	}
}

func bfloat16Bits(v float32) uint16 {
	raw := math.Float32bits(v)
	if math.IsNaN(float64(v)) {
		return uint16(raw>>16) | 0x40
	}
	return uint16((raw + 0x7fff + raw>>16&1) >> 16)
}
