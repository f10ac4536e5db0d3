package kernel

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// Functions of math.cuh that are good to about 1e-6, for a third of libdevice's instructions.
const (
	ErfStep      graph.Fn = "erf_step"
	OnePlusTanh  graph.Fn = "one_plus_tanh"
	QuickSigmoid graph.Fn = "quick_sigmoid"
	QuickExp     graph.Fn = "quick_exp"
)

// Functions of math.cuh for quantizing, which are exact for the arguments that they are given there.
const (
	DivideByConstant graph.Fn = "divide_by_constant"
	ToByte           graph.Fn = "to_byte"
	NaNToZero        graph.Fn = "nan_to_zero"
)

var storedTypes = map[tensor.DType]string{
	tensor.Float16: "f16", tensor.BFloat16: "bf16", tensor.Float32: "float", tensor.Float64: "double",
	tensor.Int8: "i8", tensor.Int16: "i16", tensor.Int32: "i32", tensor.Int64: "i64",
	tensor.Uint8: "u8", tensor.Uint16: "u16", tensor.Uint32: "u32", tensor.Uint64: "u64", tensor.Bool: "u8",
	tensor.Float8E4M3: "e4m3",
}

// StoredType names the C++ type of an element in memory.
func StoredType(t tensor.DType) string { return storedTypes[t] }

// ValueType names the C++ type of a value in a register.
func ValueType(t tensor.DType) string {
	if t == tensor.Bool {
		return "bool"
	}
	return storedTypes[graph.Arithmetic(t)]
}

// IsNarrow reports whether values of type t are wider in registers than in memory.
func IsNarrow(t tensor.DType) bool { return graph.Arithmetic(t) != t }
