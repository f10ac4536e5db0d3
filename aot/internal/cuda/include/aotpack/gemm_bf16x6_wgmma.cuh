// A float32 matrix product for sm_90a, as bf16x6.cuh describes it. The hooks, the Config and the
// producer are those of gemm_wgmma.cuh, with one team, 64 rows to a warpgroup and a K-major B.
//
// wgmma takes A from registers, so the consumers split that as they read it. B must be in shared
// memory, where one more warpgroup splits it. That pairs k with k + 16, and puts a pair's high
// parts in place of its first float, the middle parts in place of its second, and the low parts
// aside. So a line of 32 floats becomes 32 high parts and 32 middle ones, and no thread writes what
// another has yet to read.
//
// A run is a stage, and a consumer must wait for it to add it up. So the consumers take turns at
// the tensor cores, and one's run is under way while the others add and split.
#pragma once

#include "aotpack/bf16x6.cuh"
#include "aotpack/gemm_wgmma.cuh"

namespace aotpack {
namespace bf16x6 {

using wgmma::kWarpgroup;

constexpr int kRunK = 32, kPairs = kRunK / 2;

// In place of a pair's low parts, this says that its floats were left whole.
constexpr u32 kLeftWhole = ~0u;

template <class Config>
struct WithoutSplitters : Config {
  static constexpr int kThreads = Config::kThreads - kWarpgroup;
};

// Adds to the shared memory of gemm_wgmma.cuh. Each stage gets a barrier that says that its B is
// split, the warp_least of each splitting warp, and B's low parts.
template <class Config, bool Gathered, class Base = wgmma::Plan<WithoutSplitters<Config>, Gathered>>
struct Plan : Base {
  using Lows = SharedTile<u32, Base::kTileN, kPairs, true>;
  static constexpr int kSplitBarriers = Base::kBarriers + 256, kLeasts = kSplitBarriers + 256;
  static constexpr int kLows = Base::kBarriers + 1024;
  static_assert(Base::kTeams == 1 && Base::kGroupM == 64 && Base::kBoxM == Base::kTileM);
  static_assert(Base::kBKMajor && Base::kTileK == kRunK && Base::kStages <= 8 && kLows % 1024 == 0);
  static_assert(kLows + Base::kStages * Lows::kBytes == Config::kSharedBytes);

  static __device__ __forceinline__ u32 split(u32 stage) {
    return Base::address(kSplitBarriers + 8 * stage);
  }
  static __device__ __forceinline__ float* leasts(u32 stage) {
    return reinterpret_cast<float*>(dynamic_shared() + kLeasts + 16 * stage);
  }
  static __device__ __forceinline__ u8* rows(u32 stage) {
    return dynamic_shared() + stage * Base::kStageBytes;
  }
  static __device__ __forceinline__ u8* columns(u32 stage) {
    return rows(stage) + Base::TileA::kBytes;
  }
  static __device__ __forceinline__ u8* lows(u32 stage) {
    return dynamic_shared() + kLows + stage * Lows::kBytes;
  }

  static __device__ __forceinline__ void init_barriers() {
#pragma unroll
    for (int stage = 0; stage < Base::kStages; ++stage) {
      ptx::mbarrier_init(split(stage), kWarpgroup / 32);
    }
    Base::init_barriers();
  }
};

// Splits this thread's share of a stage's B. Eight neighbouring threads take the same place in
// eight lines, which either swizzle spreads over all the banks.
template <class Plan>
__device__ __forceinline__ void split_stage(u32 stage) {
  using TileB = typename Plan::TileB;
  using Lows = typename Plan::Lows;
  const u32 thread = threadIdx.x % kWarpgroup;
  const u32 line = thread / 32 * 8 + thread % 8, k = thread / 8 % 4 * 4;
  const auto words = [](u8* tile, u32 offset) { return reinterpret_cast<u32*>(tile + offset); };
  Splitter split;
#pragma unroll
  for (int n = 0; n < Plan::kTileN; n += 32) {
    if (n + 32 > Plan::kTileN && n + line >= Plan::kTileN) break;
    u32* const first = words(Plan::columns(stage), TileB::advance(TileB::offset(line, k), n, 0));
    u32* const second =
        words(Plan::columns(stage), TileB::advance(TileB::offset(line, k), n, kPairs));
    u32* const low = words(Plan::lows(stage), Lows::advance(Lows::offset(line, k), n, 0));
    const Parts parts = split(load<4>(first), load<4>(second));
    if (__builtin_expect(split.met_unfit(), false)) {
      store(low, Words{{kLeftWhole, kLeftWhole, kLeftWhole, kLeftWhole}});
    } else {
      store(first, parts.high), store(second, parts.middle), store(low, parts.low);
    }
  }
  ptx::fence_async_proxy();
  const float least = split.warp_least();
  __syncwarp();
  if (thread % 32 == 0) {
    Plan::leasts(stage)[thread / 32] = least;
    ptx::mbarrier_arrive(Plan::split(stage));
  }
}

// Returns a float of B as it was before split_stage.
template <class Plan>
__device__ __forceinline__ float rejoin(u32 stage, u32 n, u32 k) {
  const u32 pair = k % kPairs;
  const u32 first = read<typename Plan::TileB, u32>(Plan::columns(stage), n, pair);
  const u32 second = read<typename Plan::TileB, u32>(Plan::columns(stage), n, pair + kPairs);
  const u32 low = read<typename Plan::Lows, u32>(Plan::lows(stage), n, pair);
  const auto part = [&](u32 parts) { return k < kPairs ? first_of(parts) : second_of(parts); };
  const float whole = __uint_as_float(k < kPairs ? first : second);
  return low == kLeftWhole ? whole : part(first) + (part(second) + part(low));
}

template <class Plan>
__device__ __forceinline__ void split_stages(typename Plan::Work work) {
  Ring<Plan::kStages> ring;
#pragma unroll 1
  for (int left = ceil_div(work.count - work.first, work.stride) * work.steps; left > 0; --left) {
    ptx::mbarrier_wait(Plan::filled(ring.stage), ring.lap);
    split_stage<Plan>(ring.stage);
    ring.advance();
  }
}

// Registers is how many each thread has.
template <class Plan, int Registers>
class Consumer {
 public:
  __device__ __forceinline__ Consumer(typename Plan::Work work, u32 warp)
      : work_(work), warp_(warp) {}

  template <class Hooks, class Term>
  __device__ __forceinline__ void run(const Hooks& hooks, Term term) {
    wait_for_prior_grid();
    release_next_grid();
    if (warp_ / 4 == kGroups - 1) pass_turn();
#pragma unroll 1
    for (int index = work_.first; index < work_.count; index += work_.stride) {
      compute(work_.tile(index), hooks, term);
    }
    if (warp_ / 4 == 0) await_turn();  // so that no barrier is left half full
  }

 private:
  using TileA = typename Plan::TileA;
  using TileB = typename Plan::TileB;
  using Lows = typename Plan::Lows;
  using Sums = float[Plan::kTileN / 2];
  static constexpr int kGroups = Plan::kTileM / 64, kSlices = kRunK / kSliceK;
  static constexpr int kColumns = Plan::kTileN / Plan::kSplits;  // that this block finishes

  template <class Hooks, class Term>
  __device__ __forceinline__ void compute(TileOrigin tile, const Hooks& hooks, Term term) {
    // The epilogue's fetches start before the products only if there are registers to wait in.
    constexpr int kIdle = Registers - 32 - Plan::kTileN - kRunK;
    constexpr bool kEarly = kIdle >= 48;
    constexpr int kSpare = kEarly ? kIdle - 16 : Registers - 32 - Plan::kTileN / 2;
    TileOrigin origin = work_.moved_inside(tile);
    origin.m += warp_ * 16;
    origin.n += Plan::rank() % Plan::kSplits * kColumns;
    float sums[1][Plan::kTileN / 2] = {};
    if constexpr (!kEarly) multiply(sums[0]);
    WarpEpilogue<Plan, 1, 64, kColumns, Plan::kCoverM, Plan::kCoverN, kSpare, Hooks> epilogue(
        work_.size, origin, tile, hooks);
    if constexpr (kEarly) multiply(sums[0]);

    u8* const scratch = dynamic_shared() + Plan::kScratch + warp_ * kChunkBytes;
    if constexpr (Plan::kSplits == 1) {
      mend_strips<64>(sums, work_.size, origin, term);
      epilogue.finish(sums, scratch);
    } else if (!epilogue.idle()) {
      float totals[1][kColumns / 2];
      wgmma::sum_splits<Plan>(sums[0], totals[0], warp_);
      mend_strips<64>(totals, work_.size, origin, term);
      epilogue.finish(totals, scratch);
    }
  }

  __device__ __forceinline__ void multiply(Sums& sums) {
#pragma unroll 1
    for (int step = 0; step < work_.steps; ++step, ring_.advance()) {
      ptx::mbarrier_wait(Plan::filled(ring_.stage), ring_.lap);
      add_run(sums);
      __syncwarp();
      wgmma::release<Plan>(ring_.stage);
    }
  }

  // A warp with unfit floats still takes part in its warpgroup's products, and drops the result.
  __device__ __forceinline__ void add_run(Sums& sums) const {
    Splitter split;
    Parts a[kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const auto read = [&](int k) {
        Fragments<TileA, 16, true> floats;
        floats.read(Plan::rows(ring_.stage), floats.lane_offset(warp_ * 16), k);
        return floats.of[0];
      };
      a[slice] = split(read(slice * kSliceK / 2), read(slice * kSliceK / 2 + kPairs));
      ptx::pin_registers(a[slice].high.lanes);
      ptx::pin_registers(a[slice].middle.lanes);
      ptx::pin_registers(a[slice].low.lanes);
    }
    const float least_a = split.warp_least();

    // This wait's branch also keeps the assembler from putting off the splitting until the turn.
    ptx::mbarrier_wait(Plan::split(ring_.stage), ring_.lap);
    const Vec<float, 4> leasts = load<4>(Plan::leasts(ring_.stage));
    const bool fit =
        is_fit(least_a, fminf(fminf(leasts[0], leasts[1]), fminf(leasts[2], leasts[3])));
    const u64 high = wgmma::describe<TileB>(Plan::tile_b(ring_.stage));
    const struct {
      u64 high, middle, low;
    } b = {high, high + kPairs * sizeof(u32) / 16,
           wgmma::describe<Lows>(ptx::shared_address(Plan::lows(ring_.stage)))};
    constexpr int kNext = kSliceK * sizeof(bf16) / 16;

    Sums run;
    bool started = false;
    await_turn();
    ptx::wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      for_each_small_product(a[slice], b, [&](const Words& rows, u64 columns) {
        ptx::wgmma<bf16, false>(run, rows, columns + slice * kNext, started);
        started = true;
      });
    }
    pass_turn();  // early, so that the tensor cores never wait for the barrier
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      ptx::wgmma<bf16, false>(run, a[slice].high, b.high + slice * kNext, true);
    }
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    ptx::pin_registers(run);

    if (__builtin_expect(!fit, false)) return add_unfit_run(sums);
#pragma unroll
    for (int i = 0; i < Plan::kTileN / 2; ++i) sums[i] += run[i];
  }

  __device__ __forceinline__ void add_unfit_run(Sums& sums) const {
    const u32 stage = ring_.stage;
    add_plainly<kRunK>(
        sums, [&](u32 row, u32 k) { return read<TileA>(Plan::rows(stage), warp_ * 16 + row, k); },
        [&](u32 column, u32 k) { return rejoin<Plan>(stage, column, k); });
  }

  // Named barrier 1 + g opens warpgroup g's turn.
  __device__ __forceinline__ void await_turn() const {
    if constexpr (kGroups > 1) ptx::barrier_sync(1 + warp_ / 4, 2 * kWarpgroup);
  }
  __device__ __forceinline__ void pass_turn() const {
    if constexpr (kGroups > 1) ptx::barrier_arrive(1 + (warp_ / 4 + 1) % kGroups, 2 * kWarpgroup);
  }

  const typename Plan::Work work_;
  const u32 warp_;
  Ring<Plan::kStages> ring_;
};

}  // namespace bf16x6

template <class Config, class HookA, class HookB, class Hook, class Term = NoPadding>
__device__ __forceinline__ void gemm_bf16x6_wgmma(GemmSize size, HookA a, HookB b, Hook hook,
                                                  Term term = {}) {
  constexpr bool kGathered = !kIsBox<decltype(a(0, 0, 0))>;
  using Plan = bf16x6::Plan<Config, kGathered>;

  // The warpgroups share out the registers that the block starts with.
  constexpr int kGroups = Plan::kConsumers / wgmma::kWarpgroup;
  constexpr int kEvenShare = 512 / (kGroups + 2) / 8 * 8;
  constexpr int kProducerRegisters = !kGathered ? 24 : kGroups < 3 ? 104 : 112;
  constexpr int kSplitterRegisters = kGroups < 3 ? 40 : 32;
  constexpr int kLeft = kEvenShare * (kGroups + 2) - kProducerRegisters - kSplitterRegisters;
  constexpr int kConsumerRegisters = kGroups == 1 ? 232 : kLeft / kGroups / 8 * 8;
  static_assert(kSplitterRegisters < kEvenShare && kConsumerRegisters > kEvenShare);
  static_assert(Plan::kProducers == wgmma::kWarpgroup && Config::kMinBlocks == 1);

  const int warp = ptx::warp_uniform(threadIdx.x / 32);
  wgmma::set_up<Plan>(a, b, warp);
  if (warp / 4 < kGroups) {
    ptx::grow_registers<kConsumerRegisters>();
    bf16x6::Consumer<Plan, kConsumerRegisters>(Plan::work(size), warp)
        .run(in_two_steps(hook), term);
  } else if (warp / 4 == kGroups) {
    if constexpr (kProducerRegisters < kEvenShare) {
      ptx::shrink_registers<kProducerRegisters>();
    } else {
      ptx::grow_registers<kProducerRegisters>();
    }
    const bool leader = warp % 4 == 0 && ptx::elect_one();
    if (kGathered || leader) {
      wgmma::Producer<Plan, HookA, HookB>(Plan::work(size), a, b, leader).run();
    }
  } else {
    ptx::shrink_registers<kSplitterRegisters>();
    bf16x6::split_stages<Plan>(Plan::work(size));
  }
}

}  // namespace aotpack
