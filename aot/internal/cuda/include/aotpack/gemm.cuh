// What the matrix-product templates share: the problem, and the order of its output tiles.
//
// Each template computes C[b][m][n] = sum over k of A[b][m][k] * B[b][k][n] and hands C to a hook:
//
//   epilogue(int batch, int m, int n, const Vec<Accumulator, Config::kLanes>& acc)
//
// acc holds columns n to n + kLanes - 1, and n is a multiple of kLanes, which is 1, 2, 4 or 8 and
// must divide size.n. The hook is called once for each such group in range, and for no other. Lanes
// of a warp get neighbouring groups, so the hook's own loads and stores coalesce.
//
// An epilogue that loads anything should be given as fetch_ahead(fetch, finish). A product
// with terms that are only padding takes one more hook, which gemm_padding.cuh describes.
// gemm_rows.cuh has the hooks of epilogues that fold along rows.
//
// The templates wait for the prior grid and release the next one themselves.
#pragma once

#include "aotpack/prelude.cuh"

namespace aotpack {

// Where 16 bytes of an operand are. If they are not present they are zeros, whatever the address.
struct Source {
  const void* address;
  bool present;

  __device__ __forceinline__ Source(const void* address, bool present = true)
      : address(address), present(present) {}
};

template <class T>
constexpr bool kIsAddress = kSameType<T, Source>;
template <class T>
constexpr bool kIsAddress<T*> = true;

// batch, m and n are at least 1. Everything is inlined, so pass literals wherever sizes are known.
struct GemmSize {
  int batch, m, n, k;
};

// The type in which tensor cores add up products of Element.
template <class Element>
struct Summed {
  using Type = float;
};
template <>
struct Summed<i8> {
  using Type = i32;
};
template <class Element>
using SumOf = typename Summed<Element>::Type;

// The first element of an output tile.
struct TileOrigin {
  int batch, m, n;
};

// An epilogue in two steps, so that a template can start its loads long before it needs them:
//
//   fetch(int batch, int m, int n)             returns what it loaded, and has no other effect
//   finish(int batch, int m, int n, acc, fetched)
//
// fetch is called only in range, but may be called for a group more than once.
template <class Fetch, class Finish>
struct Epilogue {
  Fetch fetch;
  Finish finish;
};

template <class Fetch, class Finish>
__device__ __forceinline__ Epilogue<Fetch, Finish> fetch_ahead(Fetch fetch, Finish finish) {
  return {fetch, finish};
}

template <class Fetch, class Finish>
__device__ __forceinline__ auto in_two_steps(Epilogue<Fetch, Finish> epilogue) {
  return epilogue;
}

template <class Hook>
struct OneStepEpilogue {
  Hook hook;

  __device__ __forceinline__ bool fetch(int, int, int) const { return false; }

  template <class Accumulators, class... More>
  __device__ __forceinline__ auto finish(int batch, int m, int n, const Accumulators& acc, bool,
                                         More... more) const {
    return hook(batch, m, n, acc, more...);
  }
};

template <class Hook>
__device__ __forceinline__ OneStepEpilogue<Hook> in_two_steps(Hook hook) {
  return {hook};
}

template <int TileM, int TileN>
__device__ __forceinline__ int tile_count(GemmSize size) {
  return size.batch * ceil_div(size.m, TileM) * ceil_div(size.n, TileN);
}

// Tiles are numbered down the columns of one band of rows after another, so that those in flight
// together cover a squarish patch and share their operands in L2.
template <int TileM, int TileN>
__device__ __forceinline__ TileOrigin tile_origin(GemmSize size, u32 index) {
  constexpr u32 kBandTiles = TileM < 2048 ? 2048 / TileM : 1;
  const u32 rows = ceil_div(size.m, TileM);
  const u32 columns = ceil_div(size.n, TileN);
  const u32 batch = size.batch == 1 ? 0 : index / (rows * columns);
  const u32 in_batch = index - batch * rows * columns;
  // The first case of each is for literal sizes, and spares them a division at run time.
  const u32 band_start = rows <= kBandTiles ? 0 : in_batch / (kBandTiles * columns) * kBandTiles;
  const u32 band_rows = rows % kBandTiles == 0 ? kBandTiles : min(rows - band_start, kBandTiles);
  const u32 in_band = in_batch - band_start * columns;
  return {int(batch), int(band_start + in_band % band_rows) * TileM,
          int(in_band / band_rows) * TileN};
}

// index < extent, for an index inside a tile that starts in range. It costs nothing when extent is
// a literal that whole tiles cover.
template <int Tile>
__device__ __forceinline__ bool in_range(int index, int extent) {
  return (extent % Tile == 0) | (index < extent);
}

// Whether an index is in range, and not before the first that a tile owns.
template <int Tile>
__device__ __forceinline__ bool owns(int index, int first, int extent) {
  return (extent % Tile == 0) | ((index >= first) & (index < extent));
}

// Length neighbouring indices from a multiple of Length. In place of any that is not below extent
// it has one that is. They stay neighbours where they can, so that they share their loads.
template <int Length>
class Run {
 public:
  __device__ __forceinline__ Run(int first, int extent) : first_(first), extent_(extent) {}

  __device__ __forceinline__ bool has(int i) const {
    return (extent_ % Length == 0 ? first_ : first_ + i) < extent_;
  }

  __device__ __forceinline__ int operator[](int i) const {
    return extent_ % Length == 0 ? (has(0) ? first_ : 0) & -Length | i : has(i) ? first_ + i : 0;
  }

 private:
  const int first_, extent_;
};

}  // namespace aotpack
