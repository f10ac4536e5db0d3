// The twin of aotpack/ptx_wgmma.cuh.
#pragma once

#include "aotpack/ptx_mma.cuh"

namespace aotpack::ptx {

template <int Registers>
void shrink_registers() {}
template <int Registers>
void grow_registers() {}
template <class Registers>
void pin_registers(Registers&) {}

inline void wgmma_fence() {}
inline void wgmma_commit() { sim::instructions().wgmma_commit(); }

template <int Pending>
void wgmma_wait() {
  sim::instructions().wgmma_wait(Pending);
}

template <class Element, bool TransposeA, bool TransposeB, class Sum, int Count>
void wgmma(Sum (&d)[Count], u64 a, u64 b, bool accumulate) {
  static_assert(kSameType<Element, i8> == kSameType<Sum, i32>);
  sim::instructions().wgmma(
      {d, a, b, kOperand<Element>, 2 * Count, TransposeA, TransposeB, accumulate});
}

template <class Element, bool TransposeB, int Count>
void wgmma(float (&d)[Count], const Vec<u32, 4>& a, u64 b, bool accumulate) {
  sim::instructions().wgmma({d,
                             0,
                             b,
                             kOperand<Element>,
                             2 * Count,
                             false,
                             TransposeB,
                             accumulate,
                             true,
                             {a[0], a[1], a[2], a[3]}});
}

}  // namespace aotpack::ptx
