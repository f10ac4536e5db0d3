package eval

import (
	"math"
	"sync"

	"github.com/x448/float16"

	"github.com/aotpack/aotpack/aot/tensor"
)

// A wide type holds any value of a family of element types: floats, signed integers, or unsigned
// integers and bool. Arithmetic is done in it; storing rounds or wraps.
type wide interface{ float64 | int64 | uint64 }

type number interface {
	wide | float32 | int8 | int16 | int32 | uint8 | uint16 | uint32
}

// forFamily returns the one of three instances of a generic function that suits dtype.
func forFamily[F any](dtype tensor.DType, float, signed, unsigned F) F {
	switch {
	case dtype.IsFloat():
		return float
	case dtype.IsSigned():
		return signed
	}
	return unsigned
}

// forWidth returns the one of four instances of a generic function that moves elements of dtype.
func forWidth[F any](dtype tensor.DType, one, two, four, eight F) F {
	return [...]F{1: one, 2: two, 4: four, 8: eight}[dtype.Size()]
}

// assign copies src to dst, converting as graph.Cast does.
func assign(dst, src *array) {
	newVisitor := forFamily(src.dtype, converter[float64], converter[int64], converter[uint64])
	if dst.dtype == src.dtype {
		newVisitor = forWidth(src.dtype, copier[uint8], copier[uint16], copier[uint32], copier[uint64])
	}
	walk([]*array{dst, src.untransposed()}, newVisitor)
}

func copier[T number](int) visitor {
	return func(n int, runs []run) {
		to, from := runs[0], runs[1]
		dst, src := elements[T](to.of), elements[T](from.of)
		if to.stride == 1 && from.stride == 1 {
			copy(dst[to.start:], src[from.start:from.start+n])
			return
		}
		for i := range n {
			dst[to.start+i*to.stride] = src[from.start+i*from.stride]
		}
	}
}

func converter[T wide](longest int) visitor {
	buffer := make([]T, longest)
	return func(n int, runs []run) {
		load(buffer[:n], runs[1])
		store(runs[0], buffer[:n])
	}
}

var halfValues = sync.OnceValue(func() *[1 << 16]float32 {
	floats := new([1 << 16]float32)
	for bits := range floats {
		floats[bits] = float16.Frombits(uint16(bits)).Float32()
	}
	return floats
})

func load[T number](values []T, from run) {
	switch from.of.dtype {
	case tensor.Float16:
		halves, floats := elements[uint16](from.of), halfValues()
		for i := range values {
			values[i] = T(floats[halves[from.start+i*from.stride]])
		}
	case tensor.BFloat16:
		halves := elements[uint16](from.of)
		for i := range values {
			values[i] = T(math.Float32frombits(uint32(halves[from.start+i*from.stride]) << 16))
		}
	case tensor.Float8E4M3:
		stored := tensor.Tensor{DType: from.of.dtype, Data: from.of.data}
		for i := range values {
			values[i] = T(stored.Float(from.start + i*from.stride))
		}
	case tensor.Float32:
		loadFrom[float32](values, from)
	case tensor.Float64:
		loadFrom[float64](values, from)
	case tensor.Int8:
		loadFrom[int8](values, from)
	case tensor.Int16:
		loadFrom[int16](values, from)
	case tensor.Int32:
		loadFrom[int32](values, from)
	case tensor.Int64:
		loadFrom[int64](values, from)
	case tensor.Uint8, tensor.Bool:
		loadFrom[uint8](values, from)
	case tensor.Uint16:
		loadFrom[uint16](values, from)
	case tensor.Uint32:
		loadFrom[uint32](values, from)
	case tensor.Uint64:
		loadFrom[uint64](values, from)
	}
}

func loadFrom[Stored, T number](values []T, from run) {
	stored := elements[Stored](from.of)
	if from.stride == 1 {
		for i, v := range stored[from.start:][:len(values)] {
			values[i] = T(v)
		}
		return
	}
	for i := range values {
		values[i] = T(stored[from.start+i*from.stride])
	}
}

func store[T wide](to run, values []T) {
	switch dtype := to.of.dtype; dtype {
	case tensor.Float16:
		halves := elements[float16.Float16](to.of)
		for i, v := range values {
			halves[to.start+i*to.stride] = float16.Fromfloat32(roundToOdd(float64(v)))
		}
	case tensor.BFloat16:
		halves := elements[uint16](to.of)
		for i, v := range values {
			halves[to.start+i*to.stride] = toBFloat16(roundToOdd(float64(v)))
		}
	case tensor.Float8E4M3:
		stored := tensor.Tensor{DType: dtype, Data: to.of.data}
		for i, v := range values {
			stored.SetFloat(to.start+i*to.stride, float64(v))
		}
	case tensor.Float32:
		storeAs[float32](to, values)
	case tensor.Float64:
		storeAs[float64](to, values)
	case tensor.Bool:
		for i, v := range values {
			to.of.data[to.start+i*to.stride] = truth[uint8](v != 0)
		}
	default:
		if floats, ok := any(values).([]float64); ok {
			forWidth(dtype, truncateTo[uint8], truncateTo[uint16], truncateTo[uint32], truncateTo[uint64])(to, floats)
		} else {
			forWidth(dtype, storeAs[uint8, T], storeAs[uint16, T], storeAs[uint32, T], storeAs[uint64, T])(to, values)
		}
	}
}

func storeAs[Stored number, T wide](to run, values []T) {
	stored := elements[Stored](to.of)
	for i, v := range values {
		stored[to.start+i*to.stride] = Stored(v)
	}
}

// truncateTo stores what graph.Cast makes of floats: 64 bits, saturated and with NaN as 0, and then wrapped.
func truncateTo[Stored uint8 | uint16 | uint32 | uint64](to run, floats []float64) {
	stored, unsigned := elements[Stored](to.of), to.of.dtype == tensor.Uint64
	for i, v := range floats {
		var bits uint64
		switch {
		case math.IsNaN(v), unsigned && v < 0:
		case unsigned && v >= 1<<64:
			bits = math.MaxUint64
		case unsigned:
			bits = uint64(v)
		case v >= 1<<63:
			bits = math.MaxInt64
		case v <= -1<<63:
			bits = 1 << 63
		default:
			bits = uint64(int64(v))
		}
		stored[to.start+i*to.stride] = Stored(bits)
	}
}

// roundToOdd narrows v so that rounding it again, to 16 bits, is the same as rounding it once.
func roundToOdd(v float64) float32 {
	nearest := float32(v)
	if float64(nearest) == v || math.IsNaN(v) {
		return nearest
	}
	bits := math.Float32bits(nearest)
	if math.Abs(float64(nearest)) > math.Abs(v) {
		bits--
	}
	return math.Float32frombits(bits | 1)
}

func toBFloat16(v float32) uint16 {
	const quietNaN = 0x7fc0
	if math.IsNaN(float64(v)) {
		return quietNaN
	}
	bits := math.Float32bits(v)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

func truth[T number](condition bool) T {
	if condition {
		return 1
	}
	return 0
}
