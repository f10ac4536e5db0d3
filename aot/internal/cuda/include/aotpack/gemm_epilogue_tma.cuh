// An epilogue whose results leave by TMA, for gemm_wgmma.cuh.
//
// The hooks get pairs of columns, straight from the accumulators' registers. A warp stores its
// strips in parts of 16 rows, through a ring in shared memory that is its own, so it waits for no
// other warp. A part has one box for each output. Config names a PartRing as Parts, and the
// epilogue is given as:
//
//   constexpr OutputBox<f16, 32, false> box{0};
//   store_by_tma(
//       [&](int batch, int m, int n, const Vec<float, 2>& acc, Place place) {
//         box.put(place, to_f16(acc));
//       },
//       [&](int batch, int m, int n, u32 part) { box.write_back(part, y_map, n, m); },
//       y_map)
//
// The first hook is an epilogue as in gemm.cuh, in one step or two, with one more argument. The
// second sends off the boxes of the part that starts at (m, n). The maps' bounds clip them, but
// only to whole 16 bytes, of which the contiguous dimension must therefore consist.
#pragma once

#include "aotpack/gemm_epilogue.cuh"
#include "aotpack/ptx_tma.cuh"

namespace aotpack {

// A part has Columns columns of the product and takes Bytes. A warp's ring has Slots of them.
template <int Columns, int Bytes, int Slots>
struct PartRing {
  static constexpr int kRows = 16, kColumns = Columns, kBytes = Bytes, kSlots = Slots;
  static constexpr int kWarpBytes = Slots * Bytes;
};

// Where in a part the results of one pair of columns belong.
struct Place {
  u8* part;
  u32 row, pair;
};

// One output's share of a part. Its lines are rows or, if Transposed, columns, and are swizzled
// over their whole length.
template <class T, int Columns, bool Transposed>
struct OutputBox {
  u32 offset;  // in the part; the box must start where the swizzle's pattern does

  __device__ __forceinline__ void put(Place place, const Vec<T, 2>& results) const {
    if constexpr (Transposed) {
      store(at(place, 2 * place.pair), Vec<T, 1>{{results[0]}});
      store(at(place, 2 * place.pair + 1), Vec<T, 1>{{results[1]}});
    } else {
      store(at(place, 2 * place.pair), results);
    }
  }

  // For an epilogue that makes one result of each pair.
  __device__ __forceinline__ void put(Place place, T result) const {
    store(at(place, place.pair), Vec<T, 1>{{result}});
  }

  // Coordinates start with the contiguous dimension.
  template <class... Coordinates>
  __device__ __forceinline__ void write_back(u32 part, const TensorMap& map,
                                             Coordinates... start) const {
    ptx::tma_store(part + offset, map, Vec<int, sizeof...(start)>{{int(start)...}});
  }

  __device__ __forceinline__ T* at(Place place, u32 column) const {
    constexpr u32 kLineBytes = (Transposed ? 16 : Columns) * sizeof(T);
    const u32 line = Transposed ? column : place.row, along = Transposed ? place.row : column;
    const u32 plain = line * kLineBytes + along * sizeof(T);
    const u32 swizzled = plain ^ (plain / 128 % (kLineBytes / 16) * 16);
    return reinterpret_cast<T*>(place.part + offset + swizzled);
  }
};

template <class Steps, class WriteBack>
struct TmaHooks {
  Steps steps;
  WriteBack write_back;
};

// Starts fetching the maps, which are those that write_back uses.
template <class Hook, class WriteBack, class... Maps>
__device__ __forceinline__ auto store_by_tma(Hook hook, WriteBack write_back, const Maps&... maps) {
  if (threadIdx.x == 0) (ptx::prefetch(maps), ...);
  return TmaHooks<decltype(in_two_steps(hook)), WriteBack>{in_two_steps(hook), write_back};
}

template <class Steps, class WriteBack>
__device__ __forceinline__ auto in_two_steps(TmaHooks<Steps, WriteBack> hooks) {
  return hooks;
}

// A warp's ring of parts. All its lanes make each call. Groups of stores belong to the thread that
// commits them, and elect_one picks the same one every time.
template <class Parts>
class Staging {
 public:
  __device__ __forceinline__ explicit Staging(u8* memory) : memory_(memory) {}

  // Shared memory must outlast the reads. The writes need no wait: the next grid's wait for this
  // one covers them.
  __device__ __forceinline__ ~Staging() {
    if (ptx::elect_one()) ptx::tma_store_wait<0>();
  }

  // Calls fill(part) in every lane, and then send(address of the part) in one.
  template <class Fill, class Send>
  __device__ __forceinline__ void pass(Fill fill, Send send) {
    u8* const part = memory_ + slot_ * Parts::kBytes;
    if (++slot_ == Parts::kSlots) slot_ = 0;
    // Each pass commits one group, so the one that last read this slot is kSlots back.
    if (ptx::elect_one()) ptx::tma_store_wait<Parts::kSlots - 1>();
    __syncwarp();
    fill(part);
    ptx::fence_async_proxy();
    __syncwarp();
    if (ptx::elect_one()) {
      send(ptx::shared_address(part));
      ptx::tma_store_commit();
    }
  }

 private:
  u8* const memory_;
  u32 slot_ = 0;
};

// Takes WarpEpilogue's place, and its parameters. A box is stored whole, so origin and owned must
// both be corners of parts.
template <class Config, int Strips, int StripPitch, int Columns, int CoverM, int CoverN,
          int Registers, class Hooks>
class TmaEpilogue {
  using Parts = typename Config::Parts;

 public:
  using Sum = SumOf<typename Config::Element>;
  using Accumulators = Sum[Strips][Columns / 2];
  using Scratch = Staging<Parts>;

  __device__ __forceinline__ TmaEpilogue(GemmSize size, TileOrigin origin, TileOrigin owned,
                                         const Hooks& hooks)
      : size_(size), origin_(origin), owned_(owned), hooks_(hooks) {
#pragma unroll
    for (int part = 0; part < kUnroll; ++part) fetch(part, held_[part]);
  }

  __device__ __forceinline__ void finish(const Accumulators& acc, Scratch& staging) {
    // A loop must copy each part's registers, which would be much of a short epilogue.
    constexpr int kTurnsUnrolled = Config::kEpilogueUnroll > 1 ? kParts / kUnroll : 1;
#pragma unroll kTurnsUnrolled
    for (int first = 0; first < kParts; first += kUnroll) finish_from<0>(first, acc, staging);
  }

 private:
  using Fetched = decltype(static_cast<const Hooks*>(nullptr)->steps.fetch(0, 0, 0));
  static constexpr int kWidth = Parts::kColumns;
  static constexpr int kParts = Strips * Columns / kWidth;
  static constexpr int kPairs = kWidth / 8;  // of one lane in one row of a part
  static_assert(Config::kLanes == 2 && Columns % kWidth == 0);

  // A lane has two rows of each part.
  using PartHeld = Held<Fetched>[2][kPairs];
  using PartSums = Vec<Sum, 2>[2][kPairs];
  // With several strips the compiler keeps what their parts have in common, which takes registers.
  static constexpr int kUnroll =
      pieces_in_turn<Config::kEpilogueUnroll, kParts, sizeof(PartHeld) / 4, Registers / Strips>();

  static __device__ __forceinline__ u32 row_of(int i) { return threadIdx.x % 32 / 4 + 8 * i; }
  static __device__ __forceinline__ u32 pair_of(int j) { return threadIdx.x % 4 + 4 * j; }

  __device__ __forceinline__ TileOrigin corner_of(u32 part) const {
    const int strip = part % Strips, across = part / Strips;  // so that strips share a bias
    return {origin_.batch, origin_.m + strip * StripPitch, origin_.n + across * kWidth};
  }

  // A pair out of range fetches for one in range, which saves a branch.
  __device__ __forceinline__ void fetch(int part, PartHeld& held) const {
    const TileOrigin corner = corner_of(part);
#pragma unroll
    for (int k = 0; k < 2 * kPairs; ++k) {
      const int i = k / kPairs, j = k % kPairs;
      const int m = corner.m + row_of(i), n = corner.n + 2 * pair_of(j);
      const Fetched fetched =
          hooks_.steps.fetch(corner.batch, in_range<CoverM>(m, size_.m) ? m : size_.m - 1,
                             in_range<CoverN>(n, size_.n) ? n : 0);
      memcpy(&held[i][j], &fetched, sizeof fetched);
    }
  }

  // Copies whichever of Part, Part + kUnroll, ... is wanted. Registers have no run-time index, and
  // the compiler would make one of these branches if it could see through them.
  template <int Part>
  static __device__ __forceinline__ void take(int wanted, const Accumulators& acc, PartSums& sums) {
    if constexpr (Part + kUnroll < kParts) {
      if (wanted != Part) return take<Part + kUnroll>(wanted, acc, sums);
    }
    const Sum* from = acc[Part % Strips] + Part / Strips * kWidth / 2;
#pragma unroll
    for (int k = 0; k < 4 * kPairs; ++k) {
      sums[k / 2 % 2][k / 4][k % 2] = bit_cast<Sum>(ptx::opaque(bit_cast<u32>(from[k])));
    }
  }

  // What is out of range never reaches the hook, which could take it for an overflow.
  __device__ __forceinline__ void fill(u8* part, TileOrigin corner, const PartSums& sums,
                                       const PartHeld& held) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int m = corner.m + row_of(i);
      if (!in_range<Parts::kRows>(m, size_.m)) continue;
#pragma unroll
      for (int j = 0; j < kPairs; ++j) {
        const int n = corner.n + 2 * pair_of(j);
        if (!in_range<kWidth>(n, size_.n)) continue;
        hooks_.steps.finish(corner.batch, m, n, sums[i][j], held[i][j].open(),
                            Place{part, row_of(i), pair_of(j)});
      }
    }
  }

  // Finishes parts first + I to first + kUnroll - 1, and starts the fetches of the next turn.
  template <int I>
  __device__ __forceinline__ void finish_from(int first, const Accumulators& acc,
                                              Scratch& staging) {
    const TileOrigin corner = corner_of(first + I);
    if (owns<CoverM>(corner.m, owned_.m, size_.m) & owns<CoverN>(corner.n, owned_.n, size_.n)) {
      PartSums sums;
      take<I>(first + I, acc, sums);
      staging.pass([&](u8* part) { fill(part, corner, sums, held_[I]); },
                   [&](u32 part) { hooks_.write_back(corner.batch, corner.m, corner.n, part); });
    }
    if (first + kUnroll < kParts) fetch(first + I + kUnroll, held_[I]);
    if constexpr (I + 1 < kUnroll) finish_from<I + 1>(first, acc, staging);
  }

  const GemmSize size_;
  const TileOrigin origin_, owned_;
  const Hooks& hooks_;
  PartHeld held_[kUnroll];
};

}  // namespace aotpack
