// Non-maximum suppression of a row of boxes, which come in order of merit.
#pragma once

#include "aotpack/reduce.cuh"

namespace aotpack {

struct SuppressSize {
  int rows, length;
};

struct alignas(16) Rectangle {
  float top, left, bottom, right;

  // Rounded by itself, so that a tie with the share falls as it does on the host.
  __device__ __forceinline__ float area() const { return __fmul_rn(bottom - top, right - left); }

  __device__ __forceinline__ bool overlaps(const Rectangle& other, float share) const {
    const Rectangle common = {maximum(top, other.top), maximum(left, other.left),
                              minimum(bottom, other.bottom), minimum(right, other.right)};
    return common.top < common.bottom && common.left < common.right &&
           common.area() / (area() + other.area() - common.area()) > share;
  }
};

// A block takes a row, and each of its threads a box at a time. The thread compares its box with
// those that have been kept, which lie in scratch. Then the first box that is left is kept and
// compared with the others, until none is left.
template <class Config, class Top, class Left, class Bottom, class Right, class Candidates,
          class Most, class Share, class Output>
__device__ __forceinline__ void suppress(SuppressSize size, float* scratch, Top top, Left left,
                                         Bottom bottom, Right right, Candidates candidates_of,
                                         Most most_of, Share share_of, Output output) {
  constexpr int kThreads = Config::kThreads;
  follow_prior_grid();
  const int row = blockIdx.x, thread = threadIdx.x;
  const i64 candidates = minimum(candidates_of(row), i64(size.length)), most = most_of(row);
  const float share = share_of(row);
  Rectangle* const kept = reinterpret_cast<Rectangle*>(scratch) + i64(row) * size.length;
  int count = 0;
  for (i64 first = 0; first < size.length; first += kThreads) {
    const i64 k = first + thread;
    bool is_kept = false;
    if (first < candidates && count < most) {
      bool is_left = k < candidates;
      Rectangle own = {};
      if (is_left) own = {top(row, k), left(row, k), bottom(row, k), right(row, k)};
      for (int compared = 0; count < most; ++count) {
        for (; compared < count; ++compared) {
          is_left = is_left && !own.overlaps(kept[compared], share);
        }
        const int best = fold_across<kThreads>(is_left ? thread : kThreads, Min{});
        if (best == kThreads) break;
        if (best == thread) {
          kept[count] = own;
          is_kept = true;
          is_left = false;
        }
        __syncthreads();
      }
    }
    if (k < size.length) output(row, k, Vec<u8, 1>{is_kept});
  }
}

}  // namespace aotpack
