// What the CUDA compiler gives a kernel without any header, in plain C++.
#pragma once

#include "abi.h"
#include "libdevice.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
// A host thread runs one block at a time.
#define __shared__ static thread_local

// What "extern __shared__ T name[]" is rewritten to. It is valid only inside a function.
#define SIM_DYNAMIC_SHARED(name, ...) \
  auto* const name = reinterpret_cast<__VA_ARGS__*>(::sim::running().block->dynamic_shared)

// A GPU would go quietly wrong where an assumption is false.
#define __builtin_assume(condition) ((condition) ? void() : __builtin_trap())

#define threadIdx (::sim::running().thread_idx)
#define blockIdx (::sim::running().block->block_idx)
#define blockDim (::sim::running().block->block_dim)
#define gridDim (::sim::running().block->grid_dim)

constexpr int warpSize = 32;

using dim3 = sim::Dim3;
using size_t = __SIZE_TYPE__;
extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;

inline void __syncthreads() { sim::instructions().barrier(0, 0, true); }
static inline int __syncthreads_and(int holds) {
  __shared__ bool all;
  __syncthreads();  // Every thread has read the last answer.
  all = true;
  __syncthreads();
  all &= holds != 0;
  __syncthreads();
  return all;
}
inline void __syncwarp(unsigned = ~0u) { sim::instructions().sync_warp(); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
[[noreturn]] inline void __trap() { __builtin_trap(); }

namespace sim {

template <class To, class From>
inline To reinterpret(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Keeps a parameter out of deduction, so that it converts as it would for CUDA's overloads.
template <class T>
struct Exactly {
  using Type = T;
};

template <class T, class Update>
inline T atomic_update(T* address, Update update) {
  T seen, next;
  __atomic_load(address, &seen, __ATOMIC_RELAXED);
  do {
    next = update(seen);
  } while (
      !__atomic_compare_exchange(address, &seen, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  return seen;
}

template <class T>
inline T shuffle_from(T value, int source_lane) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (unsigned& word : words) word = instructions().shuffle(word, source_lane);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}

}  // namespace sim

// Each takes a value from the lane at source in its group of width lanes, or keeps its own if that
// is outside the group. Whatever the mask, every lane that has not exited must take part.
#define SIM_SHUFFLE(name, source)                                                         \
  template <class T>                                                                      \
  inline T name(unsigned, T value, int operand, int width = warpSize) {                   \
    const int own = sim::running().lane % width, first = sim::running().lane - own;       \
    const int place = source;                                                             \
    return sim::shuffle_from(value, first + (place >= 0 && place < width ? place : own)); \
  }
SIM_SHUFFLE(__shfl_sync, operand&(width - 1))
SIM_SHUFFLE(__shfl_up_sync, own - operand)
SIM_SHUFFLE(__shfl_down_sync, own + operand)
SIM_SHUFFLE(__shfl_xor_sync, ((first + own) ^ operand) - first)
#undef SIM_SHUFFLE

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return sim::instructions().ballot(vote != 0) & mask;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline unsigned __reduce_min_sync(unsigned, unsigned x) { return sim::instructions().least(x); }

#define SIM_VECTORS(name, T)                                 \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SIM_VECTORS(float, float)
SIM_VECTORS(int, int)
SIM_VECTORS(uint, unsigned)
#undef SIM_VECTORS

inline int __float_as_int(float x) { return sim::reinterpret<int>(x); }
inline unsigned __float_as_uint(float x) { return sim::reinterpret<unsigned>(x); }
inline float __int_as_float(int x) { return sim::reinterpret<float>(x); }
inline float __uint_as_float(unsigned x) { return sim::reinterpret<float>(x); }
inline long long __double_as_longlong(double x) { return sim::reinterpret<long long>(x); }
inline double __longlong_as_double(long long x) { return sim::reinterpret<double>(x); }

// Loads and stores with a hint for the caches.
#define SIM_ACCESS(load, store)            \
  template <class T>                       \
  inline T load(const T* address) {        \
    return *address;                       \
  }                                        \
  template <class T>                       \
  inline void store(T* address, T value) { \
    *address = value;                      \
  }
SIM_ACCESS(__ldg, __stwb)
SIM_ACCESS(__ldcg, __stcg)
SIM_ACCESS(__ldcs, __stcs)
SIM_ACCESS(__ldcv, __stwt)
#undef SIM_ACCESS

template <class T>
inline T atomicCAS(T* address, typename sim::Exactly<T>::Type expected,
                   typename sim::Exactly<T>::Type desired) {
  return sim::atomic_update(address, [=](T old) { return old == expected ? desired : old; });
}

#define SIM_ATOMIC(name, result)                                          \
  template <class T>                                                      \
  inline T name(T* address, typename sim::Exactly<T>::Type value) {       \
    return sim::atomic_update(address, [=](T old) { return T(result); }); \
  }
SIM_ATOMIC(atomicAdd, old + value)
SIM_ATOMIC(atomicSub, old - value)
SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
SIM_ATOMIC(atomicXor, old ^ value)
SIM_ATOMIC(atomicExch, value)
SIM_ATOMIC(atomicMin, min(old, value))
SIM_ATOMIC(atomicMax, max(old, value))
SIM_ATOMIC(atomicAnd, old& value)
SIM_ATOMIC(atomicOr, old | value)
#undef SIM_ATOMIC
