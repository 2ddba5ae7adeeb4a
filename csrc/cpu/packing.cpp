#include "cpu/packing.h"

#include <cmath>

#include "cpu/pairs.h"

namespace zoo::ZOO_ISA {
namespace {

constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();

// Four floats from each of several places, `stride` apart.
ZOO_INLINE Vec load_fours(const float* from, [[maybe_unused]] int64_t stride) {
#if defined(__AVX512F__)
  const auto half = [&](const float* low) { return _mm256_loadu2_m128(low + stride, low); };
  return _mm512_insertf32x8(_mm512_castps256_ps512(half(from)), half(from + 2 * stride), 1);
#elif defined(__AVX2__)
  return _mm256_loadu2_m128(from + stride, from);
#else
  Vec fours;
  for (int i = 0; i < kLanes; ++i) fours[i] = from[i / 4 * stride + i % 4];
  return fours;
#endif
}

// Within each four lanes, takes runs of `kRun` from `a` and `b` in turn, starting at `kFirst`.
template <int kRun, int kFirst, int... k>
ZOO_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, k...>) {
  return ZOO_SHUFFLE(
      Integers, a, b,
      (k / 4 * 4 + kFirst + k % 4 / (2 * kRun) + k % kRun + k / kRun % 2 * int(kLanes))...);
}

// Turns a vector's worth of rows of four floats into four vectors.
ZOO_INLINE void transpose(float* to, int64_t to_stride, const float* from, int64_t stride) {
  const auto rows = [&](int first) { return load_fours(from + first * stride, 4 * stride); };
  const Vec a = rows(0), b = rows(1), c = rows(2), d = rows(3);
  const Vec ab_low = interleave<1, 0>(a, b, kEachLane), ab_high = interleave<1, 2>(a, b, kEachLane);
  const Vec cd_low = interleave<1, 0>(c, d, kEachLane), cd_high = interleave<1, 2>(c, d, kEachLane);
  store(to, interleave<2, 0>(ab_low, cd_low, kEachLane));
  store(to + to_stride, interleave<2, 2>(ab_low, cd_low, kEachLane));
  store(to + 2 * to_stride, interleave<2, 0>(ab_high, cd_high, kEachLane));
  store(to + 3 * to_stride, interleave<2, 2>(ab_high, cd_high, kEachLane));
}

template <int kDistance = kLanes / 2, int... k>
ZOO_INLINE float sum_lanes(Vec values, std::integer_sequence<int, k...> lanes) {
  values += ZOO_SHUFFLE(Integers, values, values, (k ^ kDistance)...);
  if constexpr (kDistance > 1) return sum_lanes<kDistance / 2>(values, lanes);
  return values[0];
}

// The units of a vector's worth of lines. `squares(gains)` sums the squares of each, times its
// gain.
template <class Squares>
ZOO_INLINE Vec find_units(const Squares& squares) {
  Vec gains = Vec{} + 1;
  Vec norms = squares(gains);
  gains = norms < 1e-30f ? gains * 0x1p80f : norms > 1e36f ? gains * 0x1p-70f : gains;
  // Some squares may have vanished or overflowed.
  if (sum_lanes(gains, kEachLane) != kLanes) norms = squares(gains);
  for (int i = 0; i < kLanes; ++i) norms[i] = std::sqrt(norms[i]);
  constexpr float kNorm = 32700, kLeastUnit = 2e-38f;
  const Vec units = norms / (gains * kNorm);
  return units < kLeastUnit ? Vec{} + kLeastUnit : units;
}

// The last few floats of a row, and zeros.
ZOO_INLINE Vec load_rest(const float* from, int64_t size) {
  if (size >= kLanes) return load(from);
  float rest[kLanes] = {};
  for (int64_t i = 0; i < size; ++i) rest[i] = from[i];
  return load(rest);
}

template <class Round>
ZOO_INLINE void pair_down(float* to, int64_t to_stride, const float* from, int64_t stride,
                          int64_t rows, const Round& round) {
  for (; rows > 1; rows -= 2, to += to_stride, from += 2 * stride) {
    store(to, pair_across(round(load(from)), round(load(from + stride))));
  }
  if (rows) store(to, pair_across(round(load(from)), round(Vec{})));
}

// Calls visit(column, two vectors) along a row.
template <class Visit>
ZOO_INLINE void by_twos(const float* row, int64_t columns, const Visit& visit) {
  int64_t i = 0;
  for (; i + 2 * kLanes <= columns; i += 2 * kLanes)
    visit(i, load(row + i), load(row + i + kLanes));
  if (const int64_t rest = columns - i) {
    visit(i, load_rest(row + i, rest), load_rest(row + i + kLanes, rest - kLanes));
  }
}

}  // namespace

void pack(float* to, int64_t width, const float* from, int64_t depth, int64_t depth_stride,
          int64_t columns, int64_t column_stride) {
  if (columns < width) std::fill_n(to, depth * width, 0.f);
  if (columns < kLanes || (column_stride != 1 && depth < 4)) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t k = 0; k < depth; ++k) {
        to[k * width + j] = from[k * depth_stride + j * column_stride];
      }
    }
    return;
  }
  // The last piece along each axis overlaps the one before it.
  const int64_t last = columns - kLanes;
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k, to += width, from += depth_stride) {
      copy_vectors(to, from, last);
      store(to + last, load(from + last));
    }
    return;
  }
  for (int64_t next = 0; next < columns; next += kLanes) {
    const int64_t j = std::min(next, last);
    for (int64_t down = 0; down < depth; down += 4) {
      const int64_t k = std::min(down, depth - 4);
      transpose(to + k * width + j, width, from + j * column_stride + k, column_stride);
    }
  }
}

void pair_rows(Factors factors, Paired to, const float* from, int64_t stride, int64_t rows,
               int64_t columns) {
  for (int64_t i = 0; i < columns; i += kLanes) {
    if (kHasBfloat16 && factors == Factors::bfloat16) {
      pair_down(to.data + i, to.stride, from + i, stride, rows, [](Vec values) { return values; });
    } else if (kHasQuickIntegers) {
      const Vec units = find_units([&](Vec gains) {
        Vec chains[4] = {};
        down(rows, [&](int chain, int64_t row) {
          const Vec values = load(from + row * stride + i) * gains;
          chains[chain] += values * values;
        });
        return (chains[0] + chains[1]) + (chains[2] + chains[3]);
      });
      const Vec scales = 1 / units;
      pair_down(to.data + i, to.stride, from + i, stride, rows,
                [&](Vec values) { return to_integers(values * scales); });
      store(to.units + i, units);
    }
  }
}

void pair_columns(Factors factors, Paired to, const float* from, int64_t stride, int64_t rows,
                  int64_t columns) {
  if (kHasBfloat16 && factors == Factors::bfloat16) {
    for (int64_t row = 0; row < rows; ++row, to.data += to.stride, from += stride) {
      by_twos(from, columns,
              [&](int64_t i, Vec a, Vec b) { store(to.data + i / 2, pair_along(a, b)); });
    }
    return;
  }
  for (int64_t first = 0; kHasQuickIntegers && first < rows; first += kLanes) {
    const int64_t count = std::min(kLanes, rows - first);
    const Vec units = find_units([&](Vec gains) {
      Vec sums = Vec{} + 1;
      for (int64_t row = 0; row < count; ++row) {
        Vec even{}, odd{};
        by_twos(from + row * stride, columns, [&, gain = gains[row]](int64_t, Vec a, Vec b) {
          even += (a * gain) * (a * gain);
          odd += (b * gain) * (b * gain);
        });
        sums[row] = sum_lanes(even + odd, kEachLane);
      }
      return sums;
    });
    store(to.units + first, units);
    const Vec scales = 1 / units;
    for (int64_t row = 0; row < count; ++row, to.data += to.stride, from += stride) {
      by_twos(from, columns, [&, scale = scales[row]](int64_t i, Vec a, Vec b) {
        store(to.data + i / 2, pair_along(to_integers(a * scale), to_integers(b * scale)));
      });
    }
  }
}

}  // namespace zoo::ZOO_ISA
