// Hands a warp's tensor-core accumulators to the epilogue.
//
// A lane holds pairs of columns, where the epilogue wants runs of kLanes. So the accumulators pass,
// one chunk of 16 rows and up to 32 columns at a time, through shared memory that is the warp's
// own.
#pragma once

#include "aotpack/gemm_rows.cuh"

namespace aotpack {

constexpr int kChunkBytes = 16 * 32 * sizeof(float);

// What a fetch returned, as whole words. Were narrow elements split at once, the warp would wait
// for their loads.
template <class Fetched>
struct Held {
  u32 words[ceil_div(sizeof(Fetched), 4)];

  __device__ __forceinline__ Fetched open() const {
    Held copy = *this;
#pragma unroll
    for (u32& word : copy.words) word = ptx::opaque(word);
    Fetched fetched;
    memcpy(&fetched, &copy, sizeof fetched);
    return fetched;
  }
};

// The most pieces, up to Limit, that divide Count and whose fetches, of Each registers, fit.
template <int Limit, int Count, int Each, int Registers>
__device__ constexpr int pieces_in_turn() {
  if constexpr (Limit == 1 || (Count % Limit == 0 && Limit * Each <= Registers)) {
    return Limit;
  } else {
    return pieces_in_turn<Limit - 1, Count, Each, Registers>();
  }
}

// The warp has Strips strips, StripPitch rows apart, each of 16 rows and Columns columns. Together
// the warps cover tiles of CoverM x CoverN. Registers is what it may spend on fetching ahead.
template <class Config, int Strips, int StripPitch, int Columns, int CoverM, int CoverN,
          int Registers, class Hooks>
class WarpEpilogue {
 public:
  using Sum = SumOf<typename Config::Element>;
  using Accumulators = Sum[Strips][Columns / 2];
  using Scratch = u8*;  // kChunkBytes of shared memory

  // Finds the rows' values, and starts the first chunks' fetches. The warp's accumulators start at
  // origin, but those before owned belong to another tile.
  __device__ __forceinline__ WarpEpilogue(GemmSize size, TileOrigin origin, TileOrigin owned,
                                          const Hooks& hooks)
      : size_(size), origin_(hiding_row(origin)), owned_(owned), hooks_(hooks) {
#pragma unroll
    for (int i = 0; i < Strips * kGroups; ++i) {
      const int strip = i / kGroups, group = i % kGroups, m = m_of(strip * kChunksAcross, group);
      rows_.find(hooks_, strip, group, origin_.batch, has_row(m, group) ? m : size_.m - 1);
    }
#pragma unroll
    for (int chunk = 0; chunk < kUnroll; ++chunk) fetch(chunk, held_[chunk]);
  }

  __device__ __forceinline__ bool idle() const {
    const int last_m = origin_.m + (Strips - 1) * StripPitch + 15;
    return !in_range<CoverM>(origin_.m, size_.m) | (size_.m % CoverM != 0 && last_m < owned_.m);
  }

  __device__ __forceinline__ void finish(const Accumulators& acc, Scratch scratch) {
    if (idle()) return;
#pragma unroll 1
    for (int first = 0; first < kChunks; first += kUnroll) finish_from<0>(first, acc, scratch);
  }

 private:
  using Fetched = decltype(static_cast<const Hooks*>(nullptr)->fetch(0, 0, 0));
  static constexpr int kLanes = Config::kLanes;
  static constexpr int kWidth = Columns % 32 == 0 ? 32 : Columns & -Columns;
  static constexpr int kChunksAcross = Columns / kWidth, kChunks = Strips * kChunksAcross;
  static constexpr int kGroupsAcross = kWidth / kLanes, kRowsAtOnce = 32 / kGroupsAcross;
  static constexpr int kGroups = ceil_div(16, kRowsAtOnce);  // of one lane in one chunk

  using ChunkHeld = Held<Fetched>[kGroups];
  static constexpr int kUnroll =
      pieces_in_turn<Config::kEpilogueUnroll, kChunks, sizeof(ChunkHeld) / 4, Registers>();

  // If the compiler knew the first row's low bits, it would work out each row's address anew.
  static __device__ __forceinline__ TileOrigin hiding_row(TileOrigin origin) {
    return {origin.batch, int(ptx::opaque(origin.m)), origin.n};
  }

  static __device__ __forceinline__ u32 lane() { return threadIdx.x % 32; }
  static __device__ __forceinline__ u32 row_of(int group) {
    return lane() / kGroupsAcross + group * kRowsAtOnce;
  }
  static __device__ __forceinline__ u32 column() { return lane() % kGroupsAcross * kLanes; }

  __device__ __forceinline__ int m_of(u32 chunk, int group) const {
    return origin_.m + (Strips == 1 ? 0 : chunk / kChunksAcross * StripPitch) + row_of(group);
  }
  __device__ __forceinline__ int n_of(u32 chunk) const {
    return origin_.n + (Strips == 1 ? chunk : chunk % kChunksAcross) * kWidth + column();
  }

  // The offset of an element in the scratch. The swizzle keeps both the writes of pairs and the
  // reads of runs free of bank conflicts.
  static __device__ __forceinline__ u32 offset(u32 row, u32 column) {
    return row * 128 + (column * 4 ^ (row % 4 * 32 + row % 2 * 16));
  }

  // Writes whichever of Chunk, Chunk + kUnroll, ... is wanted. Registers have no run-time index,
  // and the compiler would turn a loop of these branches into one.
  template <int Chunk>
  static __device__ __forceinline__ void write(int wanted, const Accumulators& acc, u8* scratch) {
    if constexpr (Chunk + kUnroll < kChunks) {
      if (wanted != Chunk) return write<Chunk + kUnroll>(wanted, acc, scratch);
    }
    const Sum* from = acc[Chunk / kChunksAcross] + Chunk % kChunksAcross * kWidth / 2;
    const u32 own = offset(lane() / 4, lane() % 4 * 2);
#pragma unroll
    for (int j = 0; j < kWidth / 8; ++j) {
      Sum* upper = reinterpret_cast<Sum*>(scratch + (own ^ 32 * j));
      store(upper, Vec<Sum, 2>{{from[4 * j], from[4 * j + 1]}});
      store(upper + 8 * 32, Vec<Sum, 2>{{from[4 * j + 2], from[4 * j + 3]}});
    }
  }

  static __device__ __forceinline__ Vec<Sum, kLanes> read(const u8* scratch, int group) {
    constexpr int kRun = kLanes < 4 ? kLanes : 4;
    const u32 own = offset(row_of(0) % 16, column()), step = offset(group * kRowsAtOnce, 0);
    Vec<Vec<Sum, kRun>, kLanes / kRun> runs;
#pragma unroll
    for (int j = 0; j < kLanes / kRun; ++j) {
      const u8* from = scratch + (own ^ step % 128 ^ 16 * j) + step / 128 * 128;
      runs[j] = load<kRun>(reinterpret_cast<const Sum*>(from));
    }
    return bit_cast<Vec<Sum, kLanes>>(runs);
  }

  // A group out of range fetches for one in range, which saves a branch.
  __device__ __forceinline__ void fetch(int chunk, ChunkHeld& held) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int m = m_of(chunk, group), n = n_of(chunk);
      const Fetched fetched = hooks_.fetch(origin_.batch, has_row(m, group) ? m : size_.m - 1,
                                           in_range<CoverN>(n, size_.n) ? n : 0);
      memcpy(&held[group], &fetched, sizeof fetched);
    }
  }

  // Finishes chunks first + I to first + kUnroll - 1, and starts the fetches of the next turn.
  template <int I>
  __device__ __forceinline__ void finish_from(int first, const Accumulators& acc, u8* scratch) {
    const int chunk = first + I;
    __syncwarp();
    write<I>(chunk, acc, scratch);
    __syncwarp();
    Vec<Sum, kLanes> runs[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) runs[group] = read(scratch, group);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int m = m_of(chunk, group), n = n_of(chunk);
      const bool present = has_row(m, group) & in_range<CoverN>(n, size_.n) & owns(m, n);
      finish_group(hooks_, origin_.batch, m, n, present, [&] {
        return rows_.finish(hooks_, chunk / kChunksAcross, group, origin_.batch, m, n, runs[group],
                            held_[I][group].open());
      });
    }
    if (first + kUnroll < kChunks) fetch(chunk + kUnroll, held_[I]);
    if constexpr (I + 1 < kUnroll) finish_from<I + 1>(first, acc, scratch);
  }

  __device__ __forceinline__ bool owns(int m, int n) const {
    return ((size_.m % CoverM == 0) | (m >= owned_.m)) &
           ((size_.n % CoverN == 0) | (n >= owned_.n));
  }

  // The narrowest chunks have fewer groups than a warp has lanes.
  __device__ __forceinline__ bool has_row(int m, int group) const {
    return (kRowsAtOnce <= 16 || row_of(group) < 16) & in_range<CoverM>(m, size_.m);
  }

  const GemmSize size_;
  const TileOrigin origin_, owned_;
  const Hooks& hooks_;
  ChunkHeld held_[kUnroll];
  RowValues<Hooks, Strips, kGroups> rows_;
};

}  // namespace aotpack
