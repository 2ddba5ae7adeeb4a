// The vector type and the sizes that follow from the instruction set. Everything under cpu/ is
// compiled once for each set, into the namespace that ZOO_ISA names.
#pragma once

#include <cstdint>

#include "math/half.h"

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

#define ZOO_INLINE [[gnu::always_inline]] inline
#define ZOO_UNROLL _Pragma("GCC unroll 16")

// Promises that no iteration of the next loop reads what another writes.
#ifdef __clang__
#define ZOO_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define ZOO_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace zoo::ZOO_ISA {

// The emulated build has the sizes and arithmetic of AVX-512 with bfloat16 in portable code, so
// that any machine can test them.
#if defined(__AVX512F__) || defined(ZOO_EMULATED)
constexpr int64_t kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int64_t kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int64_t kLanes = 4, kRegisters = 32;
#else
constexpr int64_t kLanes = 4, kRegisters = 16;
#endif

#if defined(__AVX512BF16__) || defined(ZOO_EMULATED)
constexpr bool kHasBfloat16 = true;
#else
constexpr bool kHasBfloat16 = false;
#endif

using Vec = float __attribute__((vector_size(kLanes * 4)));
using Words = uint32_t __attribute__((vector_size(kLanes * 4)));

// A value at any address, in memory of any type.
template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  T value;
};

template <class T = Vec>
ZOO_INLINE T load(const void* from) {
  return static_cast<const Unaligned<T>*>(from)->value;
}

template <class T>
ZOO_INLINE void store(void* to, T value) {
  static_cast<Unaligned<T>*>(to)->value = value;
}

// A word of a pair holds two bfloat16 values that are neighbours in a dot product.
#ifdef __AVX512BF16__
// Pairs neighbouring lanes: first those of `a`, then those of `b`.
ZOO_INLINE Words pair_along(Vec a, Vec b) { return (Words)_mm512_cvtne2ps_pbh(b, a); }

// Pairs each lane of `a` with the same lane of `b`.
ZOO_INLINE Words pair_across(Vec a, Vec b) {
  const Words lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Words order = lane | (lane + 16) << 16;
  return (Words)_mm512_permutexvar_epi16((__m512i)order, (__m512i)pair_along(a, b));
}

ZOO_INLINE Vec add_pair_products(Vec sum, Words a, Words b) {
  return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#else
ZOO_INLINE uint32_t pair(float a, float b) {
  return uint32_t(math::to_bfloat16(a)) | uint32_t(math::to_bfloat16(b)) << 16;
}

inline Words pair_along(Vec a, Vec b) {
  Words pairs{};
  for (int i = 0; i < kLanes / 2; ++i) {
    pairs[i] = pair(a[2 * i], a[2 * i + 1]);
    pairs[kLanes / 2 + i] = pair(b[2 * i], b[2 * i + 1]);
  }
  return pairs;
}

inline Words pair_across(Vec a, Vec b) {
  Words pairs{};
  for (int i = 0; i < kLanes; ++i) pairs[i] = pair(a[i], b[i]);
  return pairs;
}

ZOO_INLINE Vec add_pair_products(Vec sum, Words a, Words b) {
  return sum + (Vec)(a & 0xffff0000) * (Vec)(b & 0xffff0000) + (Vec)(a << 16) * (Vec)(b << 16);
}
#endif

}  // namespace zoo::ZOO_ISA
