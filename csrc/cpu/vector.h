// The vector type and the sizes that follow from the instruction set. Everything under cpu/ is
// compiled once for each set, into the namespace that ZOO_ISA names.
#pragma once

#include <cstdint>

#include "math/half.h"

#ifdef __AVX2__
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

// Whether 16-bit integers multiply faster than floats. Plain AVX-512 has too few ports for that.
#if defined(__AVX512VNNI__) || defined(ZOO_EMULATED) || (defined(__AVX2__) && !defined(__AVX512F__))
constexpr bool kHasQuickIntegers = true;
#else
constexpr bool kHasQuickIntegers = false;
#endif

using Vec = float __attribute__((vector_size(kLanes * 4)));
using Four = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(kLanes * 4)));

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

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

}  // namespace zoo::ZOO_ISA
