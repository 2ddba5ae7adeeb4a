#include "cpu/gemm.h"

#include <numeric>

#include "cpu/gemm_tile.h"

namespace zoo::ZOO_ISA {
namespace {

using Tiles = void (*)(Strip&, int64_t, int64_t);

template <Factors kFactors, int kWide, int... kIndex>
constexpr std::array<Tiles, kTallest> tiles_by_height(std::integer_sequence<int, kIndex...>) {
  return {tiles<kIndex + 1, kWide, kFactors>...};
}

template <Factors kFactors, int... kIndex>
constexpr auto tiles_by_width(std::integer_sequence<int, kIndex...>) {
  return std::array{tiles_by_height<kFactors, kIndex + 1>(
      std::make_integer_sequence<int, most_rows(kIndex + 1)>())...};
}

// The tiles that cover a strip. They have two neighbouring heights, so that no short one is left
// at the end.
template <Factors kFactors>
class Cover {
 public:
  // `row_stride` is the left-hand factor's, or 0 if it has none.
  Cover(int64_t rows, int64_t columns, int64_t row_stride) {
    static constexpr Tiles kEven[] = {tiles<kEvenRows, 1, kFactors, 1>,
                                      tiles<kEvenRows, 1, kFactors, kLanes>};
    if (columns <= kLanes && rows % kEvenRows == 0 && (row_stride == 1 || row_stride == kLanes)) {
      shorter_ = &kEven[row_stride == kLanes];
      count_ = uint32_t(rows / kEvenRows);
      return;
    }
    static constexpr auto kTiles =
        tiles_by_width<kFactors>(std::make_integer_sequence<int, kVectors>());
    const int vectors = int(divide_up(columns, kLanes));
    count_ = uint32_t(most_rows(vectors) == 6 ? divide_up(rows, 6) : divide_up(rows, kTallest));
    height_ = uint32_t(rows) / count_;
    taller_ = uint32_t(rows) % count_;
    shorter_ = &kTiles[vectors - 1][height_ - 1];
  }

  int64_t count() const { return count_; }
  // The bytes that each step of each tile must fetch, to get a stretch with this stride.
  int64_t share_of(int64_t stride) const {
    return (uint32_t(stride * sizeof(float)) + count_ - 1) / count_;
  }

  ZOO_INLINE void run(Strip& strip) const {
    if (taller_) shorter_[1](strip, 0, taller_);
    shorter_[0](strip, taller_ * (height_ + 1), count_ - taller_);
  }

 private:
  const Tiles* shorter_;
  uint32_t count_, height_ = 0, taller_ = 0;
};

// Those of a product's whole panels, and of its last one.
template <Factors kFactors>
struct Covers {
  Covers(int64_t rows, int64_t columns, const Left& left)
      : last(rows, (columns - 1) % kPanel + 1, left.row_offsets ? 0 : left.row_stride),
        whole(columns > kPanel ? Cover<kFactors>(rows, kPanel, 0) : last) {}

  Cover<kFactors> last, whole;
};

using Offsets = std::array<int64_t, kLongestStretch>;

// The offsets of `size` steps of `stride`, which may be written to `spare`.
const int64_t* even_offsets(int64_t stride, int64_t size, Offsets& spare) {
  static constexpr Offsets kNeighbours = [] {
    Offsets offsets;
    std::iota(offsets.begin(), offsets.end(), 0);
    return offsets;
  }();
  if (stride == 1) return kNeighbours.data();
  for (int64_t k = 0; k < size; ++k) spare[k] = k * stride;
  return spare.data();
}

// A strip with the parts that all of a product's share. Each of a panel's `tiles` takes `steps` or
// fewer.
Strip common_strip(const Product& product, int64_t out_stride, int64_t tiles, int64_t steps) {
  Strip strip{};
  strip.out_stride = out_stride;
  if (product.lookahead && product.lookahead->lines() > 0) {
    tiles *= divide_up(product.columns, kPanel) * product.series.count;
    strip.lookahead = product.lookahead;
    strip.lookahead_share = divide_up(product.lookahead->lines(), tiles * product.turns);
    strip.lookahead_step = divide_up(strip.lookahead_share, divide_up(steps, kFetchPeriod));
  }
  return strip;
}

void multiply_floats(const Product& product, Left left, Right right, float* out, int64_t out_stride,
                     bool accumulate) {
  const Series& series = product.series;
  const Blocks stretches = stretches_of(product.depth, Factors::floats);
  const bool fetches_right =
      right.depth_stride <= kPanel && right.panel_stride != kPanel && stretches.size >= kLongDepth;
  Offsets spare;
  const int64_t* offsets =
      left.depth_offsets ? nullptr : even_offsets(left.depth_stride, stretches.size, spare);
  const Covers<Factors::floats> covers(product.rows, product.columns, left);
  const int64_t tiles = covers.whole.count() * stretches.count;
  Strip strip = common_strip(product, out_stride, tiles, stretches.size);
  strip.right_stride = right.depth_stride;
  if (fetches_right) strip.upcoming_step = covers.whole.share_of(right.depth_stride);
  for (int64_t n = 0; n < series.count; ++n) {
    for (int64_t i = 0; i < stretches.count; ++i) {
      const Span k = stretches[i];
      strip.left = left.from(0, k.start);
      if (offsets) strip.left.depth_offsets = offsets;
      strip.depth = k.size;
      strip.accumulate = accumulate || i > 0;
      strip.right = right.data + k.start * right.depth_stride;
      for (int64_t column = 0; column < product.columns; column += kPanel) {
        const bool is_last = column + kPanel >= product.columns;
        const float* next = strip.right + right.panel_stride;
        if (is_last) {
          next =
              right.data + (i + 1 < stretches.count ? k.end() * right.depth_stride : series.right);
        }
        if (fetches_right) strip.upcoming = reinterpret_cast<const char*>(next);
        strip.out = out + column;
        (is_last ? covers.last : covers.whole).run(strip);
        strip.right = next;
      }
    }
    left.data += series.left;
    right.data += series.right;
    out += series.out;
  }
}

// Where a thread pairs a piece of each factor.
struct alignas(64) Pairing {
  static constexpr int64_t kMostRows = 256, kMostPairs = kLongestStretch / 2;
  static constexpr int64_t kLeftFloats = spread(kMostRows) * spread(kMostPairs);

  // Pairs a block of `left`.
  Left pair(Factors factors, Left left, int64_t rows, int64_t depth) {
    const bool is_along = left.depth_stride == 1;
    int64_t stride = is_along ? left.row_stride : left.depth_stride;
    if (left.row_offsets) {
      stride = spread((is_along ? depth : rows) + kLanes);
      is_along ? gather(left.data, stride, left.row_offsets, rows, left.depth_offsets, depth)
               : gather(left.data, stride, left.depth_offsets, depth, left.row_offsets, rows);
      left.data = gathered;
    }
    const Paired to{left_pairs, spread(is_along ? divide_up(depth, 2) : rows), row_units};
    if (is_along) {
      pair_columns(factors, to, left.data, stride, rows, depth);
      return {to.data, to.stride, 1, nullptr, even_offsets(1, 0, offsets)};
    }
    pair_rows(factors, to, left.data, stride, depth, rows);
    return {to.data, 1, to.stride, nullptr, even_offsets(to.stride, divide_up(depth, 2), offsets)};
  }

  void gather(const float* from, int64_t stride, const int64_t* outer, int64_t count,
              const int64_t* inner, int64_t size) {
    for (int64_t start = 0, end = 0; start < size; start = end) {
      while (end < size && inner[end] - inner[start] == end - start) ++end;
      for (int64_t i = 0; i < count; ++i) {
        copy_vectors(gathered + i * stride + start, from + outer[i] + inner[start], end - start);
      }
    }
  }

  float left_pairs[kLeftFloats], right_pairs[kMostPairs * kPanel];
  float row_units[kMostRows], column_units[kPanel];
  float gathered[kMostRows * spread(kLongestStretch + kLanes)];
  Offsets offsets;
};

// The factors are rounded and paired here, a piece at a time, so that callers deal only in floats.
template <Factors kFactors>
void multiply_pairs(const Product& product, Left left, Right right, float* out, int64_t out_stride,
                    bool accumulate) {
  thread_local const std::unique_ptr<Pairing> own(new Pairing);
  Pairing& pairing = *own;
  const Series& series = product.series;
  const Blocks stretches = stretches_of(product.depth, kFactors);
  const Blocks row_blocks(product.rows, left.row_offsets ? 96 : Pairing::kMostRows);
  const Cover<kFactors> cover(product.rows, std::min(product.columns, kPanel), 0);
  const int64_t tiles = cover.count() * stretches.count;
  Strip strip = common_strip(product, out_stride, tiles, divide_up(stretches.size, 2));
  strip.row_units = pairing.row_units;
  const auto run = [&](Span k, Span rows, const float* after) {
    strip.left = pairing.pair(kFactors, left.from(rows.start, k.start), rows.size, k.size);
    strip.depth = divide_up(k.size, 2);
    strip.accumulate = accumulate || k.start > 0;
    const Covers<kFactors> covers(rows.size, product.columns, strip.left);
    if (right.is_paired) strip.upcoming_step = covers.whole.share_of(right.depth_stride);
    const float* panel = right.data + k.start * right.depth_stride;
    for (int64_t column = 0; column < product.columns; column += kPanel) {
      const int64_t columns = std::min(kPanel, product.columns - column);
      const bool is_last = column + kPanel >= product.columns;
      if (right.is_paired) {
        strip.right = panel;
        strip.right_stride = right.depth_stride;
        strip.column_units = panel + strip.depth * right.depth_stride;
        strip.upcoming =
            reinterpret_cast<const char*>(is_last ? after : panel + right.panel_stride);
      } else {
        const Paired to{pairing.right_pairs, kPanel, pairing.column_units};
        pair_rows(kFactors, to, panel, right.depth_stride, k.size, columns);
        strip.right = to.data;
        strip.right_stride = to.stride;
        strip.column_units = to.units;
      }
      strip.out = out + rows.start * out_stride + column;
      (is_last ? covers.last : covers.whole).run(strip);
      panel += right.panel_stride;
    }
  };
  for (int64_t n = 0; n < series.count; ++n) {
    for (int64_t i = 0; i < stretches.count; ++i) {
      const Span k = stretches[i];
      const int64_t next = i + 1 < stretches.count ? k.end() * right.depth_stride : series.right;
      for (int64_t j = 0; j < row_blocks.count; ++j) run(k, row_blocks[j], right.data + next);
    }
    left.data += series.left;
    right.data += series.right;
    out += series.out;
  }
}

template <Factors kFactors>
double spin() {
  constexpr int kDepth = kLongestStretch, kRepeats = 1000, kRows = most_rows(kVectors);
  alignas(64) float zeros[kDepth] = {}, out[kPanel];
  Offsets spare;
  const Left left{zeros, 0, 1, nullptr, even_offsets(1, kDepth, spare)};
  const std::vector<float> units(kRepeats * kRows);
  Strip strip{left, zeros, 0, out, 0, kDepth, false, units.data(), zeros};
  asm volatile("" : : "r"(&strip) : "memory");
  tiles<kRows, kVectors, kFactors>(strip, 0, kRepeats);
  return (kFactors == Factors::floats ? 2. : 4.) * kRepeats * kDepth * kRows * kPanel;
}

// Forms that a build lacks are never asked for, and cost it no code.
constexpr Factors kBuiltBfloat16 = kHasBfloat16 ? Factors::bfloat16 : Factors::floats;
constexpr Factors kBuiltIntegers = kHasQuickIntegers ? Factors::integers : Factors::floats;

}  // namespace

void multiply(const Product& product, Left left, Right right, float* out, int64_t out_stride,
              bool accumulate) {
  if (kHasBfloat16 && product.factors == Factors::bfloat16) {
    multiply_pairs<kBuiltBfloat16>(product, left, right, out, out_stride, accumulate);
  } else if (kHasQuickIntegers && product.factors == Factors::integers) {
    multiply_pairs<kBuiltIntegers>(product, left, right, out, out_stride, accumulate);
  } else {
    multiply_floats(product, left, right, out, out_stride, accumulate);
  }
}

void Panels::finish(float* panel) const {
  if (factors == Factors::floats || depth == 0) return;
  const Blocks stretches = stretches_of(depth, factors);
  for (int64_t i = 0; i < stretches.count; ++i) {
    float* start = panel + stretches[i].start * width;
    pair(start, start, stretches[i].size, width);
  }
}

void Panels::fill(float* data, int64_t panel, const float* matrix, int64_t depth_stride,
                  int64_t column_stride) const {
  const Span part = span(panel);
  pack(data + offset(panel), width, matrix + part.start * column_stride, depth, depth_stride,
       part.size, column_stride);
  finish(data + offset(panel));
}

double spin_multipliers(bool bfloat16) {
  if (!bfloat16) return spin<Factors::floats>();
  return spin<kHasBfloat16 ? Factors::bfloat16 : kBuiltIntegers>();
}

}  // namespace zoo::ZOO_ISA
