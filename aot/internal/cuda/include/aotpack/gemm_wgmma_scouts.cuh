// The warps of gemm_wgmma.cuh that find the row values of gemm_rows.cuh while the consumers
// multiply, and leave them in shared memory. Two scouts make a team.
#pragma once

#include "aotpack/gemm_wgmma_plan.cuh"

namespace aotpack::wgmma {

// The values of the rows of a block's turn'th tile.
template <class Plan, class Values>
struct RowTable {
  // The scouts fill one table while each set of consumers reads another.
  static constexpr int kTables = Plan::kTeams + 1;
  static_assert(Plan::kRowTables + kTables * Plan::kTileM * sizeof(Values) <= Plan::kSharedBytes);

  static __device__ __forceinline__ Values& at(u32 turn, u32 m) {
    Values* const tables = reinterpret_cast<Values*>(dynamic_shared() + Plan::kRowTables);
    return tables[turn % kTables * Plan::kTileM + m % Plan::kTileM];
  }
};

// The scouts and the consumers of a tile call this when its table is full and its products done.
template <class Plan>
__device__ __forceinline__ void meet_scouts(u32 turn) {
  if constexpr (Plan::kScouts > 0) {
    ptx::barrier_sync(3 + turn % Plan::kTeams, Plan::kTeamThreads + Plan::kScouts);
  }
}

template <class Plan, class OfRow>
__device__ __forceinline__ void scout(typename Plan::Work work, OfRow of_row) {
  const u32 own = threadIdx.x - (Plan::kThreads - Plan::kScouts);
  wait_for_prior_grid();
  work.for_each_tile(0, 1, [&](int index, u32 turn) {
    const TileOrigin tile = work.moved_inside(work.tile(index));
#pragma unroll 1
    for (int m = tile.m + own / 2; m < tile.m + Plan::kTileM; m += Plan::kScouts / 2) {
      const auto values = of_row(tile.batch, min(m, work.size.m - 1));
      if (own % 2 == 0) RowTable<Plan, decltype(of_row(0, 0))>::at(turn, m) = values;
    }
    meet_scouts<Plan>(turn);
  });
}

template <class Steps, class Table>
struct WithRowTable {
  Steps steps;
  u32 turn;

  __device__ __forceinline__ auto fetch(int batch, int m, int n) const {
    return steps.fetch(batch, m, n);
  }

  template <class Run, class Fetched>
  __device__ __forceinline__ auto finish(int batch, int m, int n, const Run& acc,
                                         const Fetched& fetched) const {
    return steps.finish(batch, m, n, acc, fetched, Table::at(turn, m));
  }
};

// Returns hooks that look their rows' values up, if scouts find those.
template <class Plan, class Hooks>
__device__ __forceinline__ auto after_scouts(Hooks hooks, u32) {
  return hooks;
}

template <class Plan, class Steps, class OfRow>
__device__ __forceinline__ auto after_scouts(WithRowValues<Steps, OfRow> hooks, u32 turn) {
  if constexpr (Plan::kScouts == 0) {
    return hooks;
  } else {
    return WithRowTable<Steps, RowTable<Plan, decltype(hooks.of_row(0, 0))>>{hooks, turn};
  }
}

template <class Plan, class Steps, class Summarize>
__device__ __forceinline__ auto after_scouts(WithSummary<Steps, Summarize> hooks, u32 turn) {
  auto steps = after_scouts<Plan>(Steps(hooks), turn);
  return WithSummary<decltype(steps), Summarize>{steps, hooks.summarize};
}

}  // namespace aotpack::wgmma
