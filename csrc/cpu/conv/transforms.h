// Winograd's transforms for three-tap filters: y = A'[(G w) * (B' x)] along each axis, where ' is
// the transpose. The weight gradient is the same identity read another way: G'[(A dy) * (B' x)].
#pragma once

#include <array>

#include "cpu/vector.h"

namespace zoo::ZOO_ISA {

template <size_t kSize>
using Line = std::array<Vec, kSize>;

template <int kTile>
struct Transforms;

// Interpolation at 0, 1, -1 and infinity.
template <>
struct Transforms<2> {
  ZOO_INLINE static Line<4> image(const Line<4>& x) {
    return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[3] - x[1]};
  }
  ZOO_INLINE static Line<4> filter(const Line<3>& w) {
    const Vec even = 0.5f * (w[0] + w[2]);
    return {w[0], even + 0.5f * w[1], even - 0.5f * w[1], w[2]};
  }
  ZOO_INLINE static Line<2> output(const Line<4>& m) {
    return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
  }
  ZOO_INLINE static Line<4> output_gradient(const Line<2>& g) {
    return {g[0], g[0] + g[1], g[0] - g[1], g[1]};
  }
  ZOO_INLINE static Line<3> filter_gradient(const Line<4>& m) {
    const Vec even = 0.5f * (m[1] + m[2]);
    return {m[0] + even, 0.5f * (m[1] - m[2]), even + m[3]};
  }
};

// Interpolation at 0, a, -a, b, -b and infinity. These points have half the error of 1 and 2.
template <>
struct Transforms<4> {
  static constexpr float a = 0.625f, b = 1.5f, a2 = a * a, b2 = b * b, a3 = a2 * a, b3 = b2 * b;
  // Lagrange's denominators at 0, a and b, inverted.
  static constexpr float at_0 = 1 / (a2 * b2);
  static constexpr float at_a = 1 / (2 * a2 * (a2 - b2)), at_b = 1 / (2 * b2 * (b2 - a2));

  ZOO_INLINE static Line<6> image(const Line<6>& x) {
    const Vec even_a = x[4] - b2 * x[2], odd_a = x[3] - b2 * x[1];
    const Vec even_b = x[4] - a2 * x[2], odd_b = x[3] - a2 * x[1];
    return {even_a - a2 * (x[2] - b2 * x[0]),
            even_a + a * odd_a,
            even_a - a * odd_a,
            even_b + b * odd_b,
            even_b - b * odd_b,
            (x[5] - b2 * x[3]) - a2 * odd_a};
  }
  ZOO_INLINE static Line<6> filter(const Line<3>& w) {
    const Vec even_a = at_a * w[0] + at_a * a2 * w[2], even_b = at_b * w[0] + at_b * b2 * w[2];
    return {at_0 * w[0],
            even_a + at_a * a * w[1],
            even_a - at_a * a * w[1],
            even_b + at_b * b * w[1],
            even_b - at_b * b * w[1],
            w[2]};
  }
  ZOO_INLINE static Line<4> output(const Line<6>& m) {
    const Vec even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, a * odd_a + b * odd_b, a2 * even_a + b2 * even_b,
            m[5] + a3 * odd_a + b3 * odd_b};
  }
  ZOO_INLINE static Line<6> output_gradient(const Line<4>& g) {
    const Vec even_a = g[0] + a2 * g[2], odd_a = g[1] + a2 * g[3];
    const Vec even_b = g[0] + b2 * g[2], odd_b = g[1] + b2 * g[3];
    return {g[0], even_a + a * odd_a, even_a - a * odd_a, even_b + b * odd_b, even_b - b * odd_b,
            g[3]};
  }
  ZOO_INLINE static Line<3> filter_gradient(const Line<6>& m) {
    const Vec even_a = at_a * (m[1] + m[2]), even_b = at_b * (m[3] + m[4]);
    return {at_0 * m[0] + even_a + even_b, at_a * a * (m[1] - m[2]) + at_b * b * (m[3] - m[4]),
            m[5] + a2 * even_a + b2 * even_b};
  }
};

// A square of vectors in memory.
struct Square {
  float* data;
  int64_t row_stride, column_stride;
};

// Applies a transform along both axes of `size` floats' worth of squares, side by side.
template <size_t kIn, size_t kOut, Line<kOut> (*kTransform)(const Line<kIn>&)>
[[gnu::noinline]] void transform_squares(Square from, Square to, int64_t size) {
  for (int64_t lane = 0; lane < size; lane += kLanes) {
    Vec half[kOut][kIn];
    const float* source = from.data + lane;
    ZOO_UNROLL for (size_t j = 0; j < kIn; ++j, source += from.column_stride) {
      // Hides the pointer's history. Otherwise every address of the square is hoisted out of the
      // loop, spilled and reloaded.
      asm("" : "+r"(source));
      Line<kIn> column;
      ZOO_UNROLL for (size_t i = 0; i < kIn; ++i) column[i] = load(source + i * from.row_stride);
      const Line<kOut> result = kTransform(column);
      ZOO_UNROLL for (size_t i = 0; i < kOut; ++i) half[i][j] = result[i];
    }
    float* target = to.data + lane;
    ZOO_UNROLL for (size_t i = 0; i < kOut; ++i, target += to.row_stride) {
      asm("" : "+r"(target));
      Line<kIn> row;
      ZOO_UNROLL for (size_t j = 0; j < kIn; ++j) row[j] = half[i][j];
      const Line<kOut> result = kTransform(row);
      ZOO_UNROLL for (size_t j = 0; j < kOut; ++j) store(target + j * to.column_stride, result[j]);
    }
  }
}

}  // namespace zoo::ZOO_ISA
