package tensor

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Element lists the Go types that have a DType. Go has none for the narrower floats: use New,
// Tensor.SetFloat and Tensor.Float for those.
type Element interface {
	float32 | float64 | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | bool
}

// Of returns a tensor that holds a copy of values, which must fill the shape exactly.
// A single value with no shape is a scalar.
func Of[T Element](values []T, shape ...int64) (*Tensor, error) {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		return nil, err
	}
	t := &Tensor{dtypeOf[T](), slices.Clone(shape), data}
	if err := t.Check(); err != nil {
		return nil, err
	}
	return t, nil
}

// Values returns a copy of t's elements, which must be of type T.
func Values[T Element](t *Tensor) ([]T, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	if t.DType != dtypeOf[T]() {
		return nil, fmt.Errorf("the tensor holds %v, not %v", t.DType, dtypeOf[T]())
	}
	values := make([]T, t.Len())
	_, err := binary.Decode(t.Data, binary.LittleEndian, values)
	return values, err
}

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case float32:
		return Float32
	case float64:
		return Float64
	case int8:
		return Int8
	case int16:
		return Int16
	case int32:
		return Int32
	case int64:
		return Int64
	case uint8:
		return Uint8
	case uint16:
		return Uint16
	case uint32:
		return Uint32
	case uint64:
		return Uint64
	}
	return Bool
}
