// Functions that the C library lacks, or has only as calls that stop a loop from vectorising.
#pragma once

#include <cmath>
#include <cstdint>

#include "math/half.h"

namespace zoo::math {

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
ZOO_FORMULA float polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + x * polynomial(x, rest...);
  }
}

// Taylor's series for exp(x) - 1, good to a float's precision for |x| <= ln(2) / 2.
ZOO_FORMULA float small_expm1(float x) {
  return x * polynomial(x, 1.f, 1.f / 2, 1.f / 6, 1.f / 24, 1.f / 120, 1.f / 720, 1.f / 5040);
}

// ln 2 in two parts, so that a multiple of the first is exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

ZOO_FORMULA float exp(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  const float below = 89.f < x ? 89.f : x, bounded = -87.5f > below ? -87.5f : below;
  // Adding 1.5 * 2^23 rounds to a whole number n, and leaves n + 126 in the lowest bits. That is
  // the exponent of half of 2^n, which stays in range until the result leaves it.
  constexpr float kRounder = 0x1.8p23f + 126;
  const float shifted = bounded * 1.44269504f + kRounder, n = shifted - kRounder;
  const float rest = bounded - n * kLn2High - n * kLn2Low;
  // Twice exp(rest), by the minimax polynomial, with a relative error of 3e-9.
  const float twice = polynomial(rest, 2.f, 2.f, 0.999999869f, 0.333330406f, 0.0833367837f,
                                 0.0167375124f, 0.00276290354f);
  return twice * from_bits(bits_of(shifted) << 23);
#endif
}

ZOO_FORMULA float expm1(float x) { return std::fabs(x) < 0.34f ? small_expm1(x) : exp(x) - 1.f; }

ZOO_FORMULA float log(float x) {
  // x = 2^n m with m between sqrt(1/2) and sqrt(2), and ln m = 2 artanh((m - 1) / (m + 1)).
  const int32_t n = int32_t(bits_of(x) - 0x3f3504f3) >> 23;
  const float m = from_bits(bits_of(x) - (uint32_t(n) << 23)), s = (m - 1.f) / (m + 1.f);
  const float series = s * polynomial(s * s, 2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9);
  const float finite = float(n) * kLn2High + (float(n) * kLn2Low + series);
  return x > 0.f ? (x < INFINITY ? finite : x) : (x == 0.f ? -INFINITY : NAN);
}

ZOO_FORMULA float log1p(float x) {
  // The quotient corrects for the rounding of 1 + x.
  const float sum = 1.f + x;
  return sum == 1.f || x == INFINITY ? x : log(sum) * (x / (sum - 1.f));
}

// NaN stays NaN.
ZOO_FORMULA float clamped(float x, float limit) {
  const float below = limit < x ? limit : x;
  return -limit > below ? -limit : below;
}

ZOO_FORMULA float tanh(float x) {
  // The minimax rational function up to 9, with a relative error of 2e-8. At 10 it is above 1.
  const float bounded = clamped(x, 10.f), square = bounded * bounded;
  const float above =
      polynomial(square, 1.f, 0.133839801f, 3.49899614e-3f, 2.0661264e-5f, 1.34198244e-8f);
  const float below =
      polynomial(square, 1.f, 0.46717301f, 2.58902069e-2f, 3.29103845e-4f, 7.80473044e-7f);
  return clamped(bounded * above / below, 1.f);
}

// For approximations, which can spare the last bit or two.
ZOO_FORMULA float rough_quotient(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fdividef(a, b);
#else
  return a / b;
#endif
}

// (1 - erf(x)) / exp(-x^2) for x >= 0, by formula 7.1.26 of Abramowitz and Stegun.
ZOO_FORMULA float erf_tail(float x) {
  const float t = rough_quotient(1.f, 1.f + 0.3275911f * x);
  return t * polynomial(t, 0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f);
}

ZOO_FORMULA float erf(float x) {
  // Near zero, Taylor's series keeps the relative error small.
  const float size = std::fabs(x);
  const float near = 1.12837917f * x *
                     polynomial(x * x, 1.f, -1.f / 3, 1.f / 10, -1.f / 42, 1.f / 216, -1.f / 1320);
  return size < 0.5f ? near : std::copysign(1.f - erf_tail(size) * exp(-x * x), x);
}

// The standard normal distribution at x.
struct Normal {
  float density, below;
};

ZOO_FORMULA Normal normal(float x) {
  const float bell = exp(-0.5f * x * x);
  const float tail = 0.5f * erf_tail(0.707106781f * std::fabs(x)) * bell;
  return {0.398942280f * bell, x < 0.f ? tail : 1.f - tail};
}

ZOO_FORMULA float gelu_slope(float x) {
  const Normal at = normal(x);
  return at.below + x * at.density;
}

// Division rounds down and the remainder has the divisor's sign, as in Python.
ZOO_FORMULA float remainder(float a, float b) {
  const float rest = std::fmod(a, b);
  return rest != 0.f && (rest < 0.f) != (b < 0.f) ? rest + b : rest;
}

ZOO_FORMULA float floor_divide(float a, float b) {
  const float rest = std::fmod(a, b);
  const bool is_overshot = rest != 0.f && (rest < 0.f) != (b < 0.f);
  return b == 0.f ? a / b : std::rint((a - rest) / b) - float(is_overshot);
}

// Integer division by zero gives zero, as in NumPy: the processor's trap would end the process.
ZOO_FORMULA int64_t remainder(int64_t a, int64_t b) {
  const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

ZOO_FORMULA int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return a * b;
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// The remainder that has the dividend's sign, as in C.
ZOO_FORMULA float fmod(float a, float b) { return std::fmod(a, b); }
ZOO_FORMULA int64_t fmod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

ZOO_FORMULA float power(float a, float b) { return std::pow(a, b); }

ZOO_FORMULA int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  int64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}

}  // namespace zoo::math
