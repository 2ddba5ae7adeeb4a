// Winograd's transforms: y = A'[(G w) * (B' x)] along each axis, where ' is the transpose. The
// weight gradient is the same identity read another way: G'[(A dy) * (B' x)].
#pragma once

#include <array>

#include "cpu/vector.h"

namespace zoo::ZOO_ISA {

template <size_t kSize>
using Line = std::array<Vec, kSize>;

// For `kTile` outputs of a filter of `kTaps`.
template <int kTile, int kTaps>
struct Transforms;

// Interpolation at 0, 1, -1 and infinity.
template <>
struct Transforms<2, 3> {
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
template <int kTile, int kTaps>
struct Transforms {
  static_assert(kTile + kTaps - 1 == 6);
  static constexpr float a = 0.625f, b = 1.5f, a2 = a * a, b2 = b * b;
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
  ZOO_INLINE static Line<6> filter(const Line<kTaps>& w) { return divided(at_points<kTaps>(w)); }
  ZOO_INLINE static Line<kTile> output(const Line<6>& m) { return by_powers<kTile>(m); }
  ZOO_INLINE static Line<6> output_gradient(const Line<kTile>& g) { return at_points<kTile>(g); }
  ZOO_INLINE static Line<kTaps> filter_gradient(const Line<6>& m) {
    return by_powers<kTaps>(divided(m));
  }

 private:
  ZOO_INLINE static Line<6> divided(const Line<6>& m) {
    return {at_0 * m[0], at_a * m[1], at_a * m[2], at_b * m[3], at_b * m[4], m[5]};
  }

  // The values of the polynomial that has these coefficients.
  template <int kSize>
  ZOO_INLINE static Line<6> at_points(const Line<kSize>& c) {
    Vec near[2] = {}, far[2] = {};  // The even and the odd terms.
    ZOO_UNROLL for (int k = kSize - 1; k >= 0; --k) {
      near[k % 2] = k + 2 < kSize ? c[k] + a2 * near[k % 2] : c[k];
      far[k % 2] = k + 2 < kSize ? c[k] + b2 * far[k % 2] : c[k];
    }
    return {c[0],
            near[0] + a * near[1],
            near[0] - a * near[1],
            far[0] + b * far[1],
            far[0] - b * far[1],
            c[kSize - 1]};
  }

  // The transpose of that.
  template <int kSize>
  ZOO_INLINE static Line<kSize> by_powers(const Line<6>& m) {
    const Vec near[] = {m[1] + m[2], m[1] - m[2]}, far[] = {m[3] + m[4], m[3] - m[4]};
    constexpr float of_a[] = {1, a, a2, a2 * a, a2 * a2}, of_b[] = {1, b, b2, b2 * b, b2 * b2};
    Line<kSize> result;
    result[0] = m[0] + near[0] + far[0];
    ZOO_UNROLL for (int k = 1; k < kSize; ++k) {
      const Vec first = k == kSize - 1 ? m[5] + of_a[k] * near[k % 2] : of_a[k] * near[k % 2];
      result[k] = first + of_b[k] * far[k % 2];
    }
    return result;
  }
};

// Squares of vectors in memory, `step` floats from one to the next.
struct Squares {
  float* data;
  int64_t row_stride, column_stride, step = 0;
};

template <size_t kIn, size_t kOut, Line<kOut> (*kTransform)(const Line<kIn>&)>
ZOO_INLINE void transform_square(const float* source, Squares from, float* target, Squares to) {
  Vec half[kOut][kIn];
  ZOO_UNROLL for (size_t j = 0; j < kIn; ++j, source += from.column_stride) {
    // Hides the pointer's history. Otherwise every address of the square is hoisted out of the
    // loop, spilled and reloaded.
    asm("" : "+r"(source));
    Line<kIn> column;
    ZOO_UNROLL for (size_t i = 0; i < kIn; ++i) column[i] = load(source + i * from.row_stride);
    const Line<kOut> result = kTransform(column);
    ZOO_UNROLL for (size_t i = 0; i < kOut; ++i) half[i][j] = result[i];
  }
  ZOO_UNROLL for (size_t i = 0; i < kOut; ++i, target += to.row_stride) {
    asm("" : "+r"(target));
    Line<kIn> row;
    ZOO_UNROLL for (size_t j = 0; j < kIn; ++j) row[j] = half[i][j];
    const Line<kOut> result = kTransform(row);
    ZOO_UNROLL for (size_t j = 0; j < kOut; ++j) store(target + j * to.column_stride, result[j]);
  }
}

// Applies a transform along both axes of `count` squares, whose elements are `size` floats long.
// The squares come by reference: a copy on the stack would wait for the last call's stores.
template <size_t kIn, size_t kOut, Line<kOut> (*kTransform)(const Line<kIn>&)>
[[gnu::noinline]] void transform_squares(const Squares& sources, const Squares& targets,
                                         int64_t size, int64_t count) {
  const float* source = sources.data;
  float* target = targets.data;
  const Squares from{nullptr, sources.row_stride, sources.column_stride, sources.step};
  const Squares to{nullptr, targets.row_stride, targets.column_stride, targets.step};
  for (; count > 0; --count, source += from.step, target += to.step) {
    for (int64_t lane = 0; lane < size; lane += kLanes) {
      transform_square<kIn, kOut, kTransform>(source + lane, from, target + lane, to);
    }
  }
}

}  // namespace zoo::ZOO_ISA
