// The updates of a scatter.
#pragma once

#include "aotpack/reduce.cuh"

namespace aotpack {

template <class Word, class T, class Fold>
__device__ __forceinline__ void swap_until_it_holds(T* address, T value, Fold fold) {
  Word* word = reinterpret_cast<Word*>(address);
  for (Word expected = *word;;) {
    const Word found =
        atomicCAS(word, expected, bit_cast<Word>(fold(bit_cast<T>(expected), value)));
    if (found == expected) return;
    expected = found;
  }
}

// T has 4 or 8 bytes.
template <class T, class Fold>
__device__ __forceinline__ void update_atomically(T* address, T value, Fold fold) {
  if constexpr (kSameType<Fold, Add> && (kIsFloat<T> || sizeof(T) == 4)) {
    atomicAdd(address, value);
  } else if constexpr (kSameType<Fold, Add>) {
    atomicAdd(reinterpret_cast<u64*>(address), u64(value));
  } else if constexpr (kSameType<Fold, Max> && kSameType<T, i32>) {
    atomicMax(address, value);
  } else if constexpr (sizeof(T) == 4) {
    swap_until_it_holds<u32>(address, value, fold);
  } else {
    swap_until_it_holds<u64>(address, value, fold);
  }
}

}  // namespace aotpack
