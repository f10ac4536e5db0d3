// The online softmax of a warp's 16 queries, on the tensor cores' accumulators.
//
// Of every 8 columns, lane 4g + q holds 2q and 2q + 1 of row g and then of row g + 8. So element i
// of its accumulators is in its row i / 2 % 2, and four neighbouring lanes share a row.
#pragma once

#include "aotpack/attention.cuh"
#include "aotpack/gemm.cuh"

namespace aotpack::attention {

template <class Problem>
class Softmax {
 public:
  static constexpr int kKeys = Problem::kTileKeys;
  using Scores = float[kKeys / 2];

  __device__ __forceinline__ Softmax(const Problem& problem, const Tile& tile, int first_query)
      : problem_(problem),
        tile_(tile),
        query_(first_query + threadIdx.x % 32 / 4),
        seen_by_all_{problem.visible(tile, first_query + 15).begin,
                     problem.visible(tile, first_query).end} {
    if constexpr (Problem::kSurveyed) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const MaskSurvey survey =
            problem.scores.survey(tile.batch, tile.head, problem.clamped(query_ + 8 * row));
        surveyed_[row] = {survey.begin, survey.end};
        is_clear_ &= survey.is_clear;
      }
    }
  }

  // Turns a step's products into weights, which are relative to the largest score so far.
  __device__ __forceinline__ void weigh(Scores& s, int first_key) {
    if constexpr (Problem::kSurveyed) {
      if (__all_sync(~0u, is_clear_)) return weigh_clear(s, first_key);
    }
    weigh_by_hook(s, first_key, is_edge(first_key));
  }

  // Is weigh without the survey. If a query misses one of the keys, it must be told of an edge.
  __device__ __forceinline__ void weigh_by_hook(Scores& s, int first_key, bool at_edge) {
    if (at_edge) {
      score<true>(s, first_key, problem_.scores);
      mask_unseen(s, first_key);
    } else {
      score<false>(s, first_key, problem_.scores);
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) exponentiate<Problem::kKeepsScores>(s, row);
  }

  // What weigh_by_hook has found of a row: its largest score, and the sum of its weights.
  __device__ __forceinline__ float top(int row) const { return top_[row]; }
  __device__ __forceinline__ float total(int row) const {
    const float pair = total_[row] + shuffle_xor(total_[row], 1);
    return pair + shuffle_xor(pair, 2);
  }

  // Returns what makes weights that are relative to one such top relative to a higher one.
  static __device__ __forceinline__ float shrinkage(float top, float higher) {
    static_assert(sizeof(typename Problem::Element) == 2);
    return exp2_approx((top - shift_of(higher)) * (Problem::kKeepsScores ? 1 : kLog2E));
  }

  // Makes the sums of earlier steps relative to what the last weigh took as largest.
  template <int Count>
  __device__ __forceinline__ void rescale(float (&sums)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) sums[i] *= shrink_[i / 2 % 2];
  }

  // Divides the sums by their rows' weights, and hands them to the output hook.
  template <int Count, class Output>
  __device__ __forceinline__ void finish(const float (&sums)[Count], const Output& output) const {
    // All shuffles come before the first branch, so that their latencies overlap.
    Vec<float, 4> runs[2][kRuns];
    bool is_undefined[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float weight = total(row), inverse = rcp_approx(weight);
      is_undefined[row] = !(weight > 0);
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        runs[row][i] = take_run(sums + 8 * i + 2 * row);
#pragma unroll
        for (float& x : runs[row][i].lanes) x *= inverse;
      }
    }
    if (Problem::kZeroMaskedRows && __any_sync(~0u, is_undefined[0] | is_undefined[1])) {
#pragma unroll
      for (int i = 0; i < 2 * kRuns; ++i) {
        if (is_undefined[i / kRuns]) runs[i / kRuns][i % kRuns] = {};
      }
    }
    write(query_, runs[0], output);
    write(query_ + 8, runs[1], output);
  }

  // Returns the weights of 16 keys as the A operand of the product with V.
  static __device__ __forceinline__ Vec<u32, 4> operand(const Scores& s, int first) {
    Vec<float, 8> weights;
#pragma unroll
    for (int i = 0; i < 8; ++i) weights[i] = s[first / 2 + i];
    return bit_cast<Vec<u32, 4>>(narrow<typename Problem::Element>(weights));
  }

 private:
  static constexpr int kRuns = ceil_div(Problem::kValueSize, 16);  // of a lane in an output row
  static constexpr float kLog2E = 1.44269504088896341f;

  static __device__ __forceinline__ float minus_infinity() { return __uint_as_float(0xff800000); }
  static __device__ __forceinline__ float shift_of(float top) {
    return top == minus_infinity() ? 0 : top;
  }
  static __device__ __forceinline__ int own_column() { return threadIdx.x % 4 * 2; }
  static __device__ __forceinline__ constexpr int column_step(int i) { return i / 4 * 8 + i % 2; }

  // Whether some of the warp's queries do not see all of the step's keys.
  __device__ __forceinline__ bool is_edge(int first_key) const {
    if constexpr (Problem::kSeesAllKeys) {
      return !in_range<kKeys>(first_key + kKeys - 1, problem_.size.keys);
    } else {
      return (first_key < seen_by_all_.begin) | (first_key + kKeys > seen_by_all_.end);
    }
  }

  // Is weigh for a warp whose rows of the mask are just ranges, so that it need not be read.
  __device__ __forceinline__ void weigh_clear(Scores& s, int first_key) {
    score<false>(s, first_key, problem_.scores.bare);
    const bool early = first_key < max(surveyed_[0].begin, surveyed_[1].begin);
    const bool late = first_key + kKeys > min(surveyed_[0].end, surveyed_[1].end);
    if (__any_sync(~0u, early | late)) mask(s, first_key, surveyed_);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      exponentiate<kSameType<decltype(problem_.scores.bare), KeepScores>>(s, row);
    }
  }

  template <bool Edge, class Hook>
  __device__ __forceinline__ void score(Scores& s, int first_key, const Hook& hook) const {
    if constexpr (!kSameType<Hook, KeepScores>) {
      constexpr int kLanes = Problem::kScoreLanes;
#pragma unroll
      for (int i = 0; i < kKeys / 2; i += kLanes) {
        const int key = first_key + own_column() + column_step(i);
        Vec<float, kLanes> run;
#pragma unroll
        for (int j = 0; j < kLanes; ++j) run[j] = s[i + j] * problem_.scale;
        run = hook(tile_.batch, tile_.head, problem_.clamped(query_ + i / 2 % 2 * 8),
                   Edge ? min(key, problem_.size.keys - kLanes) : key, run);
#pragma unroll
        for (int j = 0; j < kLanes; ++j) s[i + j] = run[j];
      }
    }
  }

  __device__ __forceinline__ void mask_unseen(Scores& s, int first_key) const {
    const KeyRange rows[] = {problem_.visible(tile_, query_), problem_.visible(tile_, query_ + 8)};
    // A step that was fitted to the keys overhangs them by less than 16.
    if (Problem::kSeesAllKeys && first_key + kKeys - 16 <= problem_.size.keys) {
      mask<kKeys - 16>(s, first_key, rows);
    } else {
      mask(s, first_key, rows);
    }
  }

  template <int FirstColumn = 0>
  __device__ __forceinline__ void mask(Scores& s, int first_key, const KeyRange (&rows)[2]) const {
    const int own_key = first_key + own_column();
#pragma unroll
    for (int i = FirstColumn / 2; i < kKeys / 2; ++i) {
      const KeyRange range = rows[i / 2 % 2];
      const bool early = range.begin > 0 && column_step(i) < range.begin - own_key;
      if (early | (column_step(i) >= range.end - own_key)) s[i] = minus_infinity();
    }
  }

  // Untouched products are scaled, shifted and taken to base 2 by one multiply-add. A hook's scores
  // may be as low as the type allows, where that would overflow or lose the shift to rounding, so
  // they are shifted first. So are those of float32, for its accuracy.
  template <bool Unscaled>
  __device__ __forceinline__ void exponentiate(Scores& s, int row) {
    constexpr bool kFused = Unscaled && sizeof(typename Problem::Element) == 2;
    const float factor = Unscaled ? problem_.scale * kLog2E : kLog2E;
    float even = s[2 * row], odd = s[2 * row + 1];
#pragma unroll
    for (int i = 2 * row + 4; i < kKeys / 2; i += 4) {
      even = fmaxf(even, s[i]);
      odd = fmaxf(odd, s[i + 1]);
    }
    float top = fmaxf(even, odd);
    top = fmaxf(top, shuffle_xor(top, 1));
    top = fmaxf(top, shuffle_xor(top, 2));
    top = fmaxf(top_[row], kFused ? top * factor : top);

    const float shift = shift_of(top);
    shrink_[row] = exp2_approx((top_[row] - shift) * (kFused ? 1 : factor));
    top_[row] = top;
    const auto weight = [&](float x) {
      return exp2_approx(kFused ? fmaf(x, factor, -shift) : (x - shift) * factor);
    };
    float total = total_[row] * shrink_[row];
#pragma unroll
    for (int i = 2 * row; i < kKeys / 2; i += 4) {
      s[i] = weight(s[i]);
      s[i + 1] = weight(s[i + 1]);
      total += s[i] + s[i + 1];
    }
    total_[row] = total;
  }

  // Of 16 columns of a row, an even lane and the next trade pairs, so that the even one has a run
  // of 4 in the first half and the odd one in the second. Four lanes then store a whole sector.
  static __device__ __forceinline__ Vec<float, 4> take_run(const float* pairs) {
    const bool odd = threadIdx.x % 2;
    Vec<float, 4> run;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float first = pairs[i], second = pairs[4 + i];
      const float traded = shuffle_xor(odd ? first : second, 1);
      run[i] = odd ? traded : first;
      run[2 + i] = odd ? second : traded;
    }
    return run;
  }

  template <class Output>
  __device__ __forceinline__ void write(int query, const Vec<float, 4> (&runs)[kRuns],
                                        const Output& output) const {
    constexpr int kLanes = Problem::kLanes;
    if (!in_range<Problem::kTileQueries>(query, problem_.size.queries)) return;
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      const int d = 16 * i + threadIdx.x % 2 * 8 + threadIdx.x % 4 / 2 * 4;
      if (!in_range<16>(d, Problem::kValueSize)) return;
      const auto parts = bit_cast<Vec<Vec<float, kLanes>, 4 / kLanes>>(runs[i]);
#pragma unroll
      for (int j = 0; j < 4; j += kLanes) {
        output(tile_.batch, tile_.head, query, d + j, parts[j / kLanes]);
      }
    }
  }

  const Problem& problem_;
  const Tile& tile_;
  const int query_;
  const KeyRange seen_by_all_;
  KeyRange surveyed_[2];
  bool is_clear_ = true;
  float top_[2] = {minus_infinity(), minus_infinity()};
  // Of this lane's weights alone. With no keys the output is an empty sum, and not 0 / 0.
  float total_[2] = {float(problem_.size.keys == 0), float(problem_.size.keys == 0)};
  float shrink_[2];
};

}  // namespace aotpack::attention
