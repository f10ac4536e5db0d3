package onnx

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/aotpack/aotpack/aot/internal/onnx/onnxpb"
	"github.com/aotpack/aotpack/aot/internal/ops"
	"github.com/aotpack/aotpack/aot/tensor"
)

// ReadTensorFile reads one serialized TensorProto, as in ONNX's test data folders.
func ReadTensorFile(path string) (name string, t *tensor.Tensor, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", nil, err
	}
	if name, t, err = parseTensorFile(data); err != nil {
		return "", nil, fmt.Errorf("%s %w", path, err)
	}
	return name, t, nil
}

// parseTensorFile's errors follow the file's name.
func parseTensorFile(data []byte) (name string, t *tensor.Tensor, err error) {
	var stored onnxpb.Tensor
	fields := maxFields
	if err := measure(data, stored.ProtoReflect().Descriptor(), 0, &fields); errors.As(err, new(limitError)) {
		return "", nil, fmt.Errorf("is %w", err)
	}
	if proto.Unmarshal(data, &stored) != nil || stored.DataType == nil {
		return "", nil, errors.New("is not an ONNX tensor")
	}
	if onnxpb.IsExternal(&stored) {
		return "", nil, errors.New("keeps its data in another file, which only a model's tensors may do")
	}
	if t, err = DecodeTensor(&stored); err != nil {
		return "", nil, fmt.Errorf("is not a usable tensor: %w", err)
	}
	return stored.GetName(), t, nil
}

// DecodeTensor converts a tensor whose data is inside it. Raw data is shared, not copied.
func DecodeTensor(stored *onnxpb.Tensor) (*tensor.Tensor, error) {
	dtype, err := ops.ElementType(int64(stored.GetDataType()))
	if err != nil {
		return nil, err
	}
	t := &tensor.Tensor{DType: dtype, Shape: stored.Dims, Data: stored.RawData}
	if len(t.Data) == 0 {
		t.Data = typedData(stored, dtype)
	}
	return t, t.Check()
}

// nibbles returns a tensor of 4-bit integers, which only graph.Builder.Constant takes.
func (f *File) nibbles(stored *onnxpb.Tensor) (*tensor.Tensor, error) {
	count, err := tensor.ByteSize(tensor.Uint8, stored.Dims)
	if err != nil {
		return nil, err
	}
	pairs, err := f.Tensor(&onnxpb.Tensor{
		DataType: proto.Int32(int32(tensor.Uint8)), Dims: []int64{count - count/2}, RawData: stored.RawData, Int32Data: stored.Int32Data,
		ExternalData: stored.ExternalData, DataLocation: stored.DataLocation,
	})
	if err != nil {
		return nil, fmt.Errorf("as pairs of 4 bits: %w", err)
	}
	return &tensor.Tensor{DType: tensor.DType(stored.GetDataType()), Shape: stored.Dims, Data: pairs.Data}, nil
}

func typedData(stored *onnxpb.Tensor, dtype tensor.DType) []byte {
	switch dtype {
	case tensor.Float32:
		return pack(stored.FloatData, dtype, func(v float32) uint64 { return uint64(math.Float32bits(v)) })
	case tensor.Float64:
		return pack(stored.DoubleData, dtype, math.Float64bits)
	case tensor.Int64:
		return pack(stored.Int64Data, dtype, func(v int64) uint64 { return uint64(v) })
	case tensor.Uint32, tensor.Uint64:
		return pack(stored.Uint64Data, dtype, func(v uint64) uint64 { return v })
	case tensor.Bool:
		return pack(stored.Int32Data, dtype, func(v int32) uint64 { return min(uint64(v), 1) })
	}
	return pack(stored.Int32Data, dtype, func(v int32) uint64 { return uint64(v) })
}

// pack writes as many low bytes of each value as an element has.
func pack[T any](values []T, dtype tensor.DType, bits func(T) uint64) []byte {
	data := make([]byte, 0, len(values)*dtype.Size()+8)
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, bits(v))[:len(data)+dtype.Size()]
	}
	return data
}
