// A register-tiled matrix product on the ordinary cores: any type, any strides, any architecture.
//
//   gemm_simt<Config>(
//       {1, rows, 512, 768},
//       [&](int batch, int m, int k) { return x[m * 768 + k]; },
//       [&](int batch, int k, int n) { return w[k * 512 + n]; },
//       [&](int batch, int m, int n, const Vec<float, 4>& acc) { ... });
//
// The load hooks are called only in range, and size.k may be 0. gemm.cuh describes the epilogue.
//
// One block computes one kTileM x kTileN tile, and each of its threads kThreadM x kThreadN of that.
// A small tile has threads to spare, so kSplits sets of them divide each step of k.
#pragma once

#include "aotpack/gemm_padding.cuh"

namespace aotpack {
namespace simt {

// One operand's Rows x kTileK slice of a tile, where a row is an m of A or an n of B. Shared memory
// holds it as [k][row].
template <class Config, int Rows, bool KMajor>
struct Slice {
  using T = typename Config::Accumulator;
  static constexpr int kDepth = Config::kTileK;
  static constexpr int kPitch = Rows + 4;  // spreads a K-major operand's stores over the banks
  static constexpr int kElements = kDepth * kPitch;
  static constexpr int kLoads = Rows * kDepth / Config::kThreads;

  T staged[kLoads];

  // Visits this thread's share. Neighbouring threads take neighbours in global memory.
  template <class Visit>
  static __device__ __forceinline__ void for_each_element(Visit visit) {
    static_assert(Rows * kDepth % Config::kThreads == 0 && kDepth % 8 == 0);
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const u32 e = threadIdx.x % Config::kThreads + i * Config::kThreads;
      KMajor ? visit(i, e / 8 % Rows, e / 8 / Rows * 8 + e % 8) : visit(i, e % Rows, e / Rows);
    }
  }

  // An element out of range loads one in range, so that no branch comes between the loads.
  template <class Load>
  __device__ __forceinline__ void fetch(int first_row, int rows, int first_k, int depth,
                                        Load load) {
    for_each_element([&](int i, int row, int k) {
      staged[i] = T(load(in_range<Rows>(first_row + row, rows) ? first_row + row : first_row,
                         in_range<kDepth>(first_k + k, depth) ? first_k + k : first_k));
    });
  }

  __device__ __forceinline__ void publish(T* shared, int first_k, int depth) const {
    for_each_element([&](int i, int row, int k) {
      shared[k * kPitch + row] = in_range<kDepth>(first_k + k, depth) ? staged[i] : T(0);
    });
  }
};

// Which of a tile's Tile rows or columns a thread owns: Count of them, in runs of Run, interleaved
// with the other threads' runs.
template <int Tile, int Count, int Run>
struct Share {
  static constexpr int kThreads = Tile / Count;
  static constexpr int kLoad = Run < 4 ? Run : 4;
  int thread;

  __device__ __forceinline__ int operator[](int i) const {
    return (i / Run * kThreads + thread) * Run + i % Run;
  }

  template <class T>
  __device__ __forceinline__ Vec<T, Count> gather(const T* line) const {
    Vec<Vec<T, kLoad>, Count / kLoad> runs;
#pragma unroll
    for (int i = 0; i < Count; i += kLoad) runs[i / kLoad] = load<kLoad>(line + (*this)[i]);
    return bit_cast<Vec<T, Count>>(runs);
  }
};

// Adds up a tile's partial sums, which lie as [split][m][n], and calls finish(m, n, sums) for each
// run.
template <class Config, class T, class Finish>
__device__ __forceinline__ void sum_splits(const T* partial, Finish finish) {
  constexpr u32 kArea = Config::kTileM * Config::kTileN, kLanes = Config::kLanes;
  for (u32 e = threadIdx.x * kLanes; e < kArea; e += Config::kThreads * kLanes) {
    Vec<T, kLanes> sums = {};
#pragma unroll 8
    for (int split = 0; split < Config::kSplits; ++split) {
      const Vec<T, kLanes> part = load<kLanes>(partial + split * kArea + e);
#pragma unroll
      for (u32 j = 0; j < kLanes; ++j) sums[j] += part[j];
    }
    finish(e / Config::kTileN, e % Config::kTileN, sums);
  }
}

}  // namespace simt

template <class Config, class LoadA, class LoadB, class Hook, class Term = NoPadding>
__device__ __forceinline__ void gemm_simt(GemmSize size, LoadA load_a, LoadB load_b, Hook hook,
                                          Term term = {}) {
  using T = typename Config::Accumulator;
  constexpr int kTileM = Config::kTileM, kTileN = Config::kTileN, kTileK = Config::kTileK;
  constexpr int kThreadM = Config::kThreadM, kThreadN = Config::kThreadN, kLanes = Config::kLanes;
  using SliceA = simt::Slice<Config, kTileM, Config::kAKMajor>;
  using SliceB = simt::Slice<Config, kTileN, Config::kBKMajor>;
  using Rows = simt::Share<kTileM, kThreadM, (kThreadM < 4 ? kThreadM : 4)>;
  using Columns = simt::Share<kTileN, kThreadN, (kThreadN < 4 || kLanes == 8 ? kThreadN : 4)>;
  constexpr int kSplits = Config::kSplits, kSplitThreads = Rows::kThreads * Columns::kThreads;
  constexpr int kStageElements = SliceA::kElements + SliceB::kElements;
  static_assert(kTileM % 4 == 0 && kTileM % kThreadM == 0);
  static_assert(kTileN % 4 == 0 && kTileN % kThreadN == 0 && kThreadN % kLanes == 0);
  static_assert(Config::kThreads == kSplits * kSplitThreads);
  static_assert(Config::kSharedBytes == 2 * kStageElements * sizeof(T));

  const TileOrigin tile = tile_origin<kTileM, kTileN>(size, blockIdx.x);
  const int split = threadIdx.x % Config::kThreads / kSplitThreads;
  const Rows rows{int(threadIdx.x % kSplitThreads / Columns::kThreads)};
  const Columns columns{int(threadIdx.x % Columns::kThreads)};
  T* const shared = reinterpret_cast<T*>(dynamic_shared());
  SliceA slice_a;
  SliceB slice_b;
  const auto fetch = [&](int first_k) {
    slice_a.fetch(tile.m, size.m, first_k, size.k,
                  [&](int m, int k) { return load_a(tile.batch, m, k); });
    slice_b.fetch(tile.n, size.n, first_k, size.k,
                  [&](int n, int k) { return load_b(tile.batch, k, n); });
  };
  Vec<T, kThreadN> acc[kThreadM] = {};

  wait_for_prior_grid();
  release_next_grid();
  const int steps = ceil_div(size.k, kTileK);
  if (steps > 0) fetch(0);
  // Two stages need one barrier a step: a stage is rewritten only after the barrier that follows
  // its last use.
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    T* shared_a = shared + step % 2 * kStageElements;
    T* shared_b = shared_a + SliceA::kElements;
    slice_a.publish(shared_a, step * kTileK, size.k);
    slice_b.publish(shared_b, step * kTileK, size.k);
    __syncthreads();
    if (step + 1 < steps) fetch((step + 1) * kTileK);
#pragma unroll
    for (int first = 0; first < kTileK; first += kSplits) {
      const int k = first + split;
      const Vec<T, kThreadM> a = rows.gather(shared_a + k * SliceA::kPitch);
      const Vec<T, kThreadN> b = columns.gather(shared_b + k * SliceB::kPitch);
#pragma unroll
      for (int i = 0; i < kThreadM; ++i) {
#pragma unroll
        for (int j = 0; j < kThreadN; ++j) acc[i][j] += a[i] * b[j];
      }
    }
  }

  const auto epilogue = in_two_steps(hook);
  const auto finish = [&](int row, int column, Vec<T, kLanes> sums) {
    const int m = tile.m + row, n = tile.n + column;
    if (in_range<kTileM>(m, size.m) && in_range<kTileN>(n, size.n)) {
      mend_run(sums, size, {tile.batch, m, n}, term);
      epilogue.finish(tile.batch, m, n, sums, epilogue.fetch(tile.batch, m, n));
    }
  };
  static_assert(kSplits == 1 || kSplits * kTileM * kTileN <= 2 * kStageElements);
  if (kSplits > 1) __syncthreads();  // the stages make way for the partial sums
#pragma unroll
  for (int i = 0; i < kThreadM; ++i) {
    const auto groups = bit_cast<Vec<Vec<T, kLanes>, kThreadN / kLanes>>(acc[i]);
#pragma unroll
    for (int j = 0; j < kThreadN; j += kLanes) {
      if constexpr (kSplits == 1) {
        finish(rows[i], columns[j], groups[j / kLanes]);
      } else {
        store(shared + (split * kTileM + rows[i]) * kTileN + columns[j], groups[j / kLanes]);
      }
    }
  }
  if constexpr (kSplits > 1) {
    __syncthreads();
    simt::sum_splits<Config>(shared, finish);
  }
}

}  // namespace aotpack
