// Attention on sm_90a for keys that are a single step. Its hooks are those of attention_wgmma.cuh.
// size.keys is from 1 to Config::kTileKeys, and the grid has one block for each tile.
//
// With one step, a warpgroup's products and exponentials can overlap only those of another. So a
// block is a lone warpgroup, with no producer to take up registers, and three or four of them share
// a multiprocessor, each at its own pace. A block loads K and V once, and takes its tile's queries
// in rounds of 64.
#pragma once

#include "aotpack/attention_wgmma_operands.cuh"

namespace aotpack {

template <class Config, class Q, class K, class V, class Scores, class Keys, class Output>
__device__ __forceinline__ void attention_wgmma_short(AttentionSize size, float scale, Q q, K k,
                                                      V v, Scores scores, Keys keys,
                                                      Output output) {
  constexpr int kRound = 64, kAhead = Config::kQueryStages;
  using Problem = attention::Problem<Config, Scores, Keys>;
  using Inputs = attention::Operands<Problem, kRound>;
  static_assert(Config::kThreads == attention::kWarpgroup && Config::kStages == 1);

  const int warp = ptx::warp_uniform(threadIdx.x / 32);
  if (warp == 1 && ptx::elect_one()) {
    ptx::prefetch(q(0, 0, 0, 0).map);
    ptx::prefetch(k(0, 0, 0, 0).map);
    ptx::prefetch(v(0, 0, 0, 0).map);
  }
  Inputs::init();
  Inputs in;
  const Problem problem{{}, size, scale, scores, keys};
  const attention::Tile tile = problem.whole_tile(blockIdx.x);
  const int rounds = ceil_div(min(size.queries - tile.query, Config::kTileQueries), kRound);
  const auto load_queries = [&](int round) {
    Inputs::Q::after(round).fill([&](int row, int d) {
      return q(tile.batch, tile.head, tile.query + kRound * round + row, d);
    });
  };

  wait_for_prior_grid();
  release_next_grid();
  if (warp == 0 && ptx::elect_one()) {
    load_queries(0);
    Inputs::K::after(0).fill([&](int key, int d) { return k(tile.batch, tile.head, key, d); });
    Inputs::V::after(0).fill([&](int d, int key) { return v(tile.batch, tile.head, key, d); });
#pragma unroll
    for (int round = 1; round < kAhead; ++round) {
      if (round < rounds) load_queries(round);
    }
  }

  typename Inputs::Scores s;
  const auto start_scores = [&] {
    in.q.wait();
    in.k.wait();
    in.start_scores(s, 0);
  };
  const auto await_scores = [&] {
    ptx::wgmma_wait<0>();
    ptx::pin_registers(s);
    in.q.release();
  };
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    const int first_query = tile.query + kRound * round + 16 * warp;
    const bool has_queries = in_range<kRound>(first_query, size.queries);
    attention::Softmax<Problem> softmax(problem, tile, first_query);
    if (round == 0) start_scores(), await_scores();
    if (has_queries) softmax.weigh(s, 0);

    typename Inputs::Weights weights;
    typename Inputs::Sums sums;
    Inputs::keep_weights(weights, s);
    in.start_sums(sums, weights, false);
    if constexpr (Config::kTileQueries > kAhead * kRound) {
      if (round + kAhead < rounds && warp == 0 && ptx::elect_one()) load_queries(round + kAhead);
    }
    ptx::wgmma_wait<0>();
    ptx::pin_registers(sums);
    if (round + 1 == rounds) {
      if (has_queries) softmax.finish(sums, output);
      return;
    }
    start_scores();  // of the next round
    softmax.finish(sums, output);
    await_scores();
  }
}

}  // namespace aotpack
