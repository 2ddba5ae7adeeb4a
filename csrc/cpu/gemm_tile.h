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

// The tile, `count` times down the strip, which it leaves at the next row.
template <int kRows, int kWide, Factors kFactors>
void tiles(Strip& strip, int64_t count) {
  using Sum = std::conditional_t<kFactors == Factors::integers, Integers, Vec>;
  for (; count > 0; --count) {
    const int64_t depth = strip.depth, out_stride = strip.out_stride;
    if (depth >= kLongDepth) {
      ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
        ZOO_UNROLL for (int j = 0; j < kWide * kLanes; j += kLineFloats) {
          __builtin_prefetch(strip.out + i * out_stride + j, 1);
        }
      }
    }
    Left& left = strip.left;
    const float* rows[kRows];
    if (left.row_offsets) {
      ZOO_UNROLL for (int i = 0; i < kRows; ++i) rows[i] = left.data + *left.row_offsets++;
    } else {
      ZOO_UNROLL for (int i = 0; i < kRows; ++i) rows[i] = left.data + i * left.row_stride;
      left.data += kRows * left.row_stride;
    }
    const float* right = strip.right;
    const int64_t right_stride = strip.right_stride, upcoming_step = strip.upcoming_step;
    const char* upcoming = strip.upcoming ? strip.upcoming : reinterpret_cast<const char*>(right);
    const int64_t *offset = left.depth_offsets, *const end = offset + depth;
    Lookahead* const queue = strip.lookahead ? &strip.lookahead->current() : nullptr;
    int64_t to_fetch = strip.lookahead_share;

    Sum sums[kRows][kWide] = {};
    do {
      const int64_t* pause = end;
      if (to_fetch > 0) {
        queue->fetch(strip.lookahead_step);
        to_fetch -= strip.lookahead_step;
        if (to_fetch > 0 && end - offset > kFetchPeriod) pause = offset + kFetchPeriod;
      }
      do {
        __builtin_prefetch(upcoming += upcoming_step, 0, 2);
        Vec factors[kWide];
        ZOO_UNROLL for (int j = 0; j < kWide; ++j) factors[j] = load(right + j * kLanes);
        const int64_t k = *offset;
        ZOO_UNROLL for (int i = 0; i < kRows; ++i) {
          ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
            sums[i][j] = add_product<kFactors>(sums[i][j], rows[i] + k, factors[j]);
          }
        }
        right += right_stride;
      } while (++offset != pause);
    } while (offset != end);

    float* out = strip.out;
    const bool accumulate = strip.accumulate;
    const float *row_units = strip.row_units, *column_units = strip.column_units;
    ZOO_UNROLL for (int i = 0; i < kRows; ++i, out += out_stride) {
      ZOO_UNROLL for (int j = 0; j < kWide; ++j) {
        Vec sum = __builtin_convertvector(sums[i][j], Vec);
        if (kFactors == Factors::integers)
          sum = sum * row_units[i] * load(column_units + j * kLanes);
        store(out + j * kLanes, accumulate ? sum + load(out + j * kLanes) : sum);
      }
    }
    if (kFactors == Factors::integers) strip.row_units += kRows;
    strip.upcoming = upcoming;
    strip.out = out;
  }
}

}  // namespace zoo::ZOO_ISA
