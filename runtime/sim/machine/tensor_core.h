// What mma.sync and wgmma share: one warp's 16 rows of a product, 32 bytes deep.
#pragma once

#include <string.h>

#include "kernel/half.h"
#include "machine/state.h"
#include "machine/truncation.h"

namespace sim {

using Floats = float __attribute__((vector_size(32)));

template <Operand Type>
constexpr int kDepth = Type == Operand::kTF32                           ? 8
                       : Type == Operand::kE4M3 || Type == Operand::kS8 ? 32
                                                                        : 16;

// Widens the elements of 16 bytes, which are half of the depth.
template <Operand Type>
inline void widen_chunk(const void* chunk, float* values) {
  if constexpr (Type == Operand::kTF32) {
    unsigned words[4];
    memcpy(words, chunk, 16);
    for (int i = 0; i < 4; ++i) values[i] = float_of(words[i] & ~0x1fffu);
  } else if constexpr (Type == Operand::kE4M3) {
    for (int i = 0; i < 16; ++i)
      values[i] = widen_e4m3(static_cast<const unsigned char*>(chunk)[i]);
  } else if constexpr (Type == Operand::kS8) {
    for (int i = 0; i < 16; ++i) values[i] = static_cast<const signed char*>(chunk)[i];
  } else {
    short __attribute__((vector_size(16))) halves;
    memcpy(&halves, chunk, 16);
#if defined(__F16C__) && !defined(__clang__)
    if constexpr (Type == Operand::kF16) {
      const Floats wide = __builtin_ia32_vcvtph2ps256(halves);
      memcpy(values, &wide, sizeof wide);
      return;
    }
#endif
    for (int i = 0; i < 8; ++i) {
      values[i] = Type == Operand::kF16 ? widen_f16(halves[i]) : widen_bf16(halves[i]);
    }
  }
}

inline void require_whole_warp(Thread* const* lanes, const char* name) {
  for (int i = 0; i < kWarpSize; ++i) {
    if (!lanes[i]) this_worker().fail(Fault::kInstruction, "%s needs all 32 lanes", name);
  }
}

// 16 rows of A, kept by column so that one instruction serves 8 rows.
template <Operand Type>
struct Rows {
  Floats columns[kDepth<Type>][2];

  // Takes the first or second half of a row's k.
  void set(int row, int half, const void* chunk) {
    constexpr int kCount = kDepth<Type> / 2;
    float values[kCount];
    widen_chunk<Type>(chunk, values);
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) columns[half * kCount + i][row / 8][row % 8] = values[i];
  }

  // Lane 4g + q holds word q of four chunks: the first half of rows g and g + 8, then the second.
  template <class Fragments>
  void set_from_registers(Fragments fragments) {
    unsigned chunks[4][8][4];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const unsigned* held = fragments(lane);
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) chunks[r][lane / 4][lane % 4] = held[r];
    }
    for (int r = 0; r < 4; ++r) {
      for (int g = 0; g < 8; ++g) set(r % 2 * 8 + g, r / 2, chunks[r][g]);
    }
  }

  // Adds the product with 8 columns of B, whose elements are b(k, n), to accumulators. Lane 4g + q
  // holds columns 2q and 2q + 1 of row g and then of row g + 8, from accumulators(lane) on.
  // Float holds a sum of 32 products of bytes exactly, and their int accumulators wrap.
  template <class B, class Accumulators>
  void multiply(B b, Accumulators accumulators, Adder adder) const {
    if constexpr (Type == Operand::kTF32 || Type == Operand::kBF16) {
      return add_truncating(columns, b, accumulators, adder);
    }
    for (int first = 0; first < 8; first += 4) {
      Floats sums[4][2] = {};
      for (int k = 0; k < kDepth<Type>; ++k) {
#pragma GCC unroll 4
        for (int n = 0; n < 4; ++n) {
          sums[n][0] += columns[k][0] * b(k, first + n);
          sums[n][1] += columns[k][1] * b(k, first + n);
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) {
        const int g = i / 2, n = i % 2 * 2;
        using Four = float __attribute__((vector_size(16), aligned(4)));
        const Four four = {sums[n][0][g], sums[n + 1][0][g], sums[n][1][g], sums[n + 1][1][g]};
        void* const held = accumulators(4 * g + (first + n) / 2);
        if constexpr (Type == Operand::kS8) {
          for (int j = 0; j < 4; ++j) static_cast<unsigned*>(held)[j] += int(four[j]);
        } else {
          *static_cast<Four*>(held) += four;
        }
      }
    }
  }
};

}  // namespace sim
