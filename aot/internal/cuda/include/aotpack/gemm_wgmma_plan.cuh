// What the producer and the consumers of gemm_wgmma.cuh agree on: the layout of shared memory, and
// which work falls to a block.
#pragma once

#include "aotpack/gemm_epilogue_direct.cuh"
#include "aotpack/gemm_epilogue_tma.cuh"
#include "aotpack/gemm_tile.cuh"
#include "aotpack/ptx_tma.cuh"

namespace aotpack::wgmma {

constexpr int kWarpgroup = 128;

template <int PowerOfTwo>
__device__ __forceinline__ int round_up(int x) {
  return (x + (PowerOfTwo - 1)) & -PowerOfTwo;
}

// The matrix descriptor of a SharedTile at an address. Its low bits are that address over 16, so
// adding an offset over 16 moves it within the tile.
template <class Tile>
__device__ __forceinline__ constexpr u64 describe(u32 address) {
  constexpr u64 kSwizzle = Tile::kLineBytes == 128 ? 1 : Tile::kLineBytes == 64 ? 2 : 3;
  constexpr u64 kPanelStride = Tile::kKMajor ? 1 : Tile::kPanelBytes / 16;
  constexpr u64 kEightLines = 8 * Tile::kLineBytes / 16;
  return kSwizzle << 62 | kEightLines << 32 | kPanelStride << 16 | address % 0x40000 / 16;
}

// How the results leave: from registers, unless Config has Parts. A warp has kWarpBytes of shared
// memory for that, and a tile starts at a multiple of kRows and of kColumns.
template <class Config, bool Interleaved = Config::kInterleaved, class = void>
struct Stores {
  enum : int { kWarpBytes = kChunkBytes, kRows = 1, kColumns = 1 };

  template <class Plan, int Strips, int Columns, int Registers, class Hooks>
  using Finisher =
      WarpEpilogue<Plan, Strips, 64, Columns, Plan::kCoverM, Plan::kCoverN, Registers, Hooks>;
};

template <class Config>
struct Stores<Config, true> : Stores<Config, false> {
  static_assert(Config::kSplits == 1 && Config::kBKMajor);

  template <class Plan, int Strips, int Columns, int Registers, class Hooks>
  using Finisher =
      DirectEpilogue<Plan, Strips, 64, Columns, Plan::kCoverM, Plan::kCoverN, Registers, Hooks>;
};

template <class Config>
struct Stores<Config, false, decltype(void(typename Config::Parts{}))> : Config::Parts {
  static_assert(Config::kSplits == 1);

  template <class Plan, int Strips, int Columns, int Registers, class Hooks>
  using Finisher =
      TmaEpilogue<Plan, Strips, 64, Columns, Plan::kCoverM, Plan::kCoverN, Registers, Hooks>;
};

// A is gathered if it comes by cp.async and not by TMA. B is expanded if it has PackedBytes.
template <class Config, bool Gathered, int PackedBytes = 0>
struct Plan : Config {
  using Out = Stores<Config>;
  using Config::kClusterM, Config::kClusterN, Config::kSplits, Config::kStages;
  using Config::kTileM, Config::kTileN, Config::kTileK;
  using TileA = SharedTile<typename Config::Element, kTileM, kTileK, Config::kAKMajor>;
  using TileB = SharedTile<typename Config::Element, kTileN, kTileK, Config::kBKMajor>;

  static constexpr bool kGathered = Gathered, kExpanded = PackedBytes > 0;
  static constexpr int kTeamThreads = kTileM / Config::kGroupM * kWarpgroup;
  static constexpr int kConsumers = Config::kTeams * kTeamThreads;
  static constexpr int kProducers = Config::kThreads - kConsumers;
  // The blocks that share an operand compute neighbouring tiles, which together make a cover.
  static constexpr int kSharers = kClusterM * kClusterN;
  static constexpr int kCoverM = kTileM * kClusterM, kCoverN = kTileN * kClusterN;
  static constexpr int kCluster = kSharers * kSplits;
  static_assert(kCluster == kClusterM || kCluster == kClusterN || kCluster == kSplits);
  static_assert(kSplits == 1 || (!Config::kPersistent && Config::kGroupM == 64));
  static_assert(Config::kPersistent || Config::kTeams == 1);
  static_assert(Config::kScouts == 0 || (!Gathered && !kExpanded));
  static_assert(!Gathered || (kProducers == kWarpgroup && kSharers == 1));
  static_assert(!kExpanded || (kProducers == kWarpgroup && kCluster == 1 && !Gathered));

  // Offsets into shared memory, which starts with the stages.
  static constexpr int kStageBytes = TileA::kBytes + TileB::kBytes;
  static constexpr int kScratch = kStages * kStageBytes;
  static constexpr int kPartialSums = kScratch + kConsumers / 32 * Out::kWarpBytes;
  static constexpr int kPacked = kPartialSums + (kSplits > 1) * kTileM * kTileN * sizeof(float);
  static constexpr int kBarriers = kPacked + PackedBytes;
  static constexpr int kRowTables = kBarriers + 256;
  static constexpr int kWarpSumsBytes = 16 * kTileN * sizeof(float);
  static_assert(kBarriers + 8 * (2 * kStages + kConsumers / 32) <= Config::kSharedBytes);

  static __device__ __forceinline__ u32 address(u32 offset) {
    return ptx::shared_address(dynamic_shared()) + offset;
  }
  static __device__ __forceinline__ u32 tile_a(u32 stage) { return address(stage * kStageBytes); }
  static __device__ __forceinline__ u32 tile_b(u32 stage) { return tile_a(stage) + TileA::kBytes; }

  // The barriers that say that a stage has been filled, that every sharer has emptied it, and that
  // a warp's partial sums have come.
  static __device__ __forceinline__ u32 filled(u32 stage) { return address(kBarriers + 8 * stage); }
  static __device__ __forceinline__ u32 emptied(u32 stage) { return filled(kStages + stage); }
  static __device__ __forceinline__ u32 summed(u32 warp) { return filled(2 * kStages + warp); }

  static __device__ __forceinline__ void init_barriers() {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      ptx::mbarrier_init(filled(stage), 1 + Gathered * kProducers + kExpanded * kProducers / 32);
      ptx::mbarrier_init(emptied(stage), kSharers * kTeamThreads / 32);
    }
#pragma unroll
    for (int warp = 0; kSplits > 1 && warp < kConsumers / 32; ++warp) {
      ptx::mbarrier_init(summed(warp), 1);
      ptx::mbarrier_arrive_expecting(summed(warp), kWarpSumsBytes);
    }
    ptx::fence_mbarrier_init();
  }

  static __device__ __forceinline__ u32 rank() { return blockIdx.x % kCluster; }

  // The block's work: steps of k from first_k, for covers first, first + stride, ... below count.
  // There is at least one of each.
  struct Work {
    GemmSize size;
    int first, stride, count;
    int first_k, steps;

    // Calls visit(index, turn) for every so many of the block's covers, whose turns count from 0.
    template <class Visit>
    __device__ __forceinline__ void for_each_tile(u32 first_turn, u32 every, Visit visit) const {
      if constexpr (!Config::kPersistent) {
        visit(first, 0);
      } else {
#pragma unroll 1
        for (u32 turn = first_turn; first + turn * stride < count; turn += every) {
          visit(first + turn * stride, turn);
        }
      }
    }

    // In a cover at the edge, the tile may lie wholly out of range.
    __device__ __forceinline__ TileOrigin tile(int index) const {
      TileOrigin origin = tile_origin<kCoverM, kCoverN>(size, index);
      origin.m += rank() % kClusterM * kTileM;
      origin.n += rank() % kClusterN * kTileN;
      return origin;
    }

    // TMA takes several times longer over a line that is out of range than over one in range. So a
    // tile at the edge is moved back over its neighbour, if its operand's rows can start anywhere.
    // It stops where a part starts, so that no box of a TMA store belongs to two tiles.
    __device__ __forceinline__ TileOrigin moved_inside(TileOrigin tile) const {
      if (TileA::kKMajor && !Gathered && size.m % kCoverM != 0) {
        tile.m = max(min(tile.m, round_up<Out::kRows>(size.m - kTileM)), 0);
      }
      if (TileB::kKMajor && size.n % kCoverN != 0) {
        tile.n = max(min(tile.n, round_up<Out::kColumns>(size.n - kTileN)), 0);
      }
      return tile;
    }
  };

  static __device__ __forceinline__ Work work(GemmSize size) {
    const u32 steps = ceil_div(size.k, kTileK), split = rank() % kSplits;
    const int begin = steps * split / kSplits, end = steps * (split + 1) / kSplits;
    return {size,
            int(blockIdx.x / kCluster),
            int(gridDim.x / kCluster),
            tile_count<kCoverM, kCoverN>(size),
            begin * kTileK,
            steps % kSplits == 0 ? int(steps / kSplits) : end - begin};
  }
};

}  // namespace aotpack::wgmma
