// The positions of a row's first elements in sorted order. Each algorithm calls
// emit(rank, position) once for each rank below count.
#pragma once

#include "aotpack/reduce.cuh"

namespace aotpack {

// An element and its position, in a total order: ties go to the lower position, and NaN is the
// largest value. A position of -1 means no element, and comes last.
template <class T, class Index, bool Descending>
struct Ranked {
  T value;
  Index position;

  static __device__ __forceinline__ bool less(T a, T b) { return a < b || (a == a && b != b); }

  __device__ __forceinline__ bool precedes(const Ranked& other) const {
    if (position < 0 || other.position < 0) return other.position < 0;
    if (less(value, other.value)) return !Descending;
    if (less(other.value, value)) return Descending;
    return position < other.position;
  }
};

// For a small count: the block of Threads finds each element as the first after the one before.
template <class T, bool Descending, int Threads, class Index, class Read, class Emit>
__device__ __forceinline__ void select_first(Index length, Index count, Read read, Emit emit) {
  using Element = Ranked<T, Index, Descending>;
  const auto earlier = [](Element a, Element b) { return a.precedes(b) ? a : b; };
  Element previous = {};
  for (Index rank = 0; rank < count; ++rank) {
    Element best = {T(), -1};
#pragma unroll 4
    for (Index k = threadIdx.x; k < length; k += Threads) {
      const Element element = {read(k), k};
      if (rank == 0 || previous.precedes(element)) best = earlier(element, best);
    }
    previous = fold_across<Threads>(best, earlier);
    if (threadIdx.x == 0) emit(rank, previous.position);
  }
}

// For a short row: a thread counts the elements that precede its own, at position.
template <class T, bool Descending, class Index, class Read, class Emit>
__device__ __forceinline__ void rank_element(Index length, Index count, Index position, Read read,
                                             Emit emit) {
  using Element = Ranked<T, Index, Descending>;
  const Element own = {read(position), position};
  Index rank = 0;
  for (Index k = 0; k < length && rank < count; ++k) rank += Element{read(k), k}.precedes(own);
  if (rank < count) emit(rank, position);
}

// Of the first `taken` elements of two sorted runs once they are merged, how many come from a.
template <class Element, class Index>
__device__ __forceinline__ Index share_of_first(const Element* a, Index a_length, const Element* b,
                                                Index b_length, Index taken) {
  Index low = taken > b_length ? taken - b_length : 0, high = minimum(taken, a_length);
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (a[middle].precedes(b[taken - middle - 1])) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// For any length and count: the block of Threads merges runs of twice the width in each pass, from
// one of the row's two copies in scratch to the other. A thread makes the same stretch of every
// pass's result, and searches only for where that starts, so the work is n log n.
template <class T, bool Descending, int Threads, class Position, class Index, class Read,
          class Emit>
__device__ __forceinline__ void merge_row(Index length, Index count, Index row, i64* scratch,
                                          Read read, Emit emit) {
  using Element = Ranked<T, Position, Descending>;
  Element* from = reinterpret_cast<Element*>(scratch) + 2 * row * length;
  Element* to = from + length;
  for (Index k = threadIdx.x; k < length; k += Threads) from[k] = {read(k), Position(k)};
  __syncthreads();

  const Index stretch = (length + Threads - 1) / Threads;
  const Index first = Index(threadIdx.x) * stretch, last = minimum(first + stretch, length);
  for (Index width = 1; width < length; width *= 2) {
    for (Index k = first; k < last;) {
      const Index start = k & -(2 * width);
      const Index a_length = minimum(width, length - start);
      const Index b_length = minimum(width, length - start - a_length);
      const Element *a = from + start, *b = a + a_length;
      Index i = share_of_first(a, a_length, b, b_length, k - start), j = k - start - i;
      for (const Index end = minimum(last, start + a_length + b_length); k < end; ++k) {
        to[k] = j == b_length || (i < a_length && a[i].precedes(b[j])) ? a[i++] : b[j++];
      }
    }
    __syncthreads();
    Element* const merged = to;
    to = from;
    from = merged;
  }
  for (Index rank = threadIdx.x; rank < count; rank += Threads) emit(rank, from[rank].position);
}

}  // namespace aotpack
