// The warpgroup instructions of sm_90a. All four warps of a warpgroup must call each of them.
#pragma once

#include "aotpack/ptx_mma.cuh"

namespace aotpack::ptx {

// These move registers between a block's warpgroups. The count is a thread's, and a multiple of 8.
template <int Registers>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Keeps the compiler from moving a use of the accumulators across this point.
template <int Count>
__device__ __forceinline__ void pin_registers(float (&d)[Count]) {
#pragma unroll
  for (float& x : d) asm volatile("" : "+f"(x));
}

template <class Word, int Count>
__device__ __forceinline__ void pin_registers(Word (&d)[Count]) {
#pragma unroll
  for (Word& x : d) asm volatile("" : "+r"(x));
}

// Keeps the compiler from working out ahead, and holding, all that follows from a descriptor.
__device__ __forceinline__ void pin_registers(u64& descriptor) {
  asm volatile("" : "+l"(descriptor));
}

// Orders this thread's use of the accumulators before the products that follow.
__device__ __forceinline__ void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the last Pending committed groups.
template <int Pending>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The instruction names each of its N / 2 accumulators, so each N needs its own text.
// clang-format off
#define AOTPACK_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define AOTPACK_NAMES_32 AOTPACK_NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define AOTPACK_NAMES_48 AOTPACK_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define AOTPACK_NAMES_64 AOTPACK_NAMES_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define AOTPACK_NAMES_80 AOTPACK_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define AOTPACK_NAMES_96 AOTPACK_NAMES_64 \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define AOTPACK_NAMES_112 AOTPACK_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define AOTPACK_NAMES_128 AOTPACK_NAMES_96 \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define AOTPACK_NAMES_144 AOTPACK_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define AOTPACK_NAMES_160 AOTPACK_NAMES_128 \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define AOTPACK_NAMES_176 AOTPACK_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define AOTPACK_NAMES_192 AOTPACK_NAMES_160 \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define AOTPACK_NAMES_208 AOTPACK_NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define AOTPACK_NAMES_224 AOTPACK_NAMES_192 \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define AOTPACK_NAMES_256 AOTPACK_NAMES_224 \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define AOTPACK_BIND_8(as, i) as(d[i]), as(d[i + 1]), as(d[i + 2]), as(d[i + 3])
#define AOTPACK_BIND_16(as, i) AOTPACK_BIND_8(as, i), AOTPACK_BIND_8(as, i + 4)
#define AOTPACK_BIND_32(as, i) AOTPACK_BIND_16(as, i), AOTPACK_BIND_16(as, i + 8)
#define AOTPACK_BIND_48(as, i) AOTPACK_BIND_32(as, i), AOTPACK_BIND_16(as, i + 16)
#define AOTPACK_BIND_64(as, i) AOTPACK_BIND_32(as, i), AOTPACK_BIND_32(as, i + 16)
#define AOTPACK_BIND_80(as, i) AOTPACK_BIND_64(as, i), AOTPACK_BIND_16(as, i + 32)
#define AOTPACK_BIND_96(as, i) AOTPACK_BIND_64(as, i), AOTPACK_BIND_32(as, i + 32)
#define AOTPACK_BIND_112(as, i) AOTPACK_BIND_96(as, i), AOTPACK_BIND_16(as, i + 48)
#define AOTPACK_BIND_128(as, i) AOTPACK_BIND_64(as, i), AOTPACK_BIND_64(as, i + 32)
#define AOTPACK_BIND_144(as, i) AOTPACK_BIND_128(as, i), AOTPACK_BIND_16(as, i + 64)
#define AOTPACK_BIND_160(as, i) AOTPACK_BIND_128(as, i), AOTPACK_BIND_32(as, i + 64)
#define AOTPACK_BIND_176(as, i) AOTPACK_BIND_160(as, i), AOTPACK_BIND_16(as, i + 80)
#define AOTPACK_BIND_192(as, i) AOTPACK_BIND_160(as, i), AOTPACK_BIND_32(as, i + 80)
#define AOTPACK_BIND_208(as, i) AOTPACK_BIND_192(as, i), AOTPACK_BIND_16(as, i + 96)
#define AOTPACK_BIND_224(as, i) AOTPACK_BIND_192(as, i), AOTPACK_BIND_32(as, i + 96)
#define AOTPACK_BIND_256(as, i) AOTPACK_BIND_224(as, i), AOTPACK_BIND_32(as, i + 112)

#define AOTPACK_WGMMA_OF(K, type, N, add, operands, ...)                                           \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #add ", 0;"                                      \
               "wgmma.mma_async.sync.aligned.m64n" #N "k" #K ".f32." #type "." #type               \
               " {" AOTPACK_NAMES_##N "}, " operands "; }"                                         \
               : AOTPACK_BIND_##N("+f", 0)                                                         \
               : "r"(int(accumulate)), "l"(b), "n"(int(TransposeB)), __VA_ARGS__)

#define AOTPACK_WGMMA_HALF(...)                                                                    \
  if constexpr (kSameType<Element, f16>) AOTPACK_WGMMA_OF(16, f16, __VA_ARGS__);                   \
  else AOTPACK_WGMMA_OF(16, bf16, __VA_ARGS__)

// The arguments after N number the operands that follow the accumulators.
#define AOTPACK_WGMMA(N, add, B, TB, A0, A1, A2, A3)                                               \
  template <class Element, bool TransposeA, bool TransposeB>                                       \
  __device__ __forceinline__ void wgmma(float (&d)[N / 2], u64 a, u64 b, bool accumulate) {        \
    if constexpr (kSameType<Element, e4m3>) {                                                      \
      static_assert(!TransposeA && !TransposeB);                                                   \
      AOTPACK_WGMMA_OF(32, e4m3, N, add, "%" #A0 ", %" #B ", p, 1, 1", "l"(a));                    \
    } else {                                                                                       \
      AOTPACK_WGMMA_HALF(N, add, "%" #A0 ", %" #B ", p, 1, 1, %" #A1 ", %" #TB,                    \
                         "l"(a), "n"(int(TransposeA)));                                            \
    }                                                                                              \
  }                                                                                                \
  template <class Element, bool TransposeA, bool TransposeB>                                       \
  __device__ __forceinline__ void wgmma(i32 (&d)[N / 2], u64 a, u64 b, bool accumulate) {          \
    static_assert(kSameType<Element, i8> && !TransposeA && !TransposeB);                           \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #add ", 0;"                                    \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k32.s32.s8.s8"                            \
                 " {" AOTPACK_NAMES_##N "}, %" #B ", %" #TB ", p; }"                               \
                 : AOTPACK_BIND_##N("+r", 0)                                                       \
                 : "r"(int(accumulate)), "l"(a), "l"(b));                                          \
  }                                                                                                \
  template <class Element, bool TransposeB>                                                        \
  __device__ __forceinline__ void wgmma(float (&d)[N / 2], const Vec<u32, 4>& a, u64 b,            \
                                        bool accumulate) {                                         \
    AOTPACK_WGMMA_HALF(N, add,                                                                     \
                       "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B ", p, 1, 1, %" #TB,        \
                       "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                \
  }

// Starts d = a * b + (accumulate ? d : 0), where a and b describe 64 rows and N columns in shared
// memory, 32 bytes deep and K-major unless transposed. Warp w holds rows 16w to 16w + 15 as N / 8 of
// mma's accumulators. It may hold its rows of a 16-bit a too, as mma does.
#define AOTPACK_WGMMA_16 AOTPACK_WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
#define AOTPACK_WGMMA_32 AOTPACK_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
#define AOTPACK_WGMMA_48 AOTPACK_WGMMA(48, 24, 25, 26, 27, 28, 29, 30)
#define AOTPACK_WGMMA_64 AOTPACK_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
#define AOTPACK_WGMMA_80 AOTPACK_WGMMA(80, 40, 41, 42, 43, 44, 45, 46)
#define AOTPACK_WGMMA_96 AOTPACK_WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
#define AOTPACK_WGMMA_112 AOTPACK_WGMMA(112, 56, 57, 58, 59, 60, 61, 62)
#define AOTPACK_WGMMA_128 AOTPACK_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
#define AOTPACK_WGMMA_144 AOTPACK_WGMMA(144, 72, 73, 74, 75, 76, 77, 78)
#define AOTPACK_WGMMA_160 AOTPACK_WGMMA(160, 80, 81, 82, 83, 84, 85, 86)
#define AOTPACK_WGMMA_176 AOTPACK_WGMMA(176, 88, 89, 90, 91, 92, 93, 94)
#define AOTPACK_WGMMA_192 AOTPACK_WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
#define AOTPACK_WGMMA_208 AOTPACK_WGMMA(208, 104, 105, 106, 107, 108, 109, 110)
#define AOTPACK_WGMMA_224 AOTPACK_WGMMA(224, 112, 113, 114, 115, 116, 117, 118)
#define AOTPACK_WGMMA_256 AOTPACK_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)

// Reading all widths takes a tenth of a kernel's compilation, so a build names those that it needs.
#ifdef AOTPACK_WGMMA_WIDTHS
AOTPACK_WGMMA_WIDTHS
#else
AOTPACK_WGMMA_16 AOTPACK_WGMMA_32 AOTPACK_WGMMA_48 AOTPACK_WGMMA_64 AOTPACK_WGMMA_80
AOTPACK_WGMMA_96 AOTPACK_WGMMA_112 AOTPACK_WGMMA_128 AOTPACK_WGMMA_144 AOTPACK_WGMMA_160
AOTPACK_WGMMA_176 AOTPACK_WGMMA_192 AOTPACK_WGMMA_208 AOTPACK_WGMMA_224 AOTPACK_WGMMA_256
#endif
// clang-format on

}  // namespace aotpack::ptx
