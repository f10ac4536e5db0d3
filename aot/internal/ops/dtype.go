package ops

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/aotpack/aotpack/aot/tensor"
)

var refusedTypes = map[int64]string{
	0: "undefined", 8: "string", 14: "complex64", 15: "complex128",
	18: "float8e4m3fnuz", 19: "float8e5m2", 20: "float8e5m2fnuz",
	21: "uint4", 22: "int4", 23: "float4e2m1", 24: "float8e8m0", 25: "uint2", 26: "int2",
}

// ElementType translates ONNX's number for a type.
func ElementType(code int64) (tensor.DType, error) {
	if dtype := tensor.DType(code); int64(dtype) == code && dtype.Valid() {
		return dtype, nil
	}
	return 0, fmt.Errorf("element type %s is not supported", TypeName(code))
}

// TypeName names the type that has ONNX's number, whether or not it is supported.
func TypeName(code int64) string {
	if dtype := tensor.DType(code); int64(dtype) == code && dtype.Valid() {
		return dtype.String()
	}
	return cmp.Or(refusedTypes[code], strconv.FormatInt(code, 10))
}
