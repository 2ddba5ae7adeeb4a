// The matrix product under every convolution and matmul, for one thread.
#pragma once

#include "core/kernel.h"
#include "cpu/lookahead.h"

namespace zoo::ZOO_ISA {

// The columns that one register tile covers.
constexpr int64_t kPanel = kLanes * (kRegisters == 32 ? 4 : 2);

// Rows by depth. One of the two strides is 1.
struct Left {
  const float* data;
  int64_t row_stride, depth_stride;
};

// Depth by columns, in panels of kPanel columns. Rows can be read up to a whole vector.
struct Right {
  const float* data;
  int64_t depth_stride;
  int64_t panel_stride = kPanel;  // The default describes a row-major matrix.
  bool is_paired = false;
};

// Whether a kernel's products round their factors to bfloat16.
inline bool uses_bfloat16(const KernelSpec& spec) {
  return kHasBfloat16 && DType(spec.get("precision")) == DType::bfloat16;
}

struct Product {
  int64_t rows, columns, depth;
  bool bfloat16;  // Round the factors to bfloat16. Needs kHasBfloat16.
  // Memory to fetch meanwhile, and how many products, this one included, share that work.
  Lookahead* lookahead = nullptr;
  int64_t turns = 1;
};

// out = left x right, or out += left x right. Rows of `out` are written up to a whole vector.
void multiply(Product product, Left left, Right right, float* out, int64_t out_stride,
              bool accumulate);

// The layout of a right-hand factor that is packed once and used often.
struct Panels {
  Panels() = default;
  Panels(int64_t depth, int64_t columns, bool bfloat16)
      : depth(depth),
        columns(columns),
        width(std::min(kPanel, round_up(columns, kLanes))),
        count(divide_up(columns, kPanel)),
        bfloat16(bfloat16) {}

  int64_t floats() const { return count * depth * width; }
  int64_t offset(int64_t panel) const { return panel * depth * width; }
  Span span(int64_t panel) const {
    return {panel * kPanel, std::min(kPanel, columns - panel * kPanel)};
  }
  Right from_column(const float* data, int64_t column) const {
    return {data + offset(column / kPanel), width, depth * width, bfloat16};
  }
  // Call once a panel has been filled with floats.
  void finish(float* panel) const;
  // Fills and finishes one of the panels at `data` from a matrix with one stride of 1.
  void fill(float* data, int64_t panel, const float* matrix, int64_t depth_stride,
            int64_t column_stride) const;

  int64_t depth = 0, columns = 0, width = 0, count = 0;
  bool bfloat16 = false;
};

// Fills `depth` rows of `width` floats from a matrix with one stride of 1, padding with zeros.
void pack(float* to, int64_t width, const float* from, int64_t depth, int64_t depth_stride,
          int64_t columns, int64_t column_stride);

double spin_multipliers(bool bfloat16);

}  // namespace zoo::ZOO_ISA
