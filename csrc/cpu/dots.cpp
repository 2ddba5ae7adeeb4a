#include "cpu/dots.h"

namespace zoo::ZOO_ISA {
namespace {

template <int kRows, int kColumns>
ZOO_INLINE void dots(int64_t depth, const float* left, int64_t left_stride, const float* right,
                     int64_t right_stride, float* out, int64_t out_stride, bool accumulate) {
  Vec sums[kRows][kColumns] = {};
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    ZOO_UNROLL for (int j = 0; j < kColumns; ++j) {
      __builtin_prefetch(right + (j + kColumns) * right_stride + k, 0, 2);
      const Vec factor = load(right + j * right_stride + k);
      ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
        sums[i][j] += factor * load(left + i * left_stride + k);
      }
    }
  }
  ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
    ZOO_UNROLL for (int j = 0; j < kColumns; ++j) {
      float& result = out[i * out_stride + j];
      result =
          (accumulate ? result : 0) + fold_lanes(sums[i][j], [](auto a, auto b) { return a + b; });
    }
  }
  for (; k < depth; ++k) {
    ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
      ZOO_UNROLL for (int j = 0; j < kColumns; ++j) {
        out[i * out_stride + j] += left[i * left_stride + k] * right[j * right_stride + k];
      }
    }
  }
}

}  // namespace

void multiply_rows(int64_t rows, int64_t columns, int64_t depth, Strided<const float> left,
                   Strided<const float> right, Strided<float> out, bool accumulate) {
  const auto down_rows = [&]<int kColumns>(int64_t column) {
    const auto some = [&]<int kRows>(int64_t row) {
      dots<kRows, kColumns>(depth, left.data + row * left.row_stride, left.row_stride,
                            right.data + column * right.row_stride, right.row_stride,
                            out.data + row * out.row_stride + column, out.row_stride, accumulate);
    };
    int64_t row = 0;
    for (; row + 3 <= rows; row += 3) some.template operator()<3>(row);
    if (rows - row == 2) some.template operator()<2>(row);
    if (rows - row == 1) some.template operator()<1>(row);
  };
  int64_t column = 0;
  for (; column + 4 <= columns; column += 4) down_rows.template operator()<4>(column);
  for (; column < columns; ++column) down_rows.template operator()<1>(column);
}

}  // namespace zoo::ZOO_ISA
