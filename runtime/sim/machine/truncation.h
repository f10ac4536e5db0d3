// How tensor cores add up TF32 and bfloat16 products, after Xie et al., "MMA-Sim"
// (arXiv:2511.10909).
//
// The accumulator and a few exact products are aligned to the greatest of their exponents, where a
// product's is the sum of its factors'. Each is truncated there, and their exact sum again to a
// float.
#pragma once

namespace sim {

struct Adder {
  int sums;           // into which it divides an instruction's depth
  int fraction_bits;  // that each keeps
};

// Ampere's loses the most of those that run mma.sync, so it stands for them all.
constexpr Adder kAmpereAdder{2, 24}, kHopperAdder{1, 25};

namespace truncation {

using Doubles = double __attribute__((vector_size(32)));
using Longs = long long __attribute__((vector_size(32)));
using Singles = float __attribute__((vector_size(16)));
using Ints = int __attribute__((vector_size(16)));

inline Doubles greater(Doubles x, Doubles y) { return x > y ? x : y; }

// A float for each of four rows, and the power of two that its exponent stands for.
struct Factor {
  Doubles value, scale;

  Factor() = default;
  explicit Factor(Singles x)
      : value(__builtin_convertvector(x, Doubles)),
        scale(greater(Doubles(Longs(value) & 0x7ffll << 52), Doubles{} + 0x1p-126)) {}
};

inline Singles round_toward_zero(Doubles x) {
  const Singles nearest = __builtin_convertvector(x, Singles);
  const Doubles back = __builtin_convertvector(nearest, Doubles);
  const Longs too_far = (back * back > x * x) & (x * x < 0x1p256);
  return Singles(Ints(nearest) + __builtin_convertvector(too_far, Ints));
}

inline Singles add(Singles accumulator, const Factor* a, const Factor* b, int products,
                   int fraction_bits) {
  const Factor c(accumulator);
  Doubles scale = c.scale;
  for (int k = 0; k < products; ++k) scale = greater(scale, a[k].scale * b[k].scale);
  const Doubles per_unit = double(1 << fraction_bits) / scale;
  Doubles plain = c.value;
  Ints units = __builtin_convertvector(c.value * per_unit, Ints);
  for (int k = 0; k < products; ++k) {
    const Doubles product = a[k].value * b[k].value;
    plain += product;
    units += __builtin_convertvector(product * per_unit, Ints);
  }
  const Doubles sum = __builtin_convertvector(units, Doubles) / per_unit;
  return round_toward_zero(plain - plain == 0 ? sum : plain);
}

}  // namespace truncation

// Does Rows::multiply's work. Each column holds 16 floats.
template <int Depth, class Column, class B, class Accumulators>
void add_truncating(const Column (&columns)[Depth], B b, Accumulators accumulators, Adder adder) {
  using namespace truncation;
  const int products = Depth / adder.sums;
  Factor left[4][Depth], right[Depth];
  for (int i = 0; i < 4 * Depth; ++i) {
    left[i % 4][i / 4] = Factor(reinterpret_cast<const Singles*>(columns + i / 4)[i % 4]);
  }
  for (int n = 0; n < 8; ++n) {
    for (int k = 0; k < Depth; ++k) right[k] = Factor(Singles{} + b(k, n));
    for (int quad = 0; quad < 4; ++quad) {
      const auto held = [&](int i) -> float& {
        void* const lane = accumulators(4 * (quad % 2 * 4 + i) + n / 2);
        return static_cast<float*>(lane)[quad / 2 * 2 + n % 2];
      };
      Singles sums = {held(0), held(1), held(2), held(3)};
      for (int k = 0; k < Depth; k += products)
        sums = add(sums, left[quad] + k, right + k, products, adder.fraction_bits);
      for (int i = 0; i < 4; ++i) held(i) = sums[i];
    }
  }
}

}  // namespace sim
