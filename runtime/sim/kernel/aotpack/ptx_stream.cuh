// The twin of aotpack/ptx_stream.cuh.
#pragma once

#include "aotpack/ptx_mma.cuh"

namespace aotpack::ptx {

inline u64 evict_first() { return 0; }

template <int Bytes>
void cp_async_under(u64, u32 shared, const void* source) {
  require_aligned<Bytes>(source);
  sim::instructions().cp_async(shared, source, Bytes);
}

inline u32 permute_bytes(u32 low, u32 high, u32 selector) {
  const u64 bytes = u64(high) << 32 | low;
  u32 word = 0;
  for (int i = 0; i < 4; ++i) word |= u32(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return word;
}

inline u32 and_or(u32 word, u32 mask, u32 bits) { return (word & mask) | bits; }

// It rounds twice, which makes no difference to its uses: exact results, and rough bounds.
template <class Half>
u32 fma_pairs(u32 a, u32 b, u32 c) {
  const auto lane = [](u32 pair, int i) { return to_float(Half{u16(pair >> 16 * i)}); };
  Vec<float, 2> sums;
  for (int i = 0; i < 2; ++i) sums[i] = lane(a, i) * lane(b, i) + lane(c, i);
  return bit_cast<u32>(narrow<Half>(sums));
}

}  // namespace aotpack::ptx
