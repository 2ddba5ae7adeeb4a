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

// Lane i is the sum of the lanes of term(i). Each round halves the vectors, and what is left of
// each term.
template <int kCount = kLanes, class Term>
ZOO_INLINE Vec sum_each(const Term& term, int first = 0) {
  if constexpr (kCount == 1) {
    return term(first);
  } else {
    const Vec a = sum_each<kCount / 2>(term, first);
    const Vec b = sum_each<kCount / 2>(term, first + kCount / 2);
    return [&]<int... k>(std::integer_sequence<int, k...>) {
      constexpr int kBit = kCount / 2;
      return ZOO_SHUFFLE(Integers, a, b, (k & kBit ? k + int(kLanes) : k)...) +
             ZOO_SHUFFLE(Integers, a, b, ((k & kBit ? k + int(kLanes) : k) ^ kBit)...);
    }(kEachLane);
  }
}

constexpr float kNorm = 32700;

// Whether sums of squares are clear of both ends of the range.
ZOO_INLINE bool are_ordinary(Vec norms) {
  const Vec outside = norms >= 1e-30f && norms <= 1e36f ? Vec{} : Vec{} + 1;
  return fold_lanes(outside, [](auto a, auto b) { return a + b; }) == 0;
}

ZOO_INLINE Vec square_roots(Vec values) {
  for (int i = 0; i < kLanes; ++i) values[i] = std::sqrt(values[i]);
  return values;
}

// The units of a vector's worth of lines, from the sums of their squares. Where some may have
// vanished or overflowed, `squares(gains)` sums them again, each line times its gain.
template <class Squares>
ZOO_INLINE Vec find_units(Vec norms, const Squares& squares) {
  if (are_ordinary(norms)) [[likely]]
    return square_roots(norms) * (1 / kNorm);
  const Vec ones = Vec{} + 1;
  const Vec gains = norms < 1e-30f ? ones * 0x1p80f : norms > 1e36f ? ones * 0x1p-70f : ones;
  constexpr float kLeastUnit = 2e-38f;
  const Vec units = square_roots(squares(gains)) / (gains * kNorm);
  return units < kLeastUnit ? ones * kLeastUnit : units;
}

// The last few floats of a row, and zeros.
ZOO_INLINE Vec load_rest(const float* from, int64_t size) {
  if (size >= kLanes) return load(from);
#ifdef __AVX512F__
  return _mm512_maskz_loadu_ps(__mmask16((1 << std::max<int64_t>(size, 0)) - 1), from);
#else
  float rest[kLanes] = {};
  for (int64_t i = 0; i < size; ++i) rest[i] = from[i];
  return load(rest);
#endif
}

// Pairs each two rows of `kWide` vectors. `round` takes a vector and its place in the row.
template <int kWide, class Round>
ZOO_INLINE void pair_down(float* to, int64_t to_stride, const float* from, int64_t stride,
                          int64_t rows, const Round& round) {
  for (; rows > 1; rows -= 2, to += to_stride, from += 2 * stride) {
    ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
      const float* upper = from + j * kLanes;
      store(to + j * kLanes, pair_across(round(load(upper), j), round(load(upper + stride), j)));
    }
  }
  ZOO_UNROLL for (int j = 0; rows && j < kWide; ++j) {
    store(to + j * kLanes, pair_across(round(load(from + j * kLanes), j), round(Vec{}, j)));
  }
}

template <int kWide>
ZOO_INLINE void pair_down_as_integers(Paired to, const float* from, int64_t stride, int64_t rows) {
  Vec even[kWide] = {}, odd[kWide] = {}, units[kWide], scales[kWide];
  const auto add_squares = [&](Vec(&sums)[kWide], int64_t row) {
    ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
      const Vec values = load(from + row * stride + j * kLanes);
      sums[j] += values * values;
    }
  };
  for (int64_t row = 0; row + 1 < rows; row += 2) add_squares(even, row), add_squares(odd, row + 1);
  if (rows % 2) add_squares(even, rows - 1);
  ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
    units[j] = find_units(even[j] + odd[j], [&](Vec gains) {
      Vec sums{};
      for (int64_t row = 0; row < rows; ++row) {
        const Vec values = load(from + row * stride + j * kLanes) * gains;
        sums += values * values;
      }
      return sums;
    });
    scales[j] = 1 / units[j];
  }
  pair_down<kWide>(to.data, to.stride, from, stride, rows,
                   [&](Vec values, int j) { return to_integers(values * scales[j]); });
  // Last, since they may take the place of a row.
  ZOO_UNROLL for (int j = 0; j < kWide; ++j) store(to.units + j * kLanes, units[j]);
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
  abreast<4>(divide_up(columns, kLanes), [&]<int kWide>(int64_t first) {
    const int64_t i = first * kLanes;
    if (kHasBfloat16 && factors == Factors::bfloat16) {
      pair_down<kWide>(to.data + i, to.stride, from + i, stride, rows,
                       [](Vec values, int) { return values; });
    } else if (kHasQuickIntegers) {
      pair_down_as_integers<kWide>({to.data + i, to.stride, to.units + i}, from + i, stride, rows);
    }
  });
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
    const auto squares = [&](const auto& amplify) __attribute__((always_inline)) {
      Vec sums[kLanes];
      for (int64_t row = 0; row < count; ++row) {
        Vec even{}, odd{};
        by_twos(from + row * stride, columns, [&](int64_t, Vec a, Vec b) {
          even += amplify(a, row) * amplify(a, row);
          odd += amplify(b, row) * amplify(b, row);
        });
        sums[row] = even + odd;
      }
      for (int64_t row = count; row < kLanes; ++row) sums[row] = Vec{} + 1;
      return sum_each([&](int row) { return sums[row]; });
    };
    const Vec units = find_units(squares([](Vec a, int64_t) { return a; }), [&](Vec gains) {
      return squares([&](Vec a, int64_t row) { return a * gains[row]; });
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
