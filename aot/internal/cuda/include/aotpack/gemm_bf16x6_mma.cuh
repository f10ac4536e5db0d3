// A float32 matrix product on the tensor cores of sm_80 and later, as bf16x6.cuh describes it. The
// hooks and tiles are those of gemm_mma.cuh. Each warp splits what it reads of a stage, in runs of
// one slice.
#pragma once

#include "aotpack/bf16x6.cuh"

namespace aotpack {
namespace bf16x6 {

// Adds one run of a stage, from first_k, to the sums of the warp whose rows start at m and n.
template <class TileA, class TileB, int Strips, int Count>
__device__ __forceinline__ void add_run(float (&sums)[Strips][Count], const u8* a, const u8* b,
                                        u32 m, u32 n, u32 first_k) {
  constexpr int kPairs = Count / 8;
  Fragments<TileA, 16 * Strips, true> from_a[2];
  Fragments<TileB, 16 * kPairs, false> from_b[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    from_a[half].read(a, from_a[half].lane_offset(m), first_k + half * kSliceK / 2);
    from_b[half].read(b, from_b[half].lane_offset(n), first_k + half * kSliceK / 2);
  }
  Splitter split_a, split_b;
  Parts rows[Strips], columns[kPairs];
#pragma unroll
  for (int i = 0; i < Strips; ++i) rows[i] = split_a(from_a[0].of[i], from_a[1].of[i]);
#pragma unroll
  for (int j = 0; j < kPairs; ++j) columns[j] = split_b(from_b[0].of[j], from_b[1].of[j]);
  if (__builtin_expect(!is_fit(split_a.warp_least(), split_b.warp_least()), false)) {
#pragma unroll
    for (int i = 0; i < Strips; ++i) {
      add_plainly<kSliceK>(
          sums[i], [&](u32 row, u32 k) { return read<TileA>(a, m + 16 * i + row, first_k + k); },
          [&](u32 column, u32 k) { return read<TileB>(b, n + column, first_k + k); });
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < Strips; ++i) {
#pragma unroll
    for (int j = 0; j < kPairs; ++j) add_products(sums[i] + 8 * j, rows[i], columns[j]);
  }
}

}  // namespace bf16x6

template <class Config, class AddressA, class AddressB, class Hook, class Term = NoPadding>
__device__ __forceinline__ void gemm_bf16x6_mma(GemmSize size, AddressA address_a,
                                                AddressB address_b, Hook hook, Term term = {}) {
  using Stages = mma::Stages<Config, AddressA, AddressB>;
  const Stages stages(size, address_a, address_b);
  stages.start();

  const TileOrigin corner = mma::warp_corner<Config>();
  float sums[Config::kWarpM / 16][Config::kWarpN / 2] = {};
  Ring<Config::kStages> reading, writing{Config::kStages - 1};
#pragma unroll 1
  for (int step = 0; step < stages.steps; ++step, reading.advance(), writing.advance()) {
    stages.await_next();
    stages.refill(step, writing.stage);
#pragma unroll 1
    for (int k = 0; k < Config::kTileK; k += bf16x6::kSliceK) {
      bf16x6::add_run<typename Stages::TileA, typename Stages::TileB>(
          sums, stages.tile_a(reading.stage), stages.tile_b(reading.stage), corner.m, corner.n, k);
    }
  }
  mma::finish<Config>(sums, size, stages.tile, hook, term);
}

}  // namespace aotpack
