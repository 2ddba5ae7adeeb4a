// The register tile: the one inner loop of every matrix product. Only gemm.cpp includes this.
#pragma once

#include "cpu/gemm.h"
#include "cpu/pairs.h"

namespace zoo::ZOO_ISA {

constexpr int kVectors = kPanel / kLanes;

// From this depth on, the factors and the result are unlikely to be in a near cache.
constexpr int64_t kLongDepth = 32;

// Narrow tiles are taller, so that enough sums are in flight to hide the multiplier's latency.
constexpr int kTallest = 8;
constexpr int most_rows(int vectors) { return vectors * 2 <= kVectors ? kTallest : 6; }

// Rows that are a known distance apart need no register each, so one vector can have twice as many.
constexpr int kEvenRows = kRegisters / 2;

// A stretch of one panel, and the rows that pass over it.
struct Strip {
  Left left;  // Its depth always goes by offsets.
  const float* right;
  int64_t right_stride;
  float* out;
  int64_t out_stride;
  int64_t depth;
  bool accumulate;
  const float *row_units = nullptr, *column_units = nullptr;
  // The right-hand factor's next stretch, or null, and the lines that each tile takes from the
  // caller's queue. Both are fetched a little at a time: a burst would hold up the tile's own
  // loads.
  const char* upcoming = nullptr;
  int64_t upcoming_step = 0;
  Lookahead* lookahead = nullptr;
  int64_t lookahead_share = 0, lookahead_step = 0;
};

// The steps between two turns at the caller's queue.
constexpr int64_t kFetchPeriod = 16;

template <Factors kFactors, class Sum>
ZOO_INLINE Sum add_product(Sum sum, const float* left, Vec right) {
  if constexpr (kFactors == Factors::floats) {
    return sum + *left * right;
  } else {
    return add_pair_products(sum, Words{} + load<uint32_t>(left), (Words)right);
  }
}

// The tile, `count` times down the strip from `row`. A `kRowStride` promises the left-hand
// factor's.
template <int kRows, int kWide, Factors kFactors, int64_t kRowStride = 0>
void tiles(Strip& strip, int64_t row, int64_t count) {
  using Sum = std::conditional_t<kFactors == Factors::integers, Integers, Vec>;
  // A narrow tile is held back by its loads, and its rows take up the registers.
  constexpr bool kFetchesRight = most_rows(kWide) < kTallest;
  const Left& left = strip.left;
  for (const int64_t last = row + count * kRows; row < last; row += kRows) {
    asm("" : "+r"(row));  // Or the compiler keeps a running pointer for each row, on the stack.
    if (strip.depth >= kLongDepth) {
      const float* out = strip.out + row * strip.out_stride;
      ZOO_UNROLL for (int i = 0; i < kRows; ++i, out += strip.out_stride) {
        ZOO_UNROLL for (int j = 0; j < kWide * kLanes; j += kLineFloats) {
          __builtin_prefetch(out + j, 1);
        }
      }
    }
    const float* right = strip.right;
    const int64_t right_stride = strip.right_stride, upcoming_step = strip.upcoming_step;
    const char* upcoming = strip.upcoming ? strip.upcoming : reinterpret_cast<const char*>(right);
    const int64_t *offset = left.depth_offsets, *const end = offset + strip.depth;

    Sum sums[kRows][kWide] = {};
    const auto step_until = [&](const int64_t* pause) __attribute__((always_inline)) {
      const float* rows[kRows];
      if (!kRowStride && left.row_offsets) {
        ZOO_UNROLL for (int i = 0; i < kRows; ++i) rows[i] = left.data + left.row_offsets[row + i];
      } else {
        rows[0] = left.data + row * left.row_stride;
        ZOO_UNROLL for (int i = 1; i < kRows; ++i) rows[i] = rows[i - 1] + left.row_stride;
      }
      do {
        if (kFetchesRight) __builtin_prefetch(upcoming += upcoming_step, 0, 2);
        Vec factors[kWide];
        ZOO_UNROLL for (int j = 0; j < kWide; ++j) factors[j] = load(right + j * kLanes);
        const int64_t k = *offset;
        const float* first = rows[0] + k;
        if (kRowStride) asm("" : "+r"(first));  // Or each row gets a register after all.
        ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
          const float* value = kRowStride ? first + i * kRowStride : rows[i] + k;
          ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
            sums[i][j] = add_product<kFactors>(sums[i][j], value, factors[j]);
          }
        }
        right += right_stride;
      } while (++offset != pause);
    };
    for (int64_t to_fetch = strip.lookahead_share; to_fetch > 0;) {
      strip.lookahead->current().fetch(strip.lookahead_step);
      to_fetch -= strip.lookahead_step;
      if (to_fetch <= 0 || end - offset <= kFetchPeriod) break;
      step_until(offset + kFetchPeriod);
    }
    step_until(end);

    const int64_t out_stride = strip.out_stride;
    const float *row_units = strip.row_units, *column_units = strip.column_units;
    const auto finish = [&](bool accumulate) __attribute__((always_inline)) {
      float* out = strip.out + row * out_stride;
      Vec units[kWide];
      ZOO_UNROLL for (int j = 0; kFactors == Factors::integers && j < kWide; ++j) {
        units[j] = load(column_units + j * kLanes);
      }
      ZOO_UNROLL for (int i = 0; i < kRows; ++i, out += out_stride) {
        const float row_unit = kFactors == Factors::integers ? row_units[row + i] : 1;
        ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
          Vec sum = __builtin_convertvector(sums[i][j], Vec);
          if (kFactors == Factors::integers) sum = sum * row_unit * units[j];
          store(out + j * kLanes, accumulate ? sum + load(out + j * kLanes) : sum);
        }
      }
    };
    strip.accumulate ? finish(true) : finish(false);
    if (kFetchesRight && strip.upcoming) strip.upcoming = upcoming;
  }
}

}  // namespace zoo::ZOO_ISA
