// Draws a token from a row of scores. One block takes a row, and passes over it a few times.
//
// Nothing is sorted. Top-k and top-p each find a cut by narrowing a histogram, whose counts are
// integers, so that the order of its atomic updates does not matter. Then the tokens above the cut
// race: each arrives after an exponential time, sooner by its weight. That is an exact draw, and a
// rounding of the scores seldom changes it.
//
// The first hook gives a score, or the address of Config::kLanes of them. The next four give a
// row's settings, as graph.Sample describes them, and the last takes its token.
#pragma once

#include "aotpack/reduce.cuh"

namespace aotpack {

struct SampleSize {
  int rows, length;
};

namespace sampling {

struct Settings {
  float temperature;
  i64 top_k;
  float top_p;
  i64 key;
};

constexpr int kThreads = 1024, kBinBits = 10;
// A bin for each thread, after the room that folds need.
constexpr int kFoldBytes = 512, kSharedBytes = kFoldBytes + 4 * kThreads;

// NaN counts for nothing, and infinity for the largest number.
__device__ __forceinline__ float tamed(float score) {
  return fminf(fmaxf(score, -infinity()), 0x1.fffffep127f) + 0.0f;
}

// Ranks are ordered as scores are.
__device__ __forceinline__ u32 rank_of(float score) {
  const u32 bits = __float_as_uint(score);
  return bits ^ (bits >> 31 ? ~0u : 1u << 31);
}

struct Best {
  float value;
  int token;
};

__device__ __forceinline__ Best better(Best a, Best b) {
  return a.value > b.value || (a.value == b.value && a.token < b.token) ? a : b;
}

// SplitMix64's finalizer.
__device__ __forceinline__ u64 mix(u64 x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// Early arrivals decide the race, so it is the small times that are exact.
__device__ __forceinline__ float arrival(u64 stream, int token) {
  const float uniform = (float(mix(stream + 0x9e3779b97f4a7c15 * (token + 1)) >> 24) + 0.5f);
  return -log1pf(-uniform * 0x1p-40f);
}

template <int Lanes, class Read>
struct Row {
  int length;
  Read read;

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll 4
    for (int first = threadIdx.x * Lanes; first < length; first += kThreads * Lanes) {
      const Vec<float, Lanes> scores = read(first);
#pragma unroll
      for (int i = 0; i < Lanes; ++i) visit(tamed(scores[i]), first + i);
    }
  }

  // Returns the highest rank in [low, high] from which up the scores weigh at least wanted, or low.
  template <class Weigh>
  __device__ __forceinline__ u32 cut(u32 low, u32 high, u32 wanted, Weigh weigh) const {
    static_assert(kThreads == 1 << kBinBits);
    u32* const bins = reinterpret_cast<u32*>(dynamic_shared() + kFoldBytes);
    while (low < high) {
      int shift = 0;
      while ((high - low) >> shift >= kThreads) ++shift;
      bins[threadIdx.x] = 0;
      __syncthreads();
      for_each([&](float score, int) {
        const u32 depth = high - rank_of(score);
        if (depth <= high - low) atomicAdd(&bins[depth >> shift], weigh(score));
      });
      __syncthreads();
      const u32 own = bins[threadIdx.x], above = sum_before(own);
      // One thread's bin holds the cut, unless all together weigh too little.
      const bool holds_cut = above < wanted && above + own >= wanted;
      const u64 found =
          fold_across<kThreads>(holds_cut ? u64(threadIdx.x + 1) << 32 | above : 0, Add{});
      if (found == 0) break;
      wanted -= u32(found);
      high -= (u32(found >> 32) - 1) << shift;
      low = high - min(high - low, (1u << shift) - 1);
    }
    return low;
  }

  // The sum of the values of all lower threads.
  static __device__ __forceinline__ u32 sum_before(u32 value) {
    u32* const totals = reinterpret_cast<u32*>(dynamic_shared());
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    u32 sum = value;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const u32 lower = shuffle_up(sum, step);
      if (lane >= step) sum += lower;
    }
    if (lane == 31) totals[warp] = sum;
    __syncthreads();
    const u32 earlier = fold_in_warp<32, 1>(lane < warp ? totals[lane] : 0, Add{});
    __syncthreads();
    return earlier + sum - value;
  }
};

// read(first) gives Lanes scores, and Lanes divides length. Every thread gets the token.
template <int Lanes, class Read>
__device__ __forceinline__ int draw(int length, Settings settings, Read read) {
  const Row<Lanes, Read> row{length, read};
  Best top = {-infinity(), length - 1};
  row.for_each([&](float score, int token) { top = better(top, {score, token}); });
  // At least top_k scores reach the least of the threads' best, which spares the histogram the
  // rest.
  const float own_best = top.value;
  top = fold_across<kThreads>(top, better);
  if (!(settings.temperature > 0) || top.value == -infinity()) return top.token;

  const auto exponent = [&](float score) { return (score - top.value) / settings.temperature; };
  const u32 highest = rank_of(top.value);
  u32 lowest = rank_of(-infinity());
  if (settings.top_k > 0 && settings.top_k < length) {
    if (settings.top_k <= kThreads) lowest = rank_of(fold_across<kThreads>(own_best, Min{}));
    lowest = row.cut(lowest, highest, u32(settings.top_k), [](float) { return 1u; });
  }
  if (settings.top_p < 1) {
    float total = 0;
    row.for_each([&](float score, int) {
      if (rank_of(score) >= lowest) total += expf(exponent(score));
    });
    constexpr float kWhole = 0x1p31f;
    const float scale = kWhole / fold_across<kThreads>(total, Add{});
    const u32 wanted = max(u32(fmaxf(settings.top_p, 0) * kWhole), 1u);
    lowest = row.cut(lowest, highest, wanted,
                     [&](float score) { return u32(expf(exponent(score)) * scale + 0.5f); });
  }

  const u64 stream = mix(settings.key);
  Best first = {-infinity(), top.token};
  row.for_each([&](float score, int token) {
    if (rank_of(score) >= lowest && score > -infinity()) {
      first = better(first, {exponent(score) - logf(arrival(stream, token)), token});
    }
  });
  return fold_across<kThreads>(first, better).token;
}

}  // namespace sampling

template <class Config, class Scores, class Temperature, class TopK, class TopP, class Key,
          class Output>
__device__ __forceinline__ void sample(SampleSize size, Scores scores, Temperature temperature,
                                       TopK top_k, TopP top_p, Key key, Output output) {
  static_assert(Config::kThreads == sampling::kThreads);
  static_assert(Config::kSharedBytes == sampling::kSharedBytes);
  follow_prior_grid();
  const int row = blockIdx.x;
  const sampling::Settings settings = {temperature(row), top_k(row), top_p(row), key(row)};
  const int token = sampling::draw<Config::kLanes>(size.length, settings, [&](int first) {
    if constexpr (Config::kLanes == 1) {
      return Vec<float, 1>{scores(row, first)};
    } else {
      return load<Config::kLanes>(scores(row, first));
    }
  });
  if (threadIdx.x == 0) output(row, Vec<i64, 1>{token});
}

}  // namespace aotpack
