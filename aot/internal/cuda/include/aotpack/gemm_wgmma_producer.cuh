// The threads of gemm_wgmma.cuh that fill the stages.
#pragma once

#include "aotpack/gemm_wgmma_expander.cuh"

namespace aotpack {

// A place in a tensor map.
template <int Rank>
struct Box {
  const TensorMap& map;
  Vec<int, Rank> at;
};

template <class T>
constexpr bool kIsBox = false;
template <int Rank>
constexpr bool kIsBox<Box<Rank>> = true;

// Coordinates start with the contiguous dimension.
template <class... Coordinates>
__device__ __forceinline__ Box<sizeof...(Coordinates)> box_at(const TensorMap& map,
                                                              Coordinates... at) {
  return {map, {{int(at)...}}};
}

namespace wgmma {

// Calls visit(offset, row, k) for each box of a tile that this block loads. Each of Sharers blocks
// takes its share of every panel's lines.
template <class Tile, int Sharers, class Visit>
__device__ __forceinline__ void for_each_box(u32 rank, Visit visit) {
  const u32 line = rank % Sharers * (Tile::kLines / Sharers);
#pragma unroll
  for (u32 panel = 0; panel < Tile::kBytes / Tile::kPanelBytes; ++panel) {
    const u32 major = panel * Tile::kLineElements;
    const u32 row = Tile::kKMajor ? line : major, k = Tile::kKMajor ? major : line;
    visit(Tile::unswizzled_offset(row, k), row, k);
  }
}

// HookB is a TileExpander if B is expanded.
template <class Plan, class HookA, class HookB>
class Producer {
 public:
  // The leader is the one thread that drives TMA.
  __device__ __forceinline__ Producer(typename Plan::Work work, HookA a, HookB b, bool leader)
      : work_(work), a_(a), b_(b), leader_(leader) {}

  __device__ __forceinline__ void run() {
    // The first stages are free, so constant operands can be on their way before the prior grid
    // ends. But a tall tile's block starts too late for that, and they would hold up the others.
    const int early_steps = Plan::kTileM > 64 ? 1 : min(work_.steps, Plan::kStages);
    TileOrigin tile = work_.moved_inside(work_.tile(work_.first));
#pragma unroll 1
    for (int step = 0; step < early_steps; ++step) start(tile, step, step);
    if constexpr (Plan::kBConstant && !Plan::kExpanded) prefetch_b(tile, early_steps);
    wait_for_prior_grid();

    Ring<Plan::kStages> ring;
#pragma unroll 1
    for (int index = work_.first, started = early_steps;; started = 0) {
#pragma unroll 1
      for (int step = 0; step < work_.steps; ++step, ring.advance()) {
        if (step >= started) {
          ptx::mbarrier_wait(Plan::emptied(ring.stage), ring.lap ^ 1);
          start(tile, step, ring.stage);
        }
        load<false>(tile, step, ring.stage);
      }
      index += work_.stride;
      if (!Plan::kPersistent || index >= work_.count) break;
      tile = work_.moved_inside(work_.tile(index));
    }

    // The block must outlive the other sharers' last arrivals, and a thread its own copies.
    if constexpr (Plan::kSharers > 1 || Plan::kGathered) {
#pragma unroll 1
      for (int i = 0; i < Plan::kStages; ++i, ring.advance()) {
        ptx::mbarrier_wait(Plan::emptied(ring.stage), ring.lap ^ 1);
      }
    }
  }

 private:
  using TileA = typename Plan::TileA;
  using TileB = typename Plan::TileB;

  __device__ __forceinline__ int k_of(int step) const {
    return work_.first_k + step * Plan::kTileK;
  }

  // With few rows in all, small boxes load just those. The others keep stale data, which reaches
  // only rows of the product that are out of range.
  __device__ __forceinline__ int rows_of_a() const {
    if (Plan::kBoxM == Plan::kTileM) return Plan::kTileM;
    return ceil_div(min(work_.size.m, Plan::kTileM), Plan::kBoxM) * Plan::kBoxM;
  }

  __device__ __forceinline__ void start(TileOrigin tile, int step, u32 stage) {
    const int bytes_a = Plan::kGathered ? 0 : rows_of_a() * (TileA::kBytes / Plan::kTileM);
    const int bytes_b = Plan::kExpanded ? 0 : TileB::kBytes;
    if (leader_) ptx::mbarrier_arrive_expecting(Plan::filled(stage), bytes_a + bytes_b);
    load<true>(tile, step, stage);
  }

  // A box of an interleaved B is a quarter of the tile: see gemm_epilogue_direct.cuh.
  template <class Visit>
  static __device__ __forceinline__ void for_each_box_of_b(Visit visit) {
    if constexpr (Plan::kInterleaved) {
#pragma unroll
      for (u32 i = 0; i < 4; i += Plan::kClusterM) {
        const u32 quarter = i + Plan::rank() % Plan::kClusterM;
        visit(quarter * (TileB::kBytes / 4), 2 * quarter, 0);
      }
    } else {
      for_each_box<TileB, Plan::kClusterM>(Plan::rank(), visit);
    }
  }

  // Loads those operands that are constant, or those that are not.
  template <bool Constant>
  __device__ __forceinline__ void load(TileOrigin tile, int step, u32 stage) {
    const int first_k = k_of(step);
    const u32 filled = Plan::filled(stage);
    if constexpr (Plan::kExpanded) {
      if (Constant) b_.fill(tile, first_k, stage);
    } else if (Plan::kBConstant == Constant && leader_) {
      for_each_box_of_b([&](u32 offset, int n, int k) {
        const auto box = b_(tile.batch, first_k + k, tile.n + n);
        ptx::tma_load<Plan::kClusterM>(Plan::tile_b(stage) + offset, box.map, box.at, filled);
      });
    }
    if constexpr (Plan::kAConstant == Constant && Plan::kGathered) {
      TileA::template gather<Plan::kProducers>(Plan::tile_a(stage), tile.m, work_.size.m, first_k,
                                               work_.size.k,
                                               [&](int m, int k) { return a_(tile.batch, m, k); });
      ptx::mbarrier_arrive_after_copies(filled);
    } else if constexpr (Plan::kAConstant == Constant) {
      if (Plan::kExpanded && !leader_) return;
      const auto load_box = [&](u32 offset, int m, int k) {
        const auto box = a_(tile.batch, tile.m + m, first_k + k);
        ptx::tma_load<Plan::kClusterN>(Plan::tile_a(stage) + offset, box.map, box.at, filled);
      };
      if constexpr (Plan::kBoxM == Plan::kTileM) {
        for_each_box<TileA, Plan::kClusterN>(Plan::rank(), load_box);
      } else {
        static_assert(TileA::kKMajor && Plan::kSharers == 1);
#pragma unroll 1
        for (int m = 0; m < rows_of_a(); m += Plan::kBoxM) load_box(m * TileA::kLineBytes, m, 0);
      }
    }
  }

  // Brings the rest of the first tile's B into L2. The blocks down a column take turns.
  __device__ __forceinline__ void prefetch_b(TileOrigin tile, int first_step) const {
    constexpr int kMostSteps = 32;
    if (!leader_) return;
    const int turns = ceil_div(work_.size.m, Plan::kCoverM);
    const int end = min(work_.steps, first_step + kMostSteps);
#pragma unroll 1
    for (int step = first_step + work_.tile(work_.first).m / Plan::kCoverM; step < end;
         step += turns) {
      for_each_box_of_b([&](u32, int n, int k) {
        const auto box = b_(tile.batch, k_of(step) + k, tile.n + n);
        ptx::tma_prefetch(box.map, box.at);
      });
    }
  }

  const typename Plan::Work work_;
  const HookA a_;
  HookB b_;
  const bool leader_;
};

}  // namespace wgmma
}  // namespace aotpack
