// Keeps the zeros that make a convolution a dense product from spreading NaN.
//
// A template may be given one more hook, after its epilogue:
//
//   term(int batch, int m, int n, int k)
//
// returns the k'th term of a result, or 0 if that is only padding. It is called only in range.
// Padding can spoil a sum only by making it NaN, so just those sums are added up again, and finite
// data pays one addition for each result.
#pragma once

#include "aotpack/gemm.cuh"

namespace aotpack {

struct NoPadding {};

// place(i) returns where in the product sums[i] is.
template <class T, int N, class Place, class Term>
__device__ __forceinline__ void redo_nans(T (&sums)[N], GemmSize size, Place place, Term term) {
  // Registers have no run-time index, so the sums pass through the first in turn.
#pragma unroll 1
  for (int turn = 0; turn < N; ++turn) {
    const TileOrigin at = place(turn);
    T sum = sums[0];
    if (sum != sum && at.m < size.m && at.n < size.n) {
      sum = 0;
#pragma unroll 1
      for (int k = 0; k < size.k && sum == sum; ++k) sum += term(at.batch, at.m, at.n, k);
    }
#pragma unroll
    for (int i = 1; i < N; ++i) sums[i - 1] = sums[i];
    sums[N - 1] = sum;
  }
}

// Mends a run of neighbouring columns.
template <class T, int N, class Term>
__device__ __forceinline__ void mend_run(Vec<T, N>& sums, GemmSize size, TileOrigin first,
                                         Term term) {
  if constexpr (!kSameType<Term, NoPadding>) {
    T probe = 0;
#pragma unroll
    for (T sum : sums.lanes) probe += sum;
    const auto place = [&](int i) { return TileOrigin{first.batch, first.m, first.n + i}; };
    if (__builtin_expect(probe != probe, false)) redo_nans(sums.lanes, size, place, term);
  }
}

// Mends a warp's tensor-core accumulators: strips of 16 rows, StripPitch rows apart. Of every 8
// columns, lane 4g + q holds 2q and 2q + 1 of row g and then of row g + 8.
template <int StripPitch, int Strips, int Count, class Sum, class Term>
__device__ __forceinline__ void mend_strips(Sum (&acc)[Strips][Count], GemmSize size,
                                            TileOrigin origin, Term term) {
  if constexpr (!kSameType<Term, NoPadding>) {
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) {
      const int m = origin.m + strip * StripPitch + threadIdx.x % 32 / 4;
      const int n = origin.n + threadIdx.x % 4 * 2;
      float probes[4] = {};
#pragma unroll
      for (int i = 0; i < Count; ++i) probes[i % 4] += acc[strip][i];
      // Rows out of range may hold anything.
      const float probe =
          (m < size.m ? probes[0] + probes[1] : 0) + (m + 8 < size.m ? probes[2] + probes[3] : 0);
      const auto place = [&](int i) {
        return TileOrigin{origin.batch, m + i / 2 % 2 * 8, n + i / 4 * 8 + i % 2};
      };
      if (__builtin_expect(probe != probe, false)) redo_nans(acc[strip], size, place, term);
    }
    __syncwarp();
  }
}

}  // namespace aotpack
