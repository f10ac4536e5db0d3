// A persistent, warp-specialised matrix product for sm_90a: a producer fills a ring of stages by
// TMA, and consumer warpgroups multiply them with wgmma. Element is f16, bf16, or e4m3 or i8 with
// both operands K-major.
//
//   gemm_wgmma<Config>(
//       {1, rows, 512, 768},
//       [&](int batch, int m, int k) { return box_at(x_map, k, m); },
//       [&](int batch, int k, int n) { return box_at(w_map, k, n); },
//       [&](int batch, int m, int n, const Vec<float, 8>& acc) { ... });
//
// An operand's hook finds an element in a tensor map, whose own bounds give the zeros past the
// edges. A's hook may return addresses instead, as in gemm_mma.cuh; a whole warpgroup then gathers
// A with cp.async, which is how a convolution runs. Or B's may be quantized weights, packed as in
// gemm_stream_weights.cuh, which that warpgroup expands. gemm.cuh describes the epilogue, and
// gemm_epilogue_tma.cuh how to have TMA store its results.
//
// Config says how the work is shared:
//
//   kGroupM               the rows of a kTileM x kTileN tile that one warpgroup computes
//   kBoxM                 the rows in a box of A: kTileM, or fewer where size.m tends to be
//   kTeams                with 2, two sets of warpgroups take turns at tiles, hiding the epilogue
//   kClusterM, kClusterN  the blocks of a cluster that get B, or A, from one multicast
//   kSplits               the blocks of a cluster that divide k; each must get at least one step
//   kScouts               the threads that find the epilogue's row values, or 0 if the consumers do
//   kInterleaved          B's boxes have two of every 8 columns, for gemm_epilogue_direct.cuh
//   kPersistent           any grid of whole clusters will do, and not only one for each tile
#pragma once

#include "aotpack/gemm_wgmma_consumer.cuh"
#include "aotpack/gemm_wgmma_producer.cuh"

namespace aotpack {
namespace wgmma {

// Starts fetching the tensor maps, and readies the barriers. All threads of the cluster call it.
template <class Plan, class HookA, class HookB>
__device__ __forceinline__ void set_up(HookA a, HookB b, int warp) {
  if (threadIdx.x == Plan::kConsumers) {
    if constexpr (!Plan::kGathered) ptx::prefetch(a(0, 0, 0).map);
    if constexpr (!Plan::kExpanded) ptx::prefetch(b(0, 0, 0).map);
  }
  if (warp == 0 && ptx::elect_one()) Plan::init_barriers();
  Plan::kCluster > 1 ? ptx::sync_cluster() : __syncthreads();
}

}  // namespace wgmma

template <class Config, class HookA, class HookB, class Hook, class Term = NoPadding>
__device__ __forceinline__ void gemm_wgmma(GemmSize size, HookA a, HookB b, Hook hook,
                                           Term term = {}) {
  constexpr bool kGathered = !kIsBox<decltype(a(0, 0, 0))>;
  using Plan = wgmma::Plan<Config, kGathered, wgmma::kPackedBytes<Config, HookB>>;

  // Each quarter of a multiprocessor has 512 registers a lane. Where several warpgroups of
  // consumers share them, the producers give up what they do not need.
  constexpr int kEvenShare = 512 / ceil_div(Config::kThreads / 32 * Config::kMinBlocks, 4) / 8 * 8;
  constexpr bool kRebalance = Plan::kConsumers > wgmma::kWarpgroup && Config::kMinBlocks == 1;
  constexpr bool kFillsByThreads = kGathered || Plan::kExpanded;
  constexpr int kProducerRegisters = Plan::kScouts > 0 ? 104 : kFillsByThreads ? 88 : 24;
  constexpr int kGivenUp = kRebalance ? (kEvenShare - kProducerRegisters) * Plan::kProducers : 0;
  constexpr int kConsumerRegisters = (kEvenShare + kGivenUp / Plan::kConsumers) / 8 * 8;

  const int warp = ptx::warp_uniform(threadIdx.x / 32);
  wgmma::set_up<Plan>(a, b, warp);

  if (warp < Plan::kConsumers / 32) {
    if constexpr (kRebalance) ptx::grow_registers<kConsumerRegisters>();
    wgmma::Consumer<Plan, kConsumerRegisters>(Plan::work(size), warp).run(in_two_steps(hook), term);
  } else {
    if constexpr (kRebalance) ptx::shrink_registers<kProducerRegisters>();
    const bool leader = warp == Plan::kConsumers / 32 && ptx::elect_one();
    if constexpr (Plan::kExpanded) {
      using Expander = wgmma::TileExpander<Plan, HookB>;
      const auto work = Plan::work(size);
      wgmma::Producer<Plan, HookA, Expander>(work, a, Expander(work, b), leader).run();
    } else if (kGathered || leader) {
      wgmma::Producer<Plan, HookA, HookB>(Plan::work(size), a, b, leader).run();
    }
    if constexpr (Plan::kScouts > 0) {
      if (warp > Plan::kConsumers / 32) wgmma::scout<Plan>(Plan::work(size), hook.of_row);
    }
  }
}

}  // namespace aotpack
