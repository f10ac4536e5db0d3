// Facts about element types and shapes.
#pragma once

#include <string>
#include <vector>

#include "aotpack/error.h"

namespace AOTPACK_NAMESPACE {

struct DType {
  aotpack_dtype code;
  size_t size;
  const char* name;  // NumPy's
  const char* safetensors_name;
};

inline constexpr DType kDTypes[] = {
    {AOTPACK_FLOAT16, 2, "float16", "F16"}, {AOTPACK_BFLOAT16, 2, "bfloat16", "BF16"},
    {AOTPACK_FLOAT32, 4, "float32", "F32"}, {AOTPACK_FLOAT64, 8, "float64", "F64"},
    {AOTPACK_INT8, 1, "int8", "I8"},        {AOTPACK_UINT8, 1, "uint8", "U8"},
    {AOTPACK_INT16, 2, "int16", "I16"},     {AOTPACK_UINT16, 2, "uint16", "U16"},
    {AOTPACK_INT32, 4, "int32", "I32"},     {AOTPACK_UINT32, 4, "uint32", "U32"},
    {AOTPACK_INT64, 8, "int64", "I64"},     {AOTPACK_UINT64, 8, "uint64", "U64"},
    {AOTPACK_BOOL, 1, "bool", "BOOL"},
};

inline DType describe(aotpack_dtype code) {
  for (const DType& dtype : kDTypes) {
    if (dtype.code == code) return dtype;
  }
  return {code, 0, "an unknown type", ""};
}

inline bool is_float(aotpack_dtype code) {
  return code == AOTPACK_FLOAT16 || code == AOTPACK_BFLOAT16 || code == AOTPACK_FLOAT32 ||
         code == AOTPACK_FLOAT64;
}

// Prints a shape as in "[2 3]".
inline std::string shape_text(const int64_t* shape, size_t rank) {
  std::string text = "[";
  for (size_t i = 0; i < rank; ++i) text += (i ? " " : "") + std::to_string(shape[i]);
  return text + "]";
}

// The shape of a port that depends on no dimension.
inline std::vector<int64_t> fixed_shape(const aotpack_port& port) {
  std::vector<int64_t> shape;
  for (size_t axis = 0; axis < port.rank; ++axis) shape.push_back(port.axes[axis].size);
  return shape;
}

inline size_t byte_size(aotpack_dtype dtype, const int64_t* shape, size_t rank) {
  int64_t bytes = static_cast<int64_t>(describe(dtype).size);
  for (size_t i = 0; i < rank; ++i) {
    if (shape[i] < 0 || __builtin_mul_overflow(bytes, shape[i], &bytes)) {
      refuse("no tensor can have the shape " + shape_text(shape, rank));
    }
  }
  return static_cast<size_t>(bytes);
}

}  // namespace AOTPACK_NAMESPACE
