// An epilogue for accumulators whose columns are interleaved so that a lane already holds runs of
// eight, which spares them the trip through shared memory of gemm_epilogue.cuh.
//
// Of every 8 columns of accumulators, lane 4g + q holds 2q and 2q + 1. Quarter j of B's tile has
// just columns 2j and 2j + 1 of every 8, so the lane's four quarters make whole runs.
#pragma once

#include "aotpack/gemm_epilogue.cuh"

namespace aotpack {

// Takes WarpEpilogue's place, and its parameters, but no hooks with_row_values.
template <class Config, int Strips, int StripPitch, int Columns, int CoverM, int CoverN,
          int Registers, class Hooks>
class DirectEpilogue {
 public:
  using Sum = SumOf<typename Config::Element>;
  using Accumulators = Sum[Strips][Columns / 2];
  using Scratch = u8*;  // not used

  __device__ __forceinline__ DirectEpilogue(GemmSize size, TileOrigin origin, TileOrigin owned,
                                            const Hooks& hooks)
      : size_(size), origin_(origin), owned_(owned), hooks_(hooks) {
    fetch(0, kFirstFetches);
  }

  __device__ __forceinline__ void finish(const Accumulators& acc, Scratch) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      finish_row(acc, chunk, 0);
      finish_row(acc, chunk, 1);
      fetch(kFirstFetches + chunk * kMoreFetches, kMoreFetches);
    }
  }

 private:
  static_assert(Config::kLanes == 8 && Columns % 32 == 0);
  using Fetched = decltype(static_cast<const Hooks*>(nullptr)->fetch(0, 0, 0));

  // A chunk is 32 columns of a strip, and a lane has two rows of it. Finishing one frees 16
  // accumulators, which may be room for a second fetch.
  static constexpr int kChunks = Strips * Columns / 32;
  static constexpr int kHeldRegisters = 2 * sizeof(Held<Fetched>) / 4;
  static constexpr int kFirstFetches = pieces_in_turn<4, 12, kHeldRegisters, Registers>();
  static constexpr int kMoreFetches = kHeldRegisters <= 16 ? 2 : 1;

  __device__ __forceinline__ int m_of(int chunk, int row) const {
    return origin_.m + chunk % Strips * StripPitch + threadIdx.x % 32 / 4 + 8 * row;
  }

  // With many tensors, the compiler must not work out every chunk's addresses at once.
  __device__ __forceinline__ int n_of(int chunk) const {
    const int n = origin_.n + chunk / Strips * 32;
    return (kHeldRegisters > 16 ? ptx::opaque(n) : n) + threadIdx.x % 4 * 8;
  }

  // A run out of range fetches for one in range, which saves a branch.
  __device__ __forceinline__ void fetch(int first, int count) {
#pragma unroll
    for (int i = 2 * first; i < 2 * (first + count) && i < 2 * kChunks; ++i) {
      const int m = m_of(i / 2, i % 2), n = n_of(i / 2);
      const Fetched fetched =
          hooks_.fetch(origin_.batch, in_range<CoverM>(m, size_.m) ? m : size_.m - 1,
                       in_range<CoverN>(n, size_.n) ? n : 0);
      memcpy(&held_[i / 2][i % 2], &fetched, sizeof fetched);
    }
  }

  __device__ __forceinline__ void finish_row(const Accumulators& acc, int chunk, int row) const {
    Vec<Sum, 8> run;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      run[i] = acc[chunk % Strips][i / 2 * Columns / 8 + chunk / Strips * 4 + 2 * row + i % 2];
    }
    const int m = m_of(chunk, row), n = n_of(chunk);
    const bool present = owns<CoverM>(m, owned_.m, size_.m) & owns<CoverN>(n, owned_.n, size_.n);
    finish_group(hooks_, origin_.batch, m, n, present,
                 [&] { return hooks_.finish(origin_.batch, m, n, run, held_[chunk][row].open()); });
  }

  const GemmSize size_;
  const TileOrigin origin_, owned_;
  const Hooks& hooks_;
  Held<Fetched> held_[kChunks][2];
};

}  // namespace aotpack
