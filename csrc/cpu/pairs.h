// Vectors whose words each hold two 16-bit values that are neighbours in a dot product.
#pragma once

#include <utility>

#include "cpu/vector.h"
#include "math/half.h"

// Picks lanes of two vectors, numbered across both.
#ifdef __clang__
#define ZOO_SHUFFLE(Order, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define ZOO_SHUFFLE(Order, a, b, ...) __builtin_shuffle(a, b, Order{__VA_ARGS__})
#endif

namespace zoo::ZOO_ISA {

using Integers = int32_t __attribute__((vector_size(kLanes * 4)));
using Shorts = uint16_t __attribute__((vector_size(kLanes * 4)));

// Pairs the low halves of neighbouring lanes: first those of `a`, then those of `b`.
ZOO_INLINE Words pair_along(Words a, Words b) {
  return [&]<int... k>(std::integer_sequence<int, k...>) {
    return (Words)ZOO_SHUFFLE(Shorts, (Shorts)a, (Shorts)b, (2 * k)...);
  }(std::make_integer_sequence<int, 2 * kLanes>());
}

// Pairs the low half of each lane of `a` with that of the same lane of `b`.
ZOO_INLINE Words pair_across(Words a, Words b) { return (a & 0xffff) | b << 16; }

// Words whose low halves are the nearest integers.
ZOO_INLINE Words to_integers(Vec values) { return (Words)(values + 0x1.8p23f); }

ZOO_INLINE Integers add_pair_products(Integers sum, Words a, Words b) {
#if defined(__AVX512VNNI__)
  // GCC copies the sum twice around this instruction's intrinsic.
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVX2__) && !defined(__AVX512F__)
  sum += (Integers)_mm256_madd_epi16((__m256i)a, (__m256i)b);
  asm("" : "+x"(sum));  // Or the compiler regroups the sums, and runs out of registers.
#else
  const auto high = [](Words pairs) { return (Integers)pairs >> 16; };
  sum += high(a) * high(b) + high(a << 16) * high(b << 16);
#endif
  return sum;
}

// The same for bfloat16.
#ifdef __AVX512BF16__
ZOO_INLINE Words pair_along(Vec a, Vec b) { return (Words)_mm512_cvtne2ps_pbh(b, a); }

ZOO_INLINE Words pair_across(Vec a, Vec b) {
  const Words lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Words order = lane | (lane + 16) << 16;
  return (Words)_mm512_permutexvar_epi16((__m512i)order, (__m512i)pair_along(a, b));
}

ZOO_INLINE Vec add_pair_products(Vec sum, Words a, Words b) {
  return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#else
inline Words to_bfloat16(Vec values) {
  Words rounded{};
  for (int i = 0; i < kLanes; ++i) rounded[i] = uint32_t(math::to_bfloat16(values[i]));
  return rounded;
}

inline Words pair_along(Vec a, Vec b) { return pair_along(to_bfloat16(a), to_bfloat16(b)); }
inline Words pair_across(Vec a, Vec b) { return pair_across(to_bfloat16(a), to_bfloat16(b)); }

ZOO_INLINE Vec add_pair_products(Vec sum, Words a, Words b) {
  return sum + (Vec)(a & 0xffff0000) * (Vec)(b & 0xffff0000) + (Vec)(a << 16) * (Vec)(b << 16);
}
#endif

}  // namespace zoo::ZOO_ISA
