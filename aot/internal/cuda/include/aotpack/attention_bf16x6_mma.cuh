// Flash attention in float32: the loop of attention_mma.cuh, with both products as bf16x6.cuh
// describes them.
#pragma once

#include "aotpack/attention_mma.cuh"
#include "aotpack/gemm_bf16x6_mma.cuh"

namespace aotpack {
namespace attention {

template <class Config>
class FloatProducts : public Tiles<Config> {
  using Base = Tiles<Config>;
  using Base::kStrips, Base::kColumns;
  using TileV = typename Base::V;
  using Weights = float[Config::kTileKeys / 2];
  using Sums = float[kColumns / 2];
  static constexpr int kRun = bf16x6::kSliceK;

 public:
  static __device__ __forceinline__ void score(Weights (&s)[kStrips], u32 first_row) {
#pragma unroll 1
    for (int d = 0; d < Config::kHeadSize; d += kRun) {
      bf16x6::add_run<typename Base::Q, typename Base::K>(s, Base::q(), Base::k(), first_row, 0, d);
    }
  }

  static __device__ __forceinline__ void add_values(Sums (&sums)[kStrips],
                                                    const Weights (&s)[kStrips]) {
    if (__builtin_expect(!values_are_fit(), false)) {
#pragma unroll
      for (int i = 0; i < kStrips; ++i) add_unfit_values(sums[i], s[i]);
      return;
    }
#pragma unroll
    for (int first = 0; first < Config::kTileKeys; first += kRun) add_run(sums, s, first);
  }

 private:
  // The whole block shares the search. Weights are at most 1, and one that is too small to split is
  // too small to count.
  static __device__ __forceinline__ bool values_are_fit() {
    constexpr float kLeastThatCounts = 0x1p-32f;
    constexpr int kAtOnce = 4 * Config::kThreads;
    static_assert(TileV::kBytes / 4 % (2 * kAtOnce) == 0);
    const u32* const own = reinterpret_cast<const u32*>(Base::v()) + 4 * threadIdx.x;
    bf16x6::Splitter split;
#pragma unroll
    for (int i = 0; i < TileV::kBytes / 4; i += 2 * kAtOnce) {
      split(load<4>(own + i), load<4>(own + i + kAtOnce));
    }
    return __syncthreads_and(bf16x6::is_fit(kLeastThatCounts, split.warp_least()));
  }

  // Lane 4g + q has the weights of keys 2q and 2q + 1 of each 8, which is how mma pairs them.
  static __device__ __forceinline__ void add_run(Sums (&sums)[kStrips], const Weights (&s)[kStrips],
                                                 int first_key) {
    bf16x6::Splitter split;
    bf16x6::Words floats[2];  // of even keys, and of odd
    bf16x6::Parts weights[kStrips];
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
#pragma unroll
      for (int j = 0; j < 8; ++j) floats[j % 2][j / 2] = __float_as_uint(s[i][first_key / 2 + j]);
      weights[i] = split(floats[0], floats[1]);
    }
    const u32 own = TileV::offset(threadIdx.x % 32 / 4, threadIdx.x % 4 * 2);
#pragma unroll
    for (int column = 0; column < kColumns; column += 16) {
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const u32 offset =
            TileV::advance(own, column + j / 4 * 8, first_key + j / 2 % 2 * 8 + j % 2);
        floats[j % 2][j / 2] = *reinterpret_cast<const u32*>(Base::v() + offset);
      }
      const bf16x6::Parts values = split(floats[0], floats[1]);
#pragma unroll
      for (int i = 0; i < kStrips; ++i) {
        bf16x6::add_products(sums[i] + column / 2, weights[i], values);
      }
    }
  }

  static __device__ __forceinline__ void add_unfit_values(Sums& sums, const Weights& s) {
    // Registers have no run-time index.
    const auto weight = [&](u32 row, u32 key) {
      u32 own = 0;
#pragma unroll
      for (int i = 0; i < Config::kTileKeys / 2; ++i) {
        const u32 word = ptx::opaque(__float_as_uint(s[i]));
        own = key / 8 * 4 + row / 8 * 2 + key % 2 == i ? word : own;
      }
      return __uint_as_float(__shfl_sync(~0u, own, key % 8 / 2, 4));
    };
    bf16x6::add_plainly<Config::kTileKeys>(sums, weight, [](u32 column, u32 key) {
      return bf16x6::read<TileV>(Base::v(), column, key);
    });
  }
};

}  // namespace attention

template <class Config, class Q, class K, class V, class Scores, class Keys, class Output>
__device__ __forceinline__ void attention_bf16x6_mma(AttentionSize size, float scale, Q q, K k, V v,
                                                     Scores scores, Keys keys, Output output) {
  attention_mma<Config, attention::FloatProducts<Config>>(size, scale, q, k, v, scores, keys,
                                                          output);
}

}  // namespace aotpack
