#include "cpu/gemm.h"

#include <utility>

namespace zoo::ZOO_ISA {
namespace {

constexpr int kVectors = kPanel / kLanes;
// A stretch of one panel stays in L1 while every row passes over it.
constexpr int64_t kDepthStep = kPanel > 16 ? 128 : 256;

// From this depth on, the factors and the result are unlikely to be in a near cache.
constexpr int64_t kLongDepth = 64;

// Narrow tiles are taller, so that enough sums are in flight to hide the multiplier's latency.
constexpr int most_rows(int vectors) { return vectors * 2 <= kVectors ? 12 : 6; }

// One panel, and the rows that pass over it.
struct Strip {
  const float* left;
  int64_t row_stride, depth_stride;
  const float* right;
  int64_t right_stride;
  float* out;
  int64_t out_stride;
  int64_t depth;
  bool accumulate;
  // The right-hand factor's next stretch, or null. It is fetched evenly, a few bytes with each
  // step, because a burst would hold up the tile's own loads.
  const char* upcoming = nullptr;
  int64_t upcoming_step = 0;
  // What the caller wants fetched, a share with each tile.
  Lookahead* lookahead = nullptr;
  int64_t lookahead_share = 0;
};

template <bool kPaired>
ZOO_INLINE Vec add_product(Vec sum, const float* left, Vec right) {
  if constexpr (kPaired) {
    return add_pair_products(sum, Words{} + load<uint32_t>(left), (Words)right);
  } else {
    return sum + *left * right;
  }
}

// The register tile, `count` times down the strip, which it leaves at the next row.
template <int kRows, int kWide, bool kPaired>
void tiles(Strip& strip, int64_t count) {
  const int64_t row_stride = strip.row_stride, depth_stride = strip.depth_stride;
  const int64_t right_stride = strip.right_stride, out_stride = strip.out_stride;
  for (; count > 0; --count) {
    if (strip.lookahead_share) strip.lookahead->fetch(strip.lookahead_share);
    if (strip.depth >= kLongDepth) {
      ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
        ZOO_UNROLL for (int j = 0; j < kWide * kLanes; j += kLineFloats) {
          __builtin_prefetch(strip.out + i * out_stride + j, 1);
        }
      }
    }
    Vec sums[kRows][kWide] = {};
    const float *left = strip.left, *right = strip.right;
    const int64_t depth = strip.depth;
    const char* upcoming = strip.upcoming ? strip.upcoming : reinterpret_cast<const char*>(right);
    const int64_t upcoming_step = strip.upcoming_step;
    if (depth < 1) __builtin_unreachable();
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k) {
      __builtin_prefetch(upcoming += upcoming_step, 0, 2);
      Vec factors[kWide];
      ZOO_UNROLL for (int j = 0; j < kWide; ++j) factors[j] = load(right + j * kLanes);
      ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
        ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
          sums[i][j] = add_product<kPaired>(sums[i][j], left + i * row_stride, factors[j]);
        }
      }
      left += depth_stride;
      right += right_stride;
    }
    float* out = strip.out;
    const bool accumulate = strip.accumulate;
    ZOO_UNROLL for (int i = 0; i < kRows; ++i, out += out_stride) {
      ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
        store(out + j * kLanes, accumulate ? sums[i][j] + load(out + j * kLanes) : sums[i][j]);
      }
    }
    strip.upcoming = upcoming;
    strip.left += kRows * row_stride;
    strip.out = out;
  }
}

using Tiles = void (*)(Strip&, int64_t);

template <bool kPaired, int kWide, int... kIndex>
constexpr std::array<Tiles, 12> tiles_by_height(std::integer_sequence<int, kIndex...>) {
  return {tiles<kIndex + 1, kWide, kPaired>...};
}

template <bool kPaired, int... kIndex>
constexpr auto tiles_by_width(std::integer_sequence<int, kIndex...>) {
  return std::array{tiles_by_height<kPaired, kIndex + 1>(
      std::make_integer_sequence<int, most_rows(kIndex + 1)>())...};
}

template <bool kPaired>
ZOO_INLINE void run_strip(Strip& strip, int64_t rows, int64_t columns) {
  static constexpr auto kTiles =
      tiles_by_width<kPaired>(std::make_integer_sequence<int, kVectors>());
  const int vectors = int(divide_up(columns, kLanes));
  const auto& by_height = kTiles[vectors - 1];
  // Tiles of two neighbouring heights cover the rows, so that no short one is left at the end.
  const uint32_t tallest = most_rows(vectors), count = (uint32_t(rows) + tallest - 1) / tallest;
  const uint32_t height = uint32_t(rows) / count, taller = uint32_t(rows) % count;
  if (strip.upcoming) {
    strip.upcoming_step = (uint32_t(strip.right_stride) * sizeof(float) + count - 1) / count;
  }
  if (taller) by_height[height](strip, taller);
  by_height[height - 1](strip, count - taller);
}

// Pairs each two rows. Whole vectors are read and written; `to` may be `from`.
void pair_rows(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; row += 2, to += to_stride, from += 2 * from_stride) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      const Vec second = row + 1 < rows ? load(from + from_stride + i) : Vec{};
      store(to + i, pair_across(load(from + i), second));
    }
  }
}

void pair_columns(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                  int64_t rows, int64_t columns) {
  const int64_t whole = columns / (2 * kLanes) * (2 * kLanes);
  for (int64_t row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
    for (int64_t i = 0; i < whole; i += 2 * kLanes) {
      store(to + i / 2, pair_along(load(from + i), load(from + i + kLanes)));
    }
    if (whole == columns) continue;
    float rest[2 * kLanes] = {};
    std::copy(from + whole, from + columns, rest);
    store(to + whole / 2, pair_along(load(rest), load(rest + kLanes)));
  }
}

// The lines of the lookahead for each tile to fetch, if the depth takes `passes`.
int64_t share_for_tile(const Product& product, int64_t passes) {
  if (!product.lookahead) return 0;
  const int64_t tiles = divide_up(product.rows, 6) * divide_up(product.columns, kPanel) * passes;
  return divide_up(product.lookahead->lines(), tiles * product.turns);
}

void multiply_floats(Product product, Left left, Right right, float* out, int64_t out_stride,
                     bool accumulate) {
  const bool is_packed = right.depth_stride <= kPanel && right.panel_stride != kPanel;
  const int64_t passes = divide_up(product.depth, kDepthStep);
  const int64_t step = passes > 1 ? divide_up(product.depth, passes) : product.depth;
  const int64_t share = share_for_tile(product, passes);
  for (int64_t k = 0; k < product.depth; k += step) {
    const int64_t depth = std::min(step, product.depth - k);
    const float* panel = right.data + k * right.depth_stride;
    for (int64_t column = 0; column < product.columns; column += kPanel) {
      Strip strip{left.data + k * left.depth_stride,
                  left.row_stride,
                  left.depth_stride,
                  panel,
                  right.depth_stride,
                  out + column,
                  out_stride,
                  depth,
                  accumulate || k > 0};
      panel += right.panel_stride;
      if (is_packed && depth >= kLongDepth) {
        const bool wraps = column + kPanel >= product.columns && k + step < product.depth;
        strip.upcoming = reinterpret_cast<const char*>(
            wraps ? right.data + (k + step) * right.depth_stride : panel);
      }
      strip.lookahead = product.lookahead;
      strip.lookahead_share = share;
      run_strip<false>(strip, product.rows, std::min(kPanel, product.columns - column));
    }
  }
}

// The factors are rounded and paired here, a piece at a time, so that callers deal only in floats.
template <bool kPaired>
void multiply_pairs(Product product, Left left, Right right, float* out, int64_t out_stride,
                    bool accumulate) {
  constexpr int64_t kRowStep = 96, kStride = spread(kDepthStep);
  alignas(64) float left_pairs[std::max(kRowStep * kStride, kDepthStep * spread(kRowStep))];
  alignas(64) float right_pairs[kDepthStep * kPanel];
  const Blocks row_blocks(product.rows, kRowStep), stretches(product.depth, 2 * kDepthStep, 2);
  const int64_t share = share_for_tile(product, stretches.count);
  for (int64_t stretch = 0; stretch < stretches.count; ++stretch) {
    const Span k = stretches[stretch];
    const int64_t depth = divide_up(k.size, 2);
    for (int64_t block = 0; block < row_blocks.count; ++block) {
      const Span rows = row_blocks[block];
      const float* from = left.data + rows.start * left.row_stride + k.start * left.depth_stride;
      Left paired{left_pairs, kStride, 1};
      if (left.depth_stride == 1) {
        pair_columns(left_pairs, kStride, from, left.row_stride, rows.size, k.size);
      } else {
        paired = {left_pairs, 1, spread(kRowStep)};
        pair_rows(left_pairs, paired.depth_stride, from, left.depth_stride, k.size, rows.size);
      }
      for (int64_t column = 0; column < product.columns; column += kPanel) {
        const int64_t columns = std::min(kPanel, product.columns - column);
        const float* panel = right.data + column / kPanel * right.panel_stride;
        Strip strip{paired.data,
                    paired.row_stride,
                    paired.depth_stride,
                    right_pairs,
                    kPanel,
                    out + rows.start * out_stride + column,
                    out_stride,
                    depth,
                    accumulate || stretch > 0};
        strip.lookahead = product.lookahead;
        strip.lookahead_share = share;
        if (right.is_paired) {
          strip.right = panel + k.start / 2 * right.depth_stride;
          strip.right_stride = right.depth_stride;
          strip.upcoming = reinterpret_cast<const char*>(strip.right + right.panel_stride);
        } else {
          pair_rows(right_pairs, kPanel, panel + k.start * right.depth_stride, right.depth_stride,
                    k.size, columns);
        }
        run_strip<kPaired>(strip, rows.size, columns);
      }
    }
  }
}

void transpose_four(float* to, int64_t to_stride, const float* from, int64_t from_stride) {
  using Four = float __attribute__((vector_size(16)));
  const Four a = load<Four>(from), b = load<Four>(from + from_stride);
  const Four c = load<Four>(from + 2 * from_stride), d = load<Four>(from + 3 * from_stride);
#ifdef __clang__
#define ZOO_SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
  using Order = int __attribute__((vector_size(16)));
#define ZOO_SHUFFLE(x, y, ...) __builtin_shuffle(x, y, Order{__VA_ARGS__})
#endif
  const Four ab_low = ZOO_SHUFFLE(a, b, 0, 4, 1, 5), ab_high = ZOO_SHUFFLE(a, b, 2, 6, 3, 7);
  const Four cd_low = ZOO_SHUFFLE(c, d, 0, 4, 1, 5), cd_high = ZOO_SHUFFLE(c, d, 2, 6, 3, 7);
  store(to, ZOO_SHUFFLE(ab_low, cd_low, 0, 1, 4, 5));
  store(to + to_stride, ZOO_SHUFFLE(ab_low, cd_low, 2, 3, 6, 7));
  store(to + 2 * to_stride, ZOO_SHUFFLE(ab_high, cd_high, 0, 1, 4, 5));
  store(to + 3 * to_stride, ZOO_SHUFFLE(ab_high, cd_high, 2, 3, 6, 7));
}

template <bool kPaired>
double spin() {
  constexpr int kDepth = 128, kRepeats = 2000, kRows = most_rows(kVectors);
  alignas(64) float left[kDepth * kRows] = {}, right[kDepth * kPanel] = {}, out[kRows * kPanel];
  for (int i = 0; i < kRepeats; ++i) {
    Strip strip{left, 1, kRows, right, kPanel, out, kPanel, kDepth, false};
    asm volatile("" : : "r"(&strip) : "memory");
    tiles<kRows, kVectors, kPaired>(strip, 1);
  }
  return (kPaired ? 4. : 2.) * kRepeats * kDepth * kRows * kPanel;
}

}  // namespace

void multiply(Product product, Left left, Right right, float* out, int64_t out_stride,
              bool accumulate) {
  if (kHasBfloat16 && product.bfloat16) {
    multiply_pairs<kHasBfloat16>(product, left, right, out, out_stride, accumulate);
  } else {
    multiply_floats(product, left, right, out, out_stride, accumulate);
  }
}

void Panels::finish(float* panel) const {
  if (kHasBfloat16 && bfloat16) pair_rows(panel, width, panel, width, depth, width);
}

void Panels::fill(float* data, int64_t panel, const float* matrix, int64_t depth_stride,
                  int64_t column_stride) const {
  const Span part = span(panel);
  pack(data + offset(panel), width, matrix + part.start * column_stride, depth, depth_stride,
       part.size, column_stride);
  finish(data + offset(panel));
}

void pack(float* to, int64_t width, const float* from, int64_t depth, int64_t depth_stride,
          int64_t columns, int64_t column_stride) {
  if (columns < width) std::fill_n(to, depth * width, 0.f);
  int64_t done_depth = 0, done_columns = 0;
  if (column_stride == 1) {
    done_depth = depth;
    done_columns = columns / kLanes * kLanes;
    for (int64_t k = 0; k < depth; ++k) {
      copy_vectors(to + k * width, from + k * depth_stride, done_columns);
    }
  } else {
    done_depth = depth / 4 * 4;
    done_columns = columns / 4 * 4;
    for (int64_t j = 0; j < done_columns; j += 4) {
      for (int64_t k = 0; k < done_depth; k += 4) {
        transpose_four(to + k * width + j, width, from + j * column_stride + k, column_stride);
      }
    }
  }
  for (int64_t k = done_columns == columns ? done_depth : 0; k < depth; ++k) {
    for (int64_t j = k < done_depth ? done_columns : 0; j < columns; ++j) {
      to[k * width + j] = from[k * depth_stride + j * column_stride];
    }
  }
}

double spin_multipliers(bool bfloat16) { return bfloat16 ? spin<kHasBfloat16>() : spin<false>(); }

}  // namespace zoo::ZOO_ISA
