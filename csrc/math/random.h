// Counter-based random numbers: a draw depends on its coordinates, never on threads or order.
#pragma once

#include <cstdint>

#include "math/inline.h"

namespace zoo::math {

// SplitMix64's step: the draw at `index` of the sequence that starts from `state`.
ZOO_FORMULA uint64_t split_mix(uint64_t state, uint64_t index) {
  uint64_t x = state + (index + 1) * 0x9e3779b97f4a7c15u;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
  return x ^ (x >> 31);
}

ZOO_FORMULA uint64_t random_bits(uint64_t seed, uint64_t stream, uint64_t index) {
  return split_mix(split_mix(split_mix(seed, 0), stream), index);
}

// Uniform on [0, 1).
ZOO_FORMULA float uniform(uint64_t bits) { return float(int32_t(bits >> 40)) * 0x1p-24f; }

}  // namespace zoo::math
