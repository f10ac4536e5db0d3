// Attention that is too small to fill the device, on the tensor cores of sm_80 and later. Its hooks
// are those of attention_mma.cuh, and the grid has one block for each tile.
//
// Latency is all that counts here. A tile has just 16 or 32 queries, and its block's warps take
// steps of keys in turn. Operands go straight into registers, so that all of a step's loads, and
// those of the score hook, are in flight together. The warps' sums are merged in a fixed order.
#pragma once

#include "aotpack/attention_softmax.cuh"
#include "aotpack/gemm_tile.cuh"

namespace aotpack {
namespace attention::spread {

using Vector = Vec<u32, 4>;  // 8 elements of a row

__device__ __forceinline__ int lane_row() { return threadIdx.x % 32 / 4; }
__device__ __forceinline__ int lane_quarter() { return threadIdx.x % 4; }

__device__ __forceinline__ Vector fetch(const Source& source, bool inside) {
  return ptx::load_once(source.address, source.present & inside);
}

// Rows of Q or of K. Of each 8 rows and 32 columns, lane 4g + q has vector q of row g. That is not
// the order of columns that mma.sync assumes, but it is the same in both operands.
template <int Count, int Size>
struct Rows {
  static constexpr int kSlices = ceil_div(Size, 32);
  Vector of[Count / 8][kSlices];

  // Those from end on are zeros.
  template <class Address>
  __device__ __forceinline__ Rows(int first, int end, Address address) {
#pragma unroll
    for (int i = 0; i < Count / 8; ++i) {
#pragma unroll
      for (int j = 0; j < kSlices; ++j) {
        const int row = first + 8 * i + lane_row(), d = 32 * j + 8 * lane_quarter();
        of[i][j] = fetch(address(row, d), in_range<Count>(row, end) & in_range<32>(d, Size));
      }
    }
  }
};

// Adds the products of a strip of 16 queries.
template <class Element, int Queries, int Keys, int Size>
__device__ __forceinline__ void multiply(float (&s)[Keys / 2], const Rows<Queries, Size>& q,
                                         int strip, const Rows<Keys, Size>& k) {
#pragma unroll
  for (int half = 0; half < 2 * q.kSlices; ++half) {
    const int j = half / 2, word = half % 2 * 2;
    const Vector &upper = q.of[2 * strip][j], &lower = q.of[2 * strip + 1][j];
    const Vector a = {{upper[word], lower[word], upper[word + 1], lower[word + 1]}};
#pragma unroll
    for (int i = 0; i < Keys / 8; ++i) {
      ptx::mma<Element>(s + 4 * i, a, k.of[i][j][word], k.of[i][j][word + 1]);
    }
  }
}

// Rows of V. Of each 8 keys and 64 columns, lane 4g + q has vector g of keys 2q and 2q + 1. Product
// c of 8 takes element c of every vector, which leaves the lane with the sums of columns 16q + c
// and 16q + 8 + c.
template <int Keys, int Size>
struct Values {
  static constexpr int kSlices = ceil_div(Size, 64);
  using Sums = float[32 * kSlices];
  Vector of[Keys / 8][2][kSlices];

  // Keys that are not seen are zeros, since a weight of 0 would make NaN of a NaN or an infinity.
  template <class Address>
  __device__ __forceinline__ Values(int first, KeyRange seen, Address address) {
#pragma unroll
    for (int i = 0; i < Keys / 4; ++i) {
#pragma unroll
      for (int j = 0; j < kSlices; ++j) {
        const int key = first + i / 2 * 8 + 2 * lane_quarter() + i % 2, d = 64 * j + 8 * lane_row();
        const bool is_seen = (key >= seen.begin) & (key < seen.end);
        of[i / 2][i % 2][j] = fetch(address(key, d), is_seen & in_range<64>(d, Size));
      }
    }
  }

  // Adds the 16 keys from first on.
  template <class Element>
  __device__ __forceinline__ void add_to(Sums& sums, const Vector& weights, int first) const {
#pragma unroll
    for (int product = 0; product < 8 * kSlices; ++product) {
      const int j = product / 8, c = product % 8;
      const auto pair = [&](int i) {
        return __byte_perm(of[i][0][j][c / 2], of[i][1][j][c / 2], c % 2 ? 0x7632 : 0x5410);
      };
      ptx::mma<Element>(sums + 4 * product, weights, pair(first / 8), pair(first / 8 + 1));
    }
  }
};

// What the warps hand to each other for a strip. The outputs of a row are cut into runs of 4.
template <class Problem>
struct Parts {
  static constexpr int kWarps = Problem::kWarps;
  using V = Values<Problem::kTileKeys, Problem::kValueSize>;
  using Run = Vec<float, 4>;

  // By warp, slice and row, one of a lane's 4 runs, and lane. The padding spreads the banks.
  Run runs[kWarps][V::kSlices][2][4][34];
  float tops[16][kWarps], totals[16][kWarps];

  __device__ __forceinline__ void put(int warp, const Softmax<Problem>& softmax,
                                      const typename V::Sums& sums) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float total = softmax.total(row);
      if (lane_quarter() == 0) {
        tops[8 * row + lane_row()][warp] = softmax.top(row);
        totals[8 * row + lane_row()][warp] = total;
      }
#pragma unroll
      for (int i = 0; i < 4 * V::kSlices; ++i) {
        const float* first = sums + i / 4 * 32 + i % 2 * 16 + 2 * row + i / 2 % 2;
        runs[warp][i / 4][row][i % 4][threadIdx.x % 32] = {
            {first[0], first[4], first[8], first[12]}};
      }
    }
  }

  // Returns the outputs of a row from column d on.
  __device__ __forceinline__ Run merge(u32 row, u32 d, bool has_keys) const {
    const auto top = load<kWarps>(tops[row]), total = load<kWarps>(totals[row]);
    float highest = top[0], weight = 0;
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) highest = fmaxf(highest, top[warp]);
    Run sum = {};
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const float shrink = Softmax<Problem>::shrinkage(top[warp], highest);
      const Run part = runs[warp][d / 64][row / 8][d / 4 % 4][row % 8 * 4 + d / 16 % 4];
      weight = fmaf(total[warp], shrink, weight);
#pragma unroll
      for (int i = 0; i < 4; ++i) sum[i] = fmaf(part[i], shrink, sum[i]);
    }
    const bool zero = !has_keys || (Problem::kZeroMaskedRows && !(weight > 0));
    const float inverse = rcp_approx(weight);
#pragma unroll
    for (float& x : sum.lanes) x = zero ? 0 : x * inverse;
    return sum;
  }
};

}  // namespace attention::spread

template <class Config, class Q, class K, class V, class Scores, class Keys, class Output>
__device__ __forceinline__ void attention_spread(AttentionSize size, float scale, Q q, K k, V v,
                                                 Scores scores, Keys keys, Output output) {
  namespace spread = attention::spread;
  using Problem = attention::Problem<Config, Scores, Keys>;
  using Parts = spread::Parts<Problem>;
  using Softmax = attention::Softmax<Problem>;
  using Element = typename Config::Element;
  constexpr int kKeys = Config::kTileKeys, kLanes = Config::kLanes;
  constexpr int kQueries = Config::kTileQueries, kStrips = kQueries / 16;
  static_assert(kStrips <= 2 && Config::kSharedBytes >= kStrips * sizeof(Parts));

  // The last queries come first, since under a causal mask they take longest.
  const Problem problem{{}, size, scale, scores, keys};
  const u32 heads = size.batch * size.heads, per_head = ceil_div(size.queries, kQueries);
  const attention::Tile tile =
      problem.whole_tile(blockIdx.x % heads * per_head + per_head - 1 - blockIdx.x / heads);
  const int warp = u32(ptx::warp_uniform(threadIdx.x / 32)) % Config::kWarps;
  const auto in_q = [&](int query, int d) { return q(tile.batch, tile.head, query, d); };
  const auto in_k = [&](int key, int d) { return k(tile.batch, tile.head, key, d); };
  const auto in_v = [&](int key, int d) { return v(tile.batch, tile.head, key, d); };
  // This has the parameters read, and the addresses worked out and translated, ahead of the wait.
  const auto prepare = [](const Source& source, bool inside) {
    if (source.present & inside) ptx::prefetch_l2(source.address);
  };
  const int own_query = tile.query + spread::lane_row(),
            own_key = warp * kKeys + spread::lane_row();
  prepare(in_q(own_query, 0), own_query < size.queries);
  prepare(in_k(own_key, 0), own_key < size.keys);
  prepare(in_v(own_key, 0), own_key < size.keys);
  wait_for_prior_grid();
  release_next_grid();

  const spread::Rows<kQueries, Config::kHeadSize> queries(tile.query, size.queries, in_q);
  const KeyRange seen = {problem.visible(tile, tile.query).begin,
                         problem.visible(tile, tile.query + kQueries - 1).end};
  Softmax softmax[] = {{problem, tile, tile.query}, {problem, tile, tile.query + 16}};
  typename Parts::V::Sums sums[kStrips] = {};
#pragma unroll 1
  for (int round = 0; round < size.keys; round += Config::kWarps * kKeys) {
    const int first = round + warp * kKeys;
    if (first >= seen.end) break;
    const spread::Rows<kKeys, Config::kHeadSize> step(first, size.keys, in_k);
    const typename Parts::V values(first, seen, in_v);
    // Repeating this does nothing, but the assembler then puts all the loads before the products.
    // Otherwise it asks for V only once K has come.
    release_next_grid();
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      float s[kKeys / 2] = {};
      spread::multiply<Element>(s, queries, strip, step);
      // A branch here would hold back the score hook's loads.
      softmax[strip].weigh_by_hook(s, first, !Problem::kSeesAllKeys || size.keys % kKeys != 0);
      if (round > 0) softmax[strip].rescale(sums[strip]);
#pragma unroll
      for (int i = 0; i < kKeys; i += 16) {
        values.template add_to<Element>(sums[strip], Softmax::operand(s, i), i);
      }
    }
  }

  Parts* parts = reinterpret_cast<Parts*>(dynamic_shared());
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) parts[strip].put(warp, softmax[strip], sums[strip]);
  __syncthreads();
  constexpr u32 kRowRuns = Config::kValueSize / 4;
#pragma unroll
  for (u32 first = 0; first < kQueries * kRowRuns; first += Config::kThreads) {
    const u32 run = first + threadIdx.x % Config::kThreads, row = run / kRowRuns;
    const int query = tile.query + row, d = run % kRowRuns * 4;
    if (row >= kQueries || !in_range<kQueries>(query, size.queries)) return;
    const auto merged = parts[row / 16].merge(row % 16, d, size.keys > 0);
    const auto out = bit_cast<Vec<Vec<float, kLanes>, 4 / kLanes>>(merged);
#pragma unroll
    for (int i = 0; i < 4; i += kLanes)
      output(tile.batch, tile.head, query, d + i, out[i / kLanes]);
  }
}

}  // namespace aotpack
