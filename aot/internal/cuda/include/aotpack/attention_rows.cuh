// Attention in which a block takes one query of one head, for any type and architecture. It suits
// decoding, where a tile of queries would be nearly empty. attention.cuh describes the hooks; those
// of Q, K and V return the address of 16 aligned bytes, and are called only in range.
//
// A team of neighbouring threads shares a key, and each member takes one vector of its rows. A team
// folds its keys into a softmax of its own, and the teams are merged in a fixed order. Only the
// keys that the query sees are read.
#pragma once

#include "aotpack/attention.cuh"
#include "aotpack/reduce.cuh"

namespace aotpack {
namespace attention {

template <class Element, int N>
__device__ __forceinline__ Vec<float, N> widened(const Vec<Element, N>& x) {
  if constexpr (kSameType<Element, float>) {
    return x;
  } else {
    Vec<float, N> wide;
#pragma unroll
    for (int i = 0; i < N; ++i) wide[i] = to_float(x[i]);
    return wide;
  }
}

// The weight of a score under the largest so far, which may itself be minus infinity.
__device__ __forceinline__ float weight_under(float top, float score) {
  return exp2_approx((score - (top == -infinity() ? 0 : top)) * 1.44269504088896341f);
}

}  // namespace attention

template <class Config, class Q, class K, class V, class Scores, class Keys, class Output>
__device__ __forceinline__ void attention_rows(AttentionSize size, float scale, Q q, K k, V v,
                                               Scores scores, Keys keys, Output output) {
  using Element = typename Config::Element;
  constexpr int kVector = 16 / sizeof(Element), kTeam = Config::kTeam, kSteps = Config::kSteps;
  constexpr int kTeams = Config::kThreads / kTeam, kWarps = Config::kThreads / 32;
  constexpr int kWidth = kTeam * kVector;  // of a row, with its padding
  static_assert(Config::kSharedBytes >= kWarps * (kWidth + 2) * 4);
  follow_prior_grid();

  const int query = blockIdx.x % size.queries, head = blockIdx.x / size.queries % size.heads;
  const int batch = blockIdx.x / size.queries / size.heads;
  const int team = threadIdx.x / kTeam, d = threadIdx.x % kTeam * kVector;
  const bool in_head = d < Config::kHeadSize, in_value = d < Config::kValueSize;
  KeyRange seen = {0, size.keys};
  if constexpr (!kSameType<Keys, AllKeys>) {
    const KeyRange range = keys(batch, head, query);
    seen = {max(range.begin, 0), min(range.end, size.keys)};
  }
  Vec<float, kVector> own = {}, sums = {};
  if (in_head) own = attention::widened(load<kVector>(q(batch, head, query, d)));

  float top = -infinity(), total = 0;
  for (int first = seen.begin; first < seen.end; first += kSteps * kTeams) {
    // All loads go out before the first is used.
    Vec<Element, kVector> ks[kSteps] = {}, vs[kSteps] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int key = first + step * kTeams + team;
      if (key < seen.end && in_head) ks[step] = load<kVector>(k(batch, head, key, d));
      if (key < seen.end && in_value) vs[step] = load<kVector>(v(batch, head, key, d));
    }
    float s[kSteps], new_top = top;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int key = first + step * kTeams + team;
      const Vec<float, kVector> row = attention::widened(ks[step]);
      float dot = 0;
#pragma unroll
      for (int i = 0; i < kVector; ++i) dot = fmaf(own[i], row[i], dot);
      s[step] = fold_in_warp<kTeam, 1>(dot, Add{}) * scale;
      if constexpr (!kSameType<Scores, KeepScores>) {
        if (key < seen.end) s[step] = scores(batch, head, query, key, Vec<float, 1>{s[step]})[0];
      }
      if (key >= seen.end) s[step] = -infinity();
      new_top = fmaxf(new_top, s[step]);
    }
    const float shrink = attention::weight_under(new_top, top);
    top = new_top, total *= shrink;
#pragma unroll
    for (float& sum : sums.lanes) sum *= shrink;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const float weight = attention::weight_under(top, s[step]);
      const Vec<float, kVector> row = attention::widened(vs[step]);
      total += weight;
#pragma unroll
      for (int i = 0; i < kVector; ++i) sums[i] = fmaf(weight, row[i], sums[i]);
    }
  }

  // The teams of a warp merge by shuffles, and the warps through shared memory.
  float* const warp_sums = reinterpret_cast<float*>(dynamic_shared());
  float* const warp_tops = warp_sums + kWarps * kWidth;
  float* const warp_totals = warp_tops + kWarps;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const float warp_top = fold_in_warp<32 / kTeam, kTeam>(top, Max{});
  const float share = attention::weight_under(warp_top, top);
  total = fold_in_warp<32 / kTeam, kTeam>(total * share, Add{});
#pragma unroll
  for (float& sum : sums.lanes) sum = fold_in_warp<32 / kTeam, kTeam>(sum * share, Add{});
  if (lane < kTeam) store(warp_sums + warp * kWidth + d, sums);
  if (lane == 0) warp_tops[warp] = warp_top, warp_totals[warp] = total;
  __syncthreads();

  constexpr int kLanes = Config::kLanes;
  if (warp * 32 * kLanes >= Config::kValueSize) return;
  top = fold_in_warp<32, 1>(warp_tops[lane % kWarps], Max{});
  total = 0;
  const int column = min(int(threadIdx.x) * kLanes, kWidth - kLanes);
  Vec<float, kLanes> result = {};
#pragma unroll
  for (int w = 0; w < kWarps; ++w) {
    const float factor = attention::weight_under(top, warp_tops[w]);
    total = fmaf(factor, warp_totals[w], total);
    const Vec<float, kLanes> part = load<kLanes>(warp_sums + w * kWidth + column);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) result[i] = fmaf(factor, part[i], result[i]);
  }
  // With no keys at all the output is an empty sum, and not 0 / 0.
  const bool zero = size.keys == 0 || (Config::kZeroMaskedRows && !(total > 0));
#pragma unroll
  for (float& x : result.lanes) x = zero ? 0 : x / total;
  if (threadIdx.x * kLanes < Config::kValueSize) output(batch, head, query, column, result);
}

}  // namespace aotpack
