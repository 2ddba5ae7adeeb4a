// The matrix product under every convolution and matmul, for one thread.
#pragma once

#include "core/kernel.h"
#include "cpu/lookahead.h"
#include "cpu/packing.h"

namespace zoo::ZOO_ISA {

// The columns that one register tile covers.
constexpr int64_t kPanel = kLanes * (kRegisters == 32 ? 4 : 2);

// Rows by depth. One of the two strides is 1.
struct Left {
  Left from(int64_t row, int64_t depth) const {
    if (!row_offsets)
      return {data + row * row_stride + depth * depth_stride, row_stride, depth_stride};
    return {data, row_stride, depth_stride, row_offsets + row, depth_offsets + depth};
  }

  const float* data;
  int64_t row_stride, depth_stride;
  // If these are given, an element lies at the sum of its two offsets, so a convolution's patches
  // need no copy. The stride of 1 then names the axis that has runs of neighbours.
  const int64_t *row_offsets = nullptr, *depth_offsets = nullptr;
};

// Depth by columns, in panels of kPanel columns. Rows can be read up to a whole vector.
struct Right {
  const float* data;
  int64_t depth_stride;
  int64_t panel_stride = kPanel;  // The default describes a row-major matrix.
  bool is_paired = false;
};

// A kernel's products round their factors to bfloat16 if that is its precision, and is quicker.
inline Factors factors_of(const KernelSpec& spec) {
  const bool rounds = kHasBfloat16 && DType(spec.get("precision")) == DType::bfloat16;
  return rounds ? Factors::bfloat16 : Factors::floats;
}

// Several products of one shape, and the distances from each one's matrices to the next one's.
struct Series {
  int64_t count = 1, left = 0, right = 0, out = 0;
};

struct Product {
  int64_t rows, columns, depth;
  Factors factors;
  // Memory to fetch meanwhile, and how many calls, this one included, share that work.
  Lookahead* lookahead = nullptr;
  int64_t turns = 1;
  Series series = {};
};

// out = left x right, or out += left x right. Rows of `out` are written up to a whole vector.
void multiply(const Product& product, Left left, Right right, float* out, int64_t out_stride,
              bool accumulate);

// The depth goes in stretches, so that one of a panel stays in L1 while every row passes over it.
constexpr int64_t kLongestStretch = 256;
inline Blocks stretches_of(int64_t depth, Factors factors) {
  return Blocks(depth, kPanel > 16 && factors == Factors::floats ? 128 : kLongestStretch, 2);
}

// The layout of a right-hand factor that is packed once and used often. A stretch of pairs starts
// where its floats would, and is followed by its units.
struct Panels {
  Panels() = default;
  Panels(int64_t depth, int64_t columns, Factors factors)
      : depth(depth),
        columns(columns),
        width(std::min(kPanel, round_up(columns, kLanes))),
        count(divide_up(columns, kPanel)),
        factors(factors) {}

  int64_t floats() const { return offset(count); }
  int64_t offset(int64_t panel) const {
    return panel * (depth + (factors == Factors::integers)) * width;
  }
  Span span(int64_t panel) const {
    return {panel * kPanel, std::min(kPanel, columns - panel * kPanel)};
  }
  // A product that starts inside a panel must end there.
  Right from_column(const float* data, int64_t column) const {
    return {data + offset(column / kPanel) + column % kPanel, width, offset(1),
            factors != Factors::floats};
  }
  // Pairs a stretch of `size` dense rows of `length` floats. `to` may be `from`.
  void pair(float* to, const float* from, int64_t size, int64_t length) const {
    pair_rows(factors, {to, width, to + divide_up(size, 2) * width}, from, length, size, length);
  }
  // Call once a panel has been filled with floats.
  void finish(float* panel) const;
  // Fills and finishes one of the panels at `data` from a matrix with one stride of 1.
  void fill(float* data, int64_t panel, const float* matrix, int64_t depth_stride,
            int64_t column_stride) const;

  int64_t depth = 0, columns = 0, width = 0, count = 0;
  Factors factors = Factors::floats;
};

double spin_multipliers(bool bfloat16);

}  // namespace zoo::ZOO_ISA
