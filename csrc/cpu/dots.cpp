#include "cpu/dots.h"

namespace zoo::ZOO_ISA {
namespace {

ZOO_INLINE Four quarters_added(Vec values) {
  Four total = {values[0], values[1], values[2], values[3]};
  ZOO_UNROLL for (int i = 4; i < kLanes; i += 4) {
    total += Four{values[i], values[i + 1], values[i + 2], values[i + 3]};
  }
  return total;
}

// Lane j is the total of sums[j].
ZOO_INLINE Four totals(const Vec (&sums)[4]) {
  const auto interleaved = [](Four a, Four b) {
    return Four{a[0], b[0], a[1], b[1]} + Four{a[2], b[2], a[3], b[3]};
  };
  const Four low = interleaved(quarters_added(sums[0]), quarters_added(sums[1]));
  const Four high = interleaved(quarters_added(sums[2]), quarters_added(sums[3]));
  return Four{low[0], low[1], high[0], high[1]} + Four{low[2], low[3], high[2], high[3]};
}

template <int kRows, int kColumns>
ZOO_INLINE void dots(int64_t depth, const float* left, int64_t left_stride, const float* right,
                     int64_t right_stride, float* out, int64_t out_stride, bool accumulate) {
  Vec sums[kRows][kColumns] = {};
  const auto take_step = [&](int64_t k) {
    ZOO_UNROLL for (int j = 0; j < kColumns; ++j) {
      const Vec weight = load(right + j * right_stride + k);
      ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
        sums[i][j] += weight * load(left + i * left_stride + k);
      }
    }
  };
  const int64_t ahead = kColumns * right_stride;
  int64_t k = 0;
  for (; k + kLineFloats <= depth; k += kLineFloats) {
    ZOO_UNROLL for (int j = 0; j < kColumns; ++j) {
      __builtin_prefetch(right + ahead + j * right_stride + k, 0, 2);
    }
    ZOO_UNROLL for (int i = 0; i < kLineFloats; i += kLanes) take_step(k + i);
  }
  for (; k + kLanes <= depth; k += kLanes) take_step(k);

  ZOO_UNROLL for (int i = 0; i < kRows; ++i, out += out_stride, left += left_stride) {
    if constexpr (kColumns == 4) {
      Four total = totals(sums[i]);
      for (const float *a = left + k, *b = right + k; a < left + depth; ++a, ++b) {
        total += *a * Four{b[0], b[right_stride], b[2 * right_stride], b[3 * right_stride]};
      }
      store(out, accumulate ? total + load<Four>(out) : total);
    } else {
      float total = fold_lanes(sums[i][0], [](auto a, auto b) { return a + b; });
      for (int64_t rest = k; rest < depth; ++rest) total += left[rest] * right[rest];
      *out = accumulate ? total + *out : total;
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
