// Persistent, warp-specialised flash attention for sm_90a. attention.cuh describes the hooks; those
// of Q, K and V return box_at(map, ...), and the maps' own bounds give the zeros past the edges.
// size.keys is at least 1. Any grid will do, up to one block for each tile.
//
// A producer fills a ring each of Q, K and V by TMA. A consumer warpgroup takes 64 of a tile's
// queries. The exponentials cost about as much as the products, so a warpgroup weighs one step's
// scores while the tensor cores multiply the weights of the step before with V. Several
// warpgroups also take turns to start their products.
#pragma once

#include "aotpack/attention_wgmma_operands.cuh"

namespace aotpack {
namespace attention {

template <class Problem>
class Pipeline {
 public:
  static constexpr int kGroups = Problem::kTileQueries / 64, kWarps = 4 * kGroups;

  __device__ __forceinline__ explicit Pipeline(const Problem& problem) : problem_(problem) {
    Inputs::init();
  }

  template <class Q, class K, class V>
  __device__ __forceinline__ void produce(Q q, K k, V v) {
    wait_for_prior_grid();
    for_each_tile([&](u32 index) {
      const Tile tile = problem_.tile(index);
      const auto fill_k = [&](int key) {
        in_.k.fill([&](int row, int d) { return k(tile.batch, tile.head, key + row, d); });
      };
      in_.q.fill([&](int row, int d) { return q(tile.batch, tile.head, tile.query + row, d); });
      fill_k(tile.first_key);
      // K stays a step ahead of V, as it does for the consumers.
#pragma unroll 1
      for (int step = 0, key = tile.first_key; step < tile.steps; ++step, key += kKeys) {
        if (step + 1 < tile.steps) fill_k(key + kKeys);
        in_.v.fill([&](int d, int row) { return v(tile.batch, tile.head, key + row, d); });
      }
    });
  }

  template <class Output>
  __device__ __forceinline__ void consume(int warp, Output output) {
    wait_for_prior_grid();
    release_next_grid();
    const int group = warp / 4;
    if (group == kGroups - 1) end_turn(group);
    for_each_tile([&](u32 index) {
      const Tile tile = problem_.tile(index);
      Softmax<Problem> softmax(problem_, tile, tile.query + 16 * warp);
      Scores s;
      in_.q.wait();
      in_.k.wait();
      in_.start_scores(s, 64 * group);
      Sums sums = {};
      attend(tile, group, softmax, s, sums);
      softmax.finish(sums, output);
    });
    if (group == 0) begin_turn(group);
  }

 private:
  using Inputs = Operands<Problem, Problem::kTileQueries>;
  using Scores = typename Inputs::Scores;
  using Sums = typename Inputs::Sums;
  static constexpr int kKeys = Problem::kTileKeys;

  // Blocks take tiles forwards in one round and backwards in the next, which evens out their work
  // when tiles get shorter.
  template <class Visit>
  __device__ __forceinline__ void for_each_tile(Visit visit) const {
    const u32 count = problem_.tile_count();
#pragma unroll 1
    for (u32 first = 0, place = blockIdx.x; first + place < count;
         first += gridDim.x, place = gridDim.x - 1 - place) {
      visit(first + place);
    }
  }

  // The products of the first step are under way.
  __device__ __forceinline__ void attend(const Tile& tile, int group, Softmax<Problem>& softmax,
                                         Scores& s, Sums& sums) {
    typename Inputs::Weights weights;
    const auto weigh = [&](int step) {
      ptx::pin_registers(s);
      in_.k.release();
      softmax.weigh(s, tile.first_key + step * kKeys);
      // Waiting for the next K here ends the basic block. Otherwise the assembler would move the
      // wait for the sums above the exponentials, and nothing would overlap.
      ptx::pin_registers(s);
      if (step + 1 < tile.steps) in_.k.wait();
    };
    const auto await_sums = [&] {
      ptx::wgmma_wait<0>();
      ptx::pin_registers(sums);
      in_.v.release();
    };

    ptx::wgmma_wait<0>();
    weigh(0);
    Inputs::keep_weights(weights, s);
#pragma unroll 1
    for (int step = 1; step < tile.steps; ++step) {
      begin_turn(group);
      in_.start_scores(s, 64 * group);
      in_.start_sums(sums, weights, true);
      end_turn(group);
      ptx::wgmma_wait<1>();
      weigh(step);
      await_sums();
      Inputs::keep_weights(weights, s);
      softmax.rescale(sums);
    }
    in_.q.release();
    in_.start_sums(sums, weights, true);
    await_sums();
  }

  // Named barrier 1 + g opens group g's turn.
  static __device__ __forceinline__ void begin_turn(int group) {
    if constexpr (kGroups > 1) ptx::barrier_sync(1 + group, 2 * kWarpgroup);
  }
  static __device__ __forceinline__ void end_turn(int group) {
    if constexpr (kGroups > 1) ptx::barrier_arrive(1 + (group + 1) % kGroups, 2 * kWarpgroup);
  }

  const Problem& problem_;
  Inputs in_;
};

}  // namespace attention

template <class Config, class Q, class K, class V, class Scores, class Keys, class Output>
__device__ __forceinline__ void attention_wgmma(AttentionSize size, float scale, Q q, K k, V v,
                                                Scores scores, Keys keys, Output output) {
  using Problem = attention::Problem<Config, Scores, Keys>;
  using Pipeline = attention::Pipeline<Problem>;
  // The producer is a whole warpgroup, so that it can give the consumers its share of the 512
  // registers that a lane has.
  constexpr int kProducerRegisters = Pipeline::kGroups < 3 ? 40 : 32;
  constexpr int kConsumerRegisters =
      (512 / Config::kMinBlocks - kProducerRegisters) / Pipeline::kGroups / 8 * 8;
  static_assert(Config::kThreads == attention::kWarpgroup * (Pipeline::kGroups + 1));

  if (threadIdx.x == 32 * Pipeline::kWarps) {
    ptx::prefetch(q(0, 0, 0, 0).map);
    ptx::prefetch(k(0, 0, 0, 0).map);
    ptx::prefetch(v(0, 0, 0, 0).map);
  }
  const Problem problem{{}, size, scale, scores, keys};
  Pipeline pipeline(problem);
  const int warp = ptx::warp_uniform(threadIdx.x / 32);
  if (warp < Pipeline::kWarps) {
    ptx::grow_registers<kConsumerRegisters>();
    pipeline.consume(warp, output);
  } else {
    ptx::shrink_registers<kProducerRegisters>();
    if (warp == Pipeline::kWarps && ptx::elect_one()) pipeline.produce(q, k, v);
  }
}

}  // namespace aotpack
