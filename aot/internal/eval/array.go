package eval

import (
	"slices"
	"unsafe"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// An array is a strided window on data that nothing writes while it has a reader. Broadcast axes
// have stride 0, so they cost neither memory nor time.
type array struct {
	dtype   tensor.DType // as stored: a 16-bit float may be kept as float32
	data    []byte
	offset  int // in elements, as strides are
	shape   []int
	strides []int
}

// maxBytes turns an absurd shape into an error; a failed allocation would end the process.
const maxBytes = 64 << 30

func newArray(dtype tensor.DType, shape []int) *array {
	size, err := tensor.ByteSize(dtype, toInt64s(shape))
	if err != nil {
		graph.Failf("%v", err)
	}
	if size > maxBytes {
		graph.Failf("%v%v is too large to compute on the host", dtype, shape)
	}
	return &array{dtype: dtype, data: make([]byte, size), shape: shape, strides: rowMajor(shape)}
}

func fromTensor(t *tensor.Tensor) *array {
	shape := toInts(t.Shape)
	return &array{dtype: t.DType, data: t.Data, shape: shape, strides: rowMajor(shape)}
}

func splat(value graph.Scalar, shape []int) *array {
	cell := tensor.New(graph.Arithmetic(value.DType))
	if value.DType.IsFloat() {
		cell.SetFloat(0, value.Float())
	} else {
		cell.SetInt(0, value.Int())
	}
	return fromTensor(cell).window(0, shape, make([]int, len(shape)))
}

func (a *array) tensor(dtype tensor.DType) *tensor.Tensor {
	return &tensor.Tensor{DType: dtype, Shape: toInt64s(a.shape), Data: a.dense(dtype).data}
}

func (a *array) window(offset int, shape, strides []int) *array {
	return &array{a.dtype, a.data, offset, shape, strides}
}

// offsetOf returns where in the data the element lies that is the index'th in row-major order.
func (a *array) offsetOf(index int) int {
	offset := a.offset
	for axis, size := range slices.Backward(a.shape) {
		offset += index % size * a.strides[axis]
		index /= size
	}
	return offset
}

func (a *array) transpose(perm []int) *array {
	return a.window(a.offset, graph.Permute(a.shape, perm), graph.Permute(a.strides, perm))
}

// dense returns a as a row-major array of type dtype whose data is exactly its elements.
func (a *array) dense(dtype tensor.DType) *array {
	a = a.untransposed()
	if size := product(a.shape); dtype == a.dtype && size > 0 && a.isRowMajor() {
		return &array{dtype, a.data[a.offset*dtype.Size():][:size*dtype.Size()], 0, a.shape, rowMajor(a.shape)}
	}
	return a.clone(dtype)
}

// reread returns the same bytes as elements of another type of their width.
func (a *array) reread(dtype tensor.DType) *array {
	return &array{dtype, a.data, a.offset, a.shape, a.strides}
}

func (a *array) clone(dtype tensor.DType) *array {
	result := newArray(dtype, a.shape)
	assign(result, a)
	return result
}

func (a *array) isRowMajor() bool {
	for axis, stride := range rowMajor(a.shape) {
		if a.shape[axis] > 1 && a.strides[axis] != stride {
			return false
		}
	}
	return true
}

// compactly calls f on one element of each axis that all of args broadcast, and broadcasts its result.
func compactly(args []*array, f func(args []*array) *array) *array {
	full := args[0].shape
	shape := slices.Clone(full)
	for axis := range shape {
		if !slices.ContainsFunc(args, func(a *array) bool { return a.strides[axis] != 0 }) {
			shape[axis] = min(shape[axis], 1)
		}
	}
	compact := make([]*array, len(args))
	for i, a := range args {
		compact[i] = a.window(a.offset, shape, a.strides).untransposed()
	}
	result := f(compact)
	strides := slices.Clone(result.strides)
	for axis, size := range shape {
		if size == 1 {
			strides[axis] = 0
		}
	}
	return result.window(result.offset, full, strides)
}

// elements returns all of a's data, which may be unaligned, as a slice of T.
func elements[T any](a *array) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(a.data))), len(a.data)/int(unsafe.Sizeof(*new(T))))
}

func (a *array) isAligned() bool {
	return uintptr(unsafe.Pointer(unsafe.SliceData(a.data)))%uintptr(a.dtype.Size()) == 0
}

func rowMajor(shape []int) []int {
	strides, stride := make([]int, len(shape)), 1
	for axis, size := range slices.Backward(shape) {
		strides[axis] = stride
		stride *= size
	}
	return strides
}

func product(shape []int) int {
	size := 1
	for _, n := range shape {
		size *= n
	}
	return size
}

func toInts(values []int64) []int   { return convertAll[int](values) }
func toInt64s(values []int) []int64 { return convertAll[int64](values) }

func convertAll[To, From int | int64](values []From) []To {
	result := make([]To, len(values))
	for i, v := range values {
		result[i] = To(v)
	}
	return result
}
