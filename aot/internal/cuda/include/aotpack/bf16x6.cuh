// Float32 products on tensor cores, with float32's accuracy.
//
// A float is exactly the sum of a high, a middle and a low bfloat16, so a product is six of theirs:
// the other three are too small to count. Tensor cores truncate as they add, which would build up
// along k. So they add up only a short run of k from zero, the small products first, and the
// ordinary cores add up the runs.
//
// The parts of some floats do not stand for them. A run that has one is multiplied on the ordinary
// cores, which is what makes NaN, infinities, overflow and subnormals behave as in IEEE 754.
#pragma once

#include "aotpack/gemm_mma.cuh"
#include "aotpack/ptx_stream.cuh"

namespace aotpack::bf16x6 {

constexpr int kSliceK = 16;  // the depth of one instruction

using Words = Vec<u32, 4>;

// Each word is a pair of bfloat16.
struct Parts {
  Words high, middle, low;
};

__device__ __forceinline__ float first_of(u32 pair) { return __uint_as_float(pair << 16); }
__device__ __forceinline__ float second_of(u32 pair) { return __uint_as_float(pair & 0xffff0000); }

// Splits floats, and notes whether any is unfit for that.
class Splitter {
 public:
  // Pairs each of the first floats with one of the second. They need not be neighbours along k, as
  // long as both operands pair alike.
  __device__ __forceinline__ Parts operator()(const Words& first, const Words& second) {
    Parts parts;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float x = __uint_as_float(first[i]), y = __uint_as_float(second[i]);
      parts.high[i] = take_part(x, y);
      parts.middle[i] = take_part(x, y);
      parts.low[i] = ptx::permute_bytes(__float_as_uint(x), __float_as_uint(y), 0x7632);  // exact
      least_ = min(least_, min(rank_of(first[i]), rank_of(second[i])));
      squares_ = ptx::fma_pairs<bf16>(parts.high[i], parts.high[i], squares_);
    }
    return parts;
  }

  // A float's last bit must not lie below bfloat16's least, 2^-133, and no run's sum may overflow.
  // NaN is unfit too.
  __device__ __forceinline__ bool met_unfit() const {
    const float squares = first_of(squares_) + __uint_as_float(squares_);  // near enough
    return least_ < rank_of(__float_as_uint(0x1p-110f)) | !(squares < 0x1p120f);
  }

  // The least magnitude but zero that the warp has split, or 0 if it met an unfit float.
  __device__ __forceinline__ float warp_least() const {
    return __uint_as_float(__reduce_min_sync(~0u, met_unfit() ? 0 : least_ / 2 + 1));
  }

 private:
  // Returns the nearest pair of bfloat16, and leaves what they miss.
  static __device__ __forceinline__ u32 take_part(float& x, float& y) {
    const u32 pair = ptx::f32_to_bf16x2(x, y);
    x -= first_of(pair), y -= second_of(pair);
    return pair;
  }

  // Orders floats by magnitude, but for zero, which comes last.
  static __device__ __forceinline__ u32 rank_of(u32 bits) { return 2 * bits - 1; }

  u32 least_ = rank_of(0x7f800000);
  u32 squares_ = 0;  // a pair of sums
};

// Whether tensor cores can multiply a run, given each operand's warp_least. No term may underflow.
__device__ __forceinline__ bool is_fit(float least_a, float least_b) {
  return least_a * least_b >= 0x1p-120f;
}

// Calls multiply(part of a, part of b) for the products that come before high times high.
template <class A, class B, class Multiply>
__device__ __forceinline__ void for_each_small_product(const A& a, const B& b, Multiply multiply) {
  multiply(a.low, b.high), multiply(a.high, b.low), multiply(a.middle, b.middle);
  multiply(a.middle, b.high), multiply(a.high, b.middle);
}

// Reads floats as they are, 8 deep. Two such make a slice.
template <class Tile, int Rows, bool DownFirst>
using Fragments = mma::Fragments<u32, Tile, Rows, DownFirst>;

// Adds a run of one slice to 16 x 16 sums. The parts are laid out as Fragments.
__device__ __forceinline__ void add_products(float* sums, const Parts& a, const Parts& b) {
  float run[8] = {};
  const auto multiply = [&](const Words& rows, const Words& columns) {
    ptx::mma<bf16>(run, rows, columns[0], columns[1]);
    ptx::mma<bf16>(run + 4, rows, columns[2], columns[3]);
  };
  for_each_small_product(a, b, multiply);
  multiply(a.high, b.high);
#pragma unroll
  for (int i = 0; i < 8; ++i) sums[i] += run[i];
}

// Adds Depth terms, on the ordinary cores, to a strip of sums that lanes hold as they do mma's.
// a(row, k) and b(column, k) return the factors.
template <int Depth, int Count, class A, class B>
__device__ __forceinline__ void add_plainly(float (&sums)[Count], A a, B b) {
  const u32 lane = threadIdx.x % 32;
#pragma unroll 1
  for (u32 k = 0; k < Depth; ++k) {
    const float upper = a(lane / 4, k), lower = a(lane / 4 + 8, k);
    float own;  // Each lane gets one of every 32 columns for them all.
#pragma unroll
    for (int i = 0; i < Count / 2; ++i) {
      if (i % 8 == 0) own = b(min(4 * i + lane, 2u * Count - 1), k);
      const float column = __shfl_sync(~0u, own, i % 8 / 2 * 8 + lane % 4 * 2 + i % 2);
      float* const pair = sums + i / 2 * 4 + i % 2;
      pair[0] += upper * column;
      pair[2] += lower * column;
    }
  }
}

// Reads one word of a SharedTile.
template <class Tile, class Word = float>
__device__ __forceinline__ Word read(const u8* tile, u32 row, u32 k) {
  return *reinterpret_cast<const Word*>(tile + Tile::offset(row, k));
}

}  // namespace aotpack::bf16x6
