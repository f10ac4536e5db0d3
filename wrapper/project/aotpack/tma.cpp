#include "aotpack/tma.h"

#include <algorithm>
#include <cinttypes>

#include "aotpack/driver.h"
#include "aotpack/dtype.h"

namespace AOTPACK_NAMESPACE {
namespace {

[[noreturn]] void refuse_descriptor(const std::string& rule) {
  refuse("invalid TMA descriptor: " + rule);
}

void require_rule(bool holds, const char* rule, int64_t value) {
  if (!holds) refuse_descriptor(format("%s, not %" PRId64, rule, value));
}

void require_rule(bool holds, const char* rule, size_t dimension, int64_t value) {
  if (!holds)
    refuse_descriptor(format("%s, but dimension %zu has %" PRId64, rule, dimension, value));
}

// The driver numbers each of its choices by its place in the list.
int choice(std::initializer_list<int> choices, int value, const char* rule) {
  const int* found = std::find(choices.begin(), choices.end(), value);
  require_rule(found != choices.end(), rule, value);
  return static_cast<int>(found - choices.begin());
}

// The driver's CUtensorMapDataType. A copy needs only the size of the types that it lacks.
int driver_type(aotpack_dtype dtype) {
  switch (dtype) {
    case AOTPACK_BOOL:
    case AOTPACK_INT8:
    case AOTPACK_UINT8:
      return 0;
    case AOTPACK_INT16:
    case AOTPACK_UINT16:
      return 1;
    case AOTPACK_UINT32:
      return 2;
    case AOTPACK_INT32:
      return 3;
    case AOTPACK_UINT64:
      return 4;
    case AOTPACK_INT64:
      return 5;
    case AOTPACK_FLOAT16:
      return 6;
    case AOTPACK_FLOAT32:
      return 7;
    case AOTPACK_FLOAT64:
      return 8;
    case AOTPACK_BFLOAT16:
      return 9;
  }
  refuse_descriptor(format("the element type must be a supported one, not %d", dtype));
}

void check_options(aotpack_dtype dtype, size_t rank, const TmaOptions& options) {
  require_rule(options.interleave_bytes == 0 || rank >= 3,
               "an interleaved layout needs a rank of at least 3", rank);
  require_rule(options.interleave_bytes != 32 || options.swizzle_bytes == 32,
               "a 32-byte interleave needs a 32-byte swizzle", options.swizzle_bytes);
  if (options.fill_nan && !is_float(dtype)) {
    refuse_descriptor(format("NaN fill needs a floating-point type, not %s", describe(dtype).name));
  }
}

void check_tensor(Address address, int64_t element_size, const TmaList& dims,
                  const TmaList& strides, int alignment) {
  if (address % alignment != 0) {
    refuse_descriptor(
        format("the address must be a multiple of %d, not %#" PRIx64, alignment, address));
  }
  for (size_t i = 0; i < dims.size(); ++i) {
    require_rule(dims[i] >= 1 && dims[i] <= int64_t{1} << 32,
                 "each dimension must be from 1 to 2^32", i, dims[i]);
  }
  int64_t inner = element_size;
  for (size_t i = 0; i < strides.size(); inner = strides[i++]) {
    require_rule(strides[i] % alignment == 0,
                 alignment == 32 ? "each stride must be a multiple of 32 bytes"
                                 : "each stride must be a multiple of 16 bytes",
                 i + 1, strides[i]);
    require_rule(strides[i] < int64_t{1} << 40, "each stride must be below 2^40 bytes", i + 1,
                 strides[i]);
    require_rule(strides[i] / inner >= dims[i], "each stride must span the dimension inside it",
                 i + 1, strides[i]);
  }
}

void check_box(int64_t element_size, const TmaList& box, const TmaOptions& options) {
  for (size_t i = 0; i < box.size(); ++i) {
    require_rule(box[i] >= 1 && box[i] <= 256, "each box size must be from 1 to 256", i, box[i]);
  }
  for (size_t i = 0; i < options.element_strides.size(); ++i) {
    const int64_t stride = options.element_strides[i];
    require_rule(stride >= 1 && stride <= 8, "each element stride must be from 1 to 8", i, stride);
  }
  const int64_t inner = box[0] * element_size;
  // cuda.h exempts interleaved layouts, but the driver does not.
  require_rule(inner % 16 == 0, "the box's inner size must be a multiple of 16 bytes", inner);
  if (options.interleave_bytes == 0 && options.swizzle_bytes != 0 &&
      inner > options.swizzle_bytes) {
    refuse_descriptor(
        format("the box's inner size must not exceed the swizzle of %d bytes, but is %" PRId64,
               options.swizzle_bytes, inner));
  }
}

// Reports whether a tensor that has passed check_tensor spans less than so many bytes.
bool is_smaller(int64_t bytes, int64_t element_size, const TmaList& dims, const TmaList& strides) {
  int64_t left = bytes - dims[0] * element_size;
  for (size_t i = 0; i < strides.size() && left > 0; ++i) {
    left -= min(dims[i + 1] - 1, bytes) * strides[i];
  }
  return left > 0;
}

bool on_blackwell() {
  CUdevice device = 0;
  int major = 0;
  check(driver().cuCtxGetDevice(&device), "find the context's device");
  check(driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
        "query the device");
  return major >= 10 && major <= 12;
}

// On Blackwell, bit 85 must be set only for a tensor of 128 KiB or more. Drivers set it for some
// smaller ones, and copies then fault now and then. NVIDIA lists the fault as late as CUDA 13.2, so
// no version is exempt.
void mend_small_tensor(CUtensorMap& map, int64_t element_size, const TmaList& dims,
                       const TmaList& strides) {
  constexpr uint64_t kBit85 = uint64_t{1} << (85 - 64);
  if ((map.opaque[1] & kBit85) && is_smaller(128 << 10, element_size, dims, strides) &&
      on_blackwell()) {
    map.opaque[1] &= ~kBit85;
  }
}

}  // namespace

TmaList::TmaList(const int64_t* values, size_t size) : size_(size) {
  std::copy_n(values, std::min(size, kMaxRank), values_);
}

CUtensorMap initTMADescriptor(Address address, aotpack_dtype dtype, const TmaList& dims,
                              const TmaList& strides, const TmaList& box,
                              const TmaOptions& options) {
  const int type = driver_type(dtype);
  const size_t rank = dims.size();
  const bool strided = options.element_strides.size() > 0;
  require_rule(rank >= 1 && rank <= TmaList::kMaxRank, "the rank must be from 1 to 5", rank);
  if (strides.size() != rank - 1 || box.size() != rank ||
      (strided && options.element_strides.size() != rank)) {
    refuse_descriptor(format("the lists must match the rank of %zu, with one stride fewer", rank));
  }
  const int interleave =
      choice({0, 16, 32}, options.interleave_bytes, "the interleave must be 0, 16 or 32 bytes");
  const int swizzle =
      choice({0, 32, 64, 128}, options.swizzle_bytes, "the swizzle must be 0, 32, 64 or 128 bytes");
  const int promotion = choice({0, 64, 128, 256}, options.l2_promotion_bytes,
                               "the L2 promotion must be 0, 64, 128 or 256 bytes");
  const auto element_size = static_cast<int64_t>(describe(dtype).size);
  check_options(dtype, rank, options);
  check_tensor(address, element_size, dims, strides, std::max(16, options.interleave_bytes));
  check_box(element_size, box, options);

  // The driver wants every array, even the strides of a vector.
  uint64_t global_dims[TmaList::kMaxRank] = {}, global_strides[TmaList::kMaxRank] = {};
  uint32_t box_dims[TmaList::kMaxRank] = {}, element_strides[TmaList::kMaxRank] = {};
  for (size_t i = 0; i < rank; ++i) {
    global_dims[i] = static_cast<uint64_t>(dims[i]);
    global_strides[i] = static_cast<uint64_t>(strides[i]);
    box_dims[i] = static_cast<uint32_t>(box[i]);
    element_strides[i] = strided ? static_cast<uint32_t>(options.element_strides[i]) : 1;
  }
  // Not made in place: the driver demands alignment, which GCC does not give a returned temporary.
  CUtensorMap aligned[1] = {};
  check(driver().cuTensorMapEncodeTiled(aligned, type, static_cast<uint32_t>(rank),
                                        reinterpret_cast<void*>(address), global_dims,
                                        global_strides, box_dims, element_strides, interleave,
                                        swizzle, promotion, options.fill_nan ? 1 : 0),
        "encode a TMA descriptor");
  mend_small_tensor(aligned[0], element_size, dims, strides);
  return aligned[0];
}

CUtensorMap init1DTMADescriptor(Address address, aotpack_dtype dtype, int64_t length, int64_t box) {
  return initTMADescriptor(address, dtype, {length}, {}, {box});
}

CUtensorMap init2DTMADescriptor(Address address, aotpack_dtype dtype, int64_t rows, int64_t columns,
                                int64_t box_rows, int64_t box_columns, int swizzle_bytes) {
  // This wraps only for a number of columns that is refused anyway.
  const auto row_bytes =
      static_cast<int64_t>(static_cast<uint64_t>(columns) * describe(dtype).size);
  return initTMADescriptor(address, dtype, {columns, rows}, {row_bytes}, {box_columns, box_rows},
                           {swizzle_bytes, /*l2_promotion_bytes=*/128});
}

}  // namespace AOTPACK_NAMESPACE
