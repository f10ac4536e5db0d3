// The warpgroups of gemm_wgmma.cuh that multiply the stages and run the epilogue.
#pragma once

#include "aotpack/gemm_padding.cuh"
#include "aotpack/gemm_wgmma_scouts.cuh"
#include "aotpack/ptx_wgmma.cuh"

namespace aotpack::wgmma {

// Tells every block that writes to this stage that the warp is done with it.
template <class Plan>
__device__ __forceinline__ void release(u32 stage) {
  const u32 lane = threadIdx.x % 32;
  if (lane >= Plan::kSharers) return;
  Plan::kSharers == 1 ? ptx::mbarrier_arrive(Plan::emptied(stage))
                      : ptx::mbarrier_arrive_at(Plan::emptied(stage), lane);
}

// Each lane sends the r'th part of its accumulators to its twin in block r of the cluster, and
// adds up those that it gets. The order of the sum is fixed, so every run gives the same bits.
template <class Plan, class Sum, int Count>
__device__ __forceinline__ void sum_splits(const Sum (&acc)[Plan::kTileN / 2], Sum (&sums)[Count],
                                           u32 warp) {
  constexpr int kQuads = Count / 4;
  const u32 inbox = Plan::kPartialSums + warp * Plan::kWarpSumsBytes + threadIdx.x % 32 * 16;
  const auto slot = [&](u32 sender, int quad) { return inbox + (sender * kQuads + quad) * 512; };
#pragma unroll
  for (int i = 0; i < Plan::kSplits * kQuads; ++i) {
    const Vec<Sum, 4> quad = {{acc[4 * i], acc[4 * i + 1], acc[4 * i + 2], acc[4 * i + 3]}};
    ptx::store_async(Plan::address(slot(Plan::rank(), i % kQuads)), i / kQuads,
                     bit_cast<Vec<float, 4>>(quad), Plan::summed(warp));
  }
  ptx::mbarrier_wait(Plan::summed(warp), 0);
#pragma unroll
  for (int i = 0; i < Plan::kSplits * kQuads; ++i) {
    const u8* from = dynamic_shared() + slot(i / kQuads, i % kQuads);
    const Vec<Sum, 4> quad = load<4>(reinterpret_cast<const Sum*>(from));
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      Sum& sum = sums[i % kQuads * 4 + j];
      sum = i < kQuads ? quad[j] : sum + quad[j];
    }
  }
}

// Registers is how many each thread has.
template <class Plan, int Registers>
class Consumer {
 public:
  __device__ __forceinline__ Consumer(typename Plan::Work work, u32 warp)
      : work_(work),
        warp_(warp),
        team_(Plan::kTeams == 1 ? 0 : warp / kTeamWarps),
        group_m_(warp % kTeamWarps / 4 * Plan::kGroupM) {}

  template <class Hooks, class Term>
  __device__ __forceinline__ void run(const Hooks& given, Term term) {
    constexpr int kSpare = Registers - kStrips * Plan::kTileN / 2 - 48;
    using Finisher = typename Plan::Out::template Finisher<Plan, kStrips, kColumns, kSpare,
                                                           decltype(after_scouts<Plan>(given, 0))>;
    typename Finisher::Scratch scratch(dynamic_shared() + Plan::kScratch +
                                       warp_ * Plan::Out::kWarpBytes);
    wait_for_prior_grid();
    release_next_grid();

    ring_.skip(team_ * work_.steps);
    work_.for_each_tile(team_, Plan::kTeams, [&](int index, u32 turn) {
      const TileOrigin tile = work_.tile(index);
      TileOrigin origin = work_.moved_inside(tile);
      origin.m += group_m_ + warp_ % 4 * 16;
      origin.n += Plan::rank() % Plan::kSplits * kColumns;
      const auto hooks = after_scouts<Plan>(given, turn);
      Finisher finisher(work_.size, origin, tile, hooks);
      Accumulators acc;
      multiply(acc, index);
      meet_scouts<Plan>(turn);
      if constexpr (Plan::kSplits == 1) {
        mend_strips<64>(acc, work_.size, origin, term);
        finisher.finish(acc, scratch);
      } else if (!finisher.idle()) {
        Sum sums[1][kColumns / 2];
        sum_splits<Plan>(acc[0], sums[0], warp_);
        mend_strips<64>(sums, work_.size, origin, term);
        finisher.finish(sums, scratch);
      }
    });
  }

 private:
  using Sum = SumOf<typename Plan::Element>;
  using TileA = typename Plan::TileA;
  using TileB = typename Plan::TileB;
  static constexpr int kTeamWarps = Plan::kTeamThreads / 32;
  static constexpr int kStrips = Plan::kGroupM / 64;
  static constexpr int kColumns = Plan::kTileN / Plan::kSplits;  // that this block finishes
  using Accumulators = Sum[kStrips][Plan::kTileN / 2];

  // Two teams take turns, so that one multiplies while the other is in its epilogue. Named barrier
  // 1 + t opens team t's turn.
  __device__ __forceinline__ void multiply(Accumulators& acc, int index) {
    constexpr bool kTurns = Plan::kTeams == 2;
    if (kTurns && index != work_.first) ptx::barrier_sync(1 + team_, Plan::kConsumers);
    u32 previous = 0;
    const auto take = [&](int step) {
      ptx::mbarrier_wait(Plan::filled(ring_.stage), ring_.lap);
      if (Plan::kGathered) ptx::fence_async_proxy();
      issue(acc, ring_.stage, step > 0);
      ptx::wgmma_wait<1>();
      if (step > 0) release<Plan>(previous);
      previous = ring_.stage;
      ring_.advance();
    };
    if constexpr (Plan::kPersistent) {
#pragma unroll 1
      for (int step = 0; step < work_.steps; ++step) take(step);
    } else {
      // A narrow tile's step takes less time than working out its addresses would.
#pragma unroll 1
      for (int first = 0; first < work_.steps; first += Plan::kStages) {
        ring_.stage = 0;
#pragma unroll
        for (int i = 0; i < Plan::kStages; ++i) {
          if (first + i >= work_.steps) break;
          take(first + i);
        }
      }
    }
    if (kTurns) {
      if (index + work_.stride < work_.count) ptx::barrier_arrive(2 - team_, Plan::kConsumers);
      ring_.skip(work_.steps);
    }
    ptx::wgmma_wait<0>();
#pragma unroll
    for (auto& strip : acc) ptx::pin_registers(strip);
    release<Plan>(previous);
  }

  __device__ __forceinline__ void issue(Accumulators& acc, u32 stage, bool accumulate) const {
    const u64 a = describe<TileA>(Plan::tile_a(stage) + TileA::unswizzled_offset(group_m_, 0));
    const u64 b = describe<TileB>(Plan::tile_b(stage));
    ptx::wgmma_fence();
#pragma unroll
    for (int k = 0; k < Plan::kTileK; k += 32 / sizeof(typename Plan::Element)) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        ptx::wgmma<typename Plan::Element, !TileA::kKMajor, !TileB::kKMajor>(
            acc[strip], a + TileA::unswizzled_offset(64 * strip, k) / 16,
            b + TileB::unswizzled_offset(0, k) / 16, accumulate || k > 0);
      }
    }
    ptx::wgmma_commit();
  }

  const typename Plan::Work work_;
  const u32 warp_, team_, group_m_;
  Ring<Plan::kStages> ring_;
};

}  // namespace aotpack::wgmma
