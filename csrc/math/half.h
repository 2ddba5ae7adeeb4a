// The 16-bit floating-point types. Conversions round to nearest even, have no branches, so that
// loops over them vectorise, and stay exact while denormals are flushed. A GPU has instructions.
#pragma once

#include <cstdint>

#include "math/inline.h"

namespace zoo::math {

enum class BFloat16 : uint16_t {};
enum class Float16 : uint16_t {};

ZOO_FORMULA uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }
ZOO_FORMULA float from_bits(uint32_t x) { return __builtin_bit_cast(float, x); }

ZOO_FORMULA float widen(BFloat16 x) { return from_bits(uint32_t(x) << 16); }

ZOO_FORMULA BFloat16 to_bfloat16(float x) {
#if __CUDA_ARCH__ >= 800
  uint16_t half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return BFloat16(half);
#else
  const uint32_t bits = bits_of(x);
  const uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
  return BFloat16((x != x ? 0x7fc00000 : rounded) >> 16);
#endif
}

ZOO_FORMULA float widen(Float16 x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(uint16_t(x)));
  return wide;
#else
  const uint32_t sign = (uint32_t(x) & 0x8000) << 16, size = uint32_t(x) & 0x7fff;
  const uint32_t normal = (size << 13) + (size >= 0x7c00 ? 224 << 23 : 112 << 23);
  const uint32_t subnormal = bits_of(float(int32_t(size)) * 0x1p-24f);
  return from_bits(sign | (size < 0x400 ? subnormal : normal));
#endif
}

ZOO_FORMULA Float16 to_float16(float x) {
#ifdef __CUDA_ARCH__
  uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return Float16(half);
#else
  const uint32_t sign = (bits_of(x) >> 16) & 0x8000, size = bits_of(x) & 0x7fffffff;
  const uint32_t normal = (size - (112 << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
  // Beside one half, a float's last place is worth 2^-24, as a subnormal float16's is.
  const uint32_t subnormal = bits_of(from_bits(size) + 0.5f) - bits_of(0.5f);
  const uint32_t finite = size < (113 << 23) ? subnormal : normal;
  const uint32_t overflow = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  return Float16(sign | (size >= (143 << 23) ? overflow : finite));
#endif
}

}  // namespace zoo::math
