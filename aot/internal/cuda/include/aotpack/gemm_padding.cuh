// Keeps the zeros with which a convolution was made a dense product from spreading NaN.
#pragma once

#include "aotpack/prelude.cuh"

namespace aotpack {

// Adds up again those of an epilogue's sums that are NaN, as the sum of term(n, k) over the depth.
// A padding zero can spoil a sum in no other way, so finite data pays for one test of each run.
template <class Index, class T, int N, class Term>
__device__ __forceinline__ void redo_nans(Vec<T, N>& sums, Index first_n, Index depth, Term term) {
  T probe = sums[0];
#pragma unroll
  for (int lane = 1; lane < N; ++lane) probe += sums[lane];
  if (__builtin_expect(probe == probe, true)) return;

  // Registers have no run-time index, so the sums pass through the first lane in turn.
#pragma unroll 1
  for (int turn = 0; turn < N; ++turn) {
    T sum = sums[0];
    if (sum != sum) {
      sum = 0;
#pragma unroll 1
      for (Index k = 0; k < depth && sum == sum; ++k) sum += term(first_n + turn, k);
    }
#pragma unroll
    for (int lane = 1; lane < N; ++lane) sums[lane - 1] = sums[lane];
    sums[N - 1] = sum;
  }
}

}  // namespace aotpack
