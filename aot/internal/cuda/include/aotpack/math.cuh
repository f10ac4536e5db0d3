// The scalar functions that C++ lacks, or defines otherwise than ONNX does.
#pragma once

#include "aotpack/prelude.cuh"

namespace aotpack {

template <class T>
constexpr bool kIsFloat = kSameType<T, float> || kSameType<T, double>;
template <class T>
constexpr bool kIsHalf = kSameType<T, f16> || kSameType<T, bf16>;

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7f800000); }
__device__ __forceinline__ float not_a_number() { return __uint_as_float(0x7fffffff); }

// NaN wins.
template <class T>
__device__ __forceinline__ T minimum(T a, T b) {
  if constexpr (kSameType<T, float>) return ptx::min_nan(a, b);
  return a < b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T maximum(T a, T b) {
  if constexpr (kSameType<T, float>) return ptx::max_nan(a, b);
  return a > b || a != a ? a : b;
}

__device__ __forceinline__ void assume([[maybe_unused]] bool condition) {
#ifdef __CUDACC__
  __builtin_assume(condition);
#endif
}

// Index arithmetic rounds down, and gives 0 for a divisor of 0.
template <class T>
__device__ __forceinline__ T floor_div(T a, T b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class T>
__device__ __forceinline__ T floor_mod(T a, T b) {
  return b == 0 ? 0 : a - floor_div(a, b) * b;
}

// The division of integer tensors truncates, and never traps.
template <class T>
__device__ __forceinline__ T quotient(T a, T b) {
  return b == 0 ? 0 : T(-1) < 0 && b == T(-1) ? T(0 - u64(a)) : a / b;
}

template <class T>
__device__ __forceinline__ T residue(T a, T b) {
  return b == 0 || (T(-1) < 0 && b == T(-1)) ? 0 : a % b;
}

template <class T>
__device__ __forceinline__ T magnitude(T x) {
  return x > 0 ? x : T(0 - u64(x));
}

template <class T>
__device__ __forceinline__ T power(T base, T exponent) {
  if constexpr (T(-1) < 0) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  }
  u64 result = 1;
  for (u64 square = base, bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return T(result);
}

template <class T>
__device__ __forceinline__ T shift_left(T x, T bits) {
  return bits < 8 * sizeof(T) ? T(u64(x) << bits) : 0;
}

template <class T>
__device__ __forceinline__ T shift_right(T x, T bits) {
  return bits < 8 * sizeof(T) ? x >> bits : 0;
}

__device__ __forceinline__ float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }
__device__ __forceinline__ double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }

// The next four are within 1e-6 of the true value, the first for an x of at most 0.
__device__ __forceinline__ float quick_exp(float x) { return exp2_approx(1.44269504f * x); }

__device__ __forceinline__ float quick_sigmoid(float x) {
  return rcp_approx(1.0f + exp2_approx(-1.44269504f * x));
}

__device__ __forceinline__ float one_plus_tanh(float x) {
  return rcp_approx(0.5f + exp2_approx(fmaf(-2.88539008f, x, -1.0f)));
}

// (1 + erf(slope * x)) / 2, for a positive literal slope, which then costs nothing.
__device__ __forceinline__ float erf_step(float x, float slope) {
  // A polynomial fitted to log2(erfc(slope * t)). It falls without end, so any t is safe.
  const float t = fabsf(x), square = slope * slope;
  float p = fmaf(-0.00294410258f * square * square * slope, t, 0.0295898598f * square * square);
  p = fmaf(p, t, -0.148665432f * square * slope);
  p = fmaf(p, t, -0.918509424f * square);
  p = fmaf(p, t, -1.62788898f * slope);
  const float tail = exp2_approx(fmaf(p, t, -1.0f));
  return x < 0 ? tail : 1.0f - tail;
}

// Truncates into the range of a 64-bit integer, saturating and with NaN as 0, then wraps.
template <class To, class From>
__device__ __forceinline__ To to_integer(From x) {
  if constexpr (kSameType<To, u64>) {
    return x >= From(0x1p64) ? ~0ull : x > 0 ? u64(x) : 0;
  } else {
    constexpr u64 kLeast = 1ull << 63;
    return To(x != x ? 0 : x >= From(0x1p63) ? ~kLeast : x <= From(-0x1p63) ? kLeast : u64(i64(x)));
  }
}

// Floats from 2^23 to 2^24 count in ones. That spares the conversion unit, which would limit the
// pace at which weights are expanded.
__device__ __forceinline__ float byte_to_float(i32 x) {
  return __uint_as_float(0x4b400000 + x) - 0x1.8p23f;
}

// to_integer for an x that is NaN or small. The caller keeps the low byte.
__device__ __forceinline__ i32 to_byte(float x) { return i32(x == x ? x : 0); }

// What a whole x is after a trip through an integer, which has no -0 either.
__device__ __forceinline__ float nan_to_zero(float x) { return x < 0 || x > 0 ? x : 0; }

// x / divisor, correctly rounded unless it nears either end of float's range (Markstein's
// correction). The reciprocal of a literal costs nothing.
__device__ __forceinline__ float divide_by_constant(float x, float divisor) {
  const float reciprocal = 1 / divisor, estimate = x * reciprocal;
  const float corrected = fmaf(fmaf(-estimate, divisor, x), reciprocal, estimate);
  return fabsf(estimate) < 0x1p40f ? corrected : estimate;
}

template <class Half>
__device__ __forceinline__ float round_to(float x) {
  return to_float(narrow<Half>(Vec<float, 1>{x})[0]);
}

// Narrows, and raises the fault if that turns a finite value into infinity.
template <class Half, int N>
__device__ __forceinline__ Vec<Half, N> narrow_checked(const Vec<float, N>& x, int* status,
                                                       int fault) {
  constexpr float kOverflow = kSameType<Half, f16> ? 65520.0f : 0x1.ffp127f;
  float peak = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) peak = fmaxf(peak, fabsf(x[i]));
  if (peak >= kOverflow) {
    bool finite = false;
#pragma unroll
    for (int i = 0; i < N; ++i) finite |= fabsf(x[i]) >= kOverflow && fabsf(x[i]) < infinity();
    if (finite) raise(status, fault);
  }
  return narrow<Half>(x);
}

template <class Half>
__device__ __forceinline__ Half narrow_checked(float x, int* status, int fault) {
  return narrow_checked<Half>(Vec<float, 1>{x}, status, fault)[0];
}

// A coordinate in [0, limit), counting from the end if it is negative. A bad one becomes 0, and
// raises the fault if the access is a real one.
template <class Index, class T>
__device__ __forceinline__ Index checked(T index, Index limit, bool real, int* status, int fault) {
  u64 at = u64(index);
  if constexpr (T(-1) < 0) at += index < 0 ? limit : 0;
  if (at < u64(limit)) return Index(at);
  if (real) raise(status, fault);
  return 0;
}

// Raises the fault if a real element is divided by 0.
template <class T>
__device__ __forceinline__ T checked_divisor(T divisor, bool real, int* status, int fault) {
  if (divisor == 0 && real) raise(status, fault);
  return divisor;
}

// Zeros where the condition does not hold.
template <int N, class T>
__device__ __forceinline__ Vec<T, N> load_if(bool condition, const T* address) {
  Vec<T, N> value = {};
  if (condition) value = load<N>(address);
  return value;
}

template <class T>
__device__ __forceinline__ T load_if(bool condition, const T* address) {
  return condition ? *address : T{};
}

// Opens every kernel that has no main loop of its own. The next grid may start to launch at once,
// since it waits for this one's end as this waits here.
__device__ __forceinline__ void follow_prior_grid() {
  release_next_grid();
  wait_for_prior_grid();
}

}  // namespace aotpack
