// Q, K and V in the shared memory of an sm_90a block, and a warpgroup's two products of them.
#pragma once

#include "aotpack/attention_softmax.cuh"
#include "aotpack/gemm_wgmma_consumer.cuh"
#include "aotpack/gemm_wgmma_producer.cuh"

namespace aotpack::attention {

using wgmma::kWarpgroup;

// A ring of tiles at an offset into shared memory, with a thread's own place in it. Each stage has
// a barrier that says that it is filled, and one that says that it is emptied.
template <class SharedTile, int Stages, int Offset, int BarrierOffset>
class Channel {
 public:
  using Layout = SharedTile;
  static constexpr int kEnd = Offset + Stages * Layout::kBytes;
  static constexpr int kBarriersEnd = BarrierOffset + 16 * Stages;

  static __device__ __forceinline__ void init(int reading_warps) {
#pragma unroll
    for (int stage = 0; stage < Stages; ++stage) {
      ptx::mbarrier_init(filled(stage), 1);
      ptx::mbarrier_init(emptied(stage), reading_warps);
    }
  }

  // Returns the place that comes after so many tiles.
  static __device__ __forceinline__ Channel after(u32 tiles) {
    Channel channel;
    channel.ring_.skip(tiles);
    return channel;
  }

  // Loads the tile whose boxes box(row, k) finds.
  template <class FindBox>
  __device__ __forceinline__ void fill(FindBox box) {
    ptx::mbarrier_wait(emptied(ring_.stage), ring_.lap ^ 1);
    ptx::mbarrier_arrive_expecting(filled(ring_.stage), Layout::kBytes);
    wgmma::for_each_box<Layout, 1>(0, [&](u32 offset, int row, int k) {
      const auto found = box(row, k);
      ptx::tma_load(tile() + offset, found.map, found.at, filled(ring_.stage));
    });
    ring_.advance();
  }

  __device__ __forceinline__ void wait() const {
    ptx::mbarrier_wait(filled(ring_.stage), ring_.lap);
  }

  __device__ __forceinline__ u64 describe(u32 first_row = 0) const {
    return wgmma::describe<Layout>(tile() + Layout::unswizzled_offset(first_row, 0));
  }

  __device__ __forceinline__ void release() {
    if (threadIdx.x % 32 == 0) ptx::mbarrier_arrive(emptied(ring_.stage));
    ring_.advance();
  }

 private:
  static __device__ __forceinline__ u32 base() { return ptx::shared_address(dynamic_shared()); }
  static __device__ __forceinline__ u32 filled(u32 stage) {
    return base() + BarrierOffset + 8 * stage;
  }
  static __device__ __forceinline__ u32 emptied(u32 stage) { return filled(Stages + stage); }
  __device__ __forceinline__ u32 tile() const {
    return base() + Offset + ring_.stage * Layout::kBytes;
  }

  Ring<Stages> ring_;
};

// A stage of Q has so many queries, and a warp reads each 16 of them.
template <class Problem, int Queries>
struct Operands {
  using Element = typename Problem::Element;
  static constexpr int kKeys = Problem::kTileKeys, kStages = Problem::kStages;
  static constexpr int kDepth = Problem::kPaddedHeadSize, kColumns = Problem::kPaddedValueSize;
  static constexpr int kBarriers = Problem::kSharedBytes - 256;
  using Q =
      Channel<SharedTile<Element, Queries, kDepth, true>, Problem::kQueryStages, 0, kBarriers>;
  using K = Channel<SharedTile<Element, kKeys, kDepth, true>, kStages, Q::kEnd, Q::kBarriersEnd>;
  using V = Channel<SharedTile<Element, kColumns, kKeys, false>, kStages, K::kEnd, K::kBarriersEnd>;
  static_assert(V::kEnd <= kBarriers && V::kBarriersEnd <= Problem::kSharedBytes);

  using Scores = float[kKeys / 2];
  using Sums = float[kColumns / 2];
  using Weights = Vec<u32, 4>[kKeys / 16];

  Q q;
  K k;
  V v;

  // All of the block's threads must call it.
  static __device__ __forceinline__ void init() {
    if (threadIdx.x == 0) {
      Q::init(Queries / 16);
      K::init(Queries / 16);
      V::init(Queries / 16);
      ptx::fence_mbarrier_init();
    }
    __syncthreads();
  }

  __device__ __forceinline__ void start_scores(Scores& s, int first_row) const {
    u64 a = q.describe(first_row);
    const u64 b = k.describe();
    if constexpr (kDepth > 128) ptx::pin_registers(a);
    ptx::wgmma_fence();
#pragma unroll
    for (int d = 0; d < Problem::kHeadSize; d += 16) {
      ptx::wgmma<Element, false, false>(s, a + Q::Layout::unswizzled_offset(0, d) / 16,
                                        b + K::Layout::unswizzled_offset(0, d) / 16, d > 0);
    }
    ptx::wgmma_commit();
  }

  static __device__ __forceinline__ void keep_weights(Weights& weights, const Scores& s) {
#pragma unroll
    for (int i = 0; i < kKeys / 16; ++i) weights[i] = Softmax<Problem>::operand(s, 16 * i);
  }

  __device__ __forceinline__ void start_sums(Sums& sums, const Weights& weights,
                                             bool accumulate) const {
    v.wait();
    const u64 b = v.describe();
    ptx::pin_registers(sums);
    ptx::wgmma_fence();
#pragma unroll
    for (int i = 0; i < kKeys / 16; ++i) {
      ptx::wgmma<Element, true>(sums, weights[i], b + V::Layout::unswizzled_offset(0, 16 * i) / 16,
                                accumulate || i > 0);
    }
    ptx::wgmma_commit();
  }
};

}  // namespace aotpack::attention
