#include "cpu/packing.h"

#include <cmath>
#include <tuple>

#include "cpu/pairs.h"

namespace zoo::ZOO_ISA {
namespace {

constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();

// Swaps the lanes of `a` that have this bit in their number with those of `b` that lack it.
template <int kBit>
ZOO_INLINE std::pair<Vec, Vec> exchange(Vec a, Vec b) {
  return [&]<int... k>(std::integer_sequence<int, k...>) {
    return std::pair(ZOO_SHUFFLE(Integers, a, b, (k & kBit ? k - kBit + int(kLanes) : k)...),
                     ZOO_SHUFFLE(Integers, a, b, (k & kBit ? k + int(kLanes) : k + kBit)...));
  }(kEachLane);
}

template <int kBit = kLanes / 2>
ZOO_INLINE void transpose(Vec (&square)[kLanes]) {
  ZOO_UNROLL for (int i = 0; i < kLanes; ++i) {
    if (i & kBit) continue;
    std::tie(square[i], square[i + kBit]) = exchange<kBit>(square[i], square[i + kBit]);
  }
  if constexpr (kBit > 1) transpose<kBit / 2>(square);
}

// Lane i is the sum of the lanes of terms[i].
template <int kCount = kLanes>
ZOO_INLINE Vec sum_each(const Vec* terms) {
  if constexpr (kCount == 1) {
    return *terms;
  } else {
    constexpr int kHalf = kCount / 2;
    const auto [a, b] = exchange<kHalf>(sum_each<kHalf>(terms), sum_each<kHalf>(terms + kHalf));
    return a + b;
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
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, (__m256i)(Integers{0, 1, 2, 3, 4, 5, 6, 7} < int32_t(size)));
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
    const auto turn = [&](int64_t k, int64_t size) __attribute__((always_inline)) {
      Vec square[kLanes];
      const float* source = from + j * column_stride + k;
      ZOO_UNROLL for (int i = 0; i < kLanes; ++i, source += column_stride) {
        asm("" : "+r"(source));  // Or each address is hoisted out of the loop, and spilled.
        square[i] = load_rest(source, size);
      }
      transpose(square);
      float* target = to + k * width + j;
      ZOO_UNROLL for (int i = 0; i < kLanes; ++i, target += width) {
        asm("" : "+r"(target));
        if (i < size) store(target, square[i]);
      }
    };
    if (depth < kLanes) turn(0, depth);
    for (int64_t k = 0; depth >= kLanes && k < depth; k += kLanes) {
      turn(std::min(k, depth - kLanes), kLanes);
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
      return sum_each(sums);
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
