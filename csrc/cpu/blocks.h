// Cutting work into blocks, and finding memory for them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/storage.h"
#include "core/threads.h"
#include "cpu/vector.h"

namespace zoo::ZOO_ISA {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

// What a task's working set should fit. It is a constant, not the processor's own figure, so that
// the order of sums depends on nothing but shapes, instruction set and thread count.
constexpr int64_t kCacheFloats = (kLanes == 16 ? 640 << 10 : 320 << 10) / 4;
constexpr int64_t kLineFloats = 16;

// A stride of an odd number of cache lines, so that many rows do not compete for one cache set.
constexpr int64_t spread(int64_t floats) {
  return (divide_up(floats, kLineFloats) | 1) * kLineFloats;
}

struct Span {
  int64_t start, size;
  int64_t end() const { return start + size; }
};

// `total` items in near-equal blocks of at most about `most`, each a multiple of `unit`.
struct Blocks {
  Blocks() = default;
  Blocks(int64_t total, int64_t most, int64_t unit = 1) : total(total) {
    const int64_t pieces = divide_up(total, round_up(std::max<int64_t>(most, 1), unit));
    size = std::min(total, round_up(divide_up(total, pieces), unit));
    count = divide_up(total, size);
  }

  Span operator[](int64_t i) const { return {i * size, std::min(size, total - i * size)}; }

  int64_t total = 0, size = 0, count = 0;
};

// `total` items in `wanted` blocks, or in as many as there are units. They differ by one at most.
struct Shares {
  Shares() = default;
  Shares(int64_t total, int64_t wanted, int64_t unit = 1)
      : total(total),
        unit(unit),
        units(std::max<int64_t>(divide_up(total, unit), 1)),
        count(std::clamp<int64_t>(wanted, 1, units)),
        size(std::min(total, divide_up(units, count) * unit)) {}

  Span operator[](int64_t i) const {
    const int64_t start = i * units / count * unit;
    return {start, std::min((i + 1) * units / count * unit, total) - start};
  }

  int64_t total = 0, unit = 1, units = 0, count = 0;
  int64_t size = 0;  // Of the largest.
};

// How many tasks `work` is worth, counted in multiply-adds or what takes as long. Where that is
// more than the threads, each gets the same number, up to `per_thread`.
inline int64_t task_count(double work, int64_t per_thread = 8) {
  // Some 4 microseconds, against the one or two that it takes to hand out a task and wait for it.
  constexpr double kLeastWork = 16e3 * kLanes;
  const int64_t threads = thread_count();
  const double worthwhile = std::max(work / kLeastWork, 1.);
  if (threads == 1 || worthwhile < double(threads)) return threads == 1 ? 1 : int64_t(worthwhile);
  return threads * int64_t(std::clamp(worthwhile / double(4 * threads), 1., double(per_thread)));
}

// Carves arrays of the given lengths out of the calling thread's scratch memory. Each has room
// for a vector that starts at its last element.
template <class... Sizes>
auto scratch(Sizes... floats) {
  const auto room = [](int64_t size) { return spread(size + kLanes); };
  auto* next = reinterpret_cast<float*>(thread_scratch((room(floats) + ...) * sizeof(float)));
  const auto take = [&](int64_t size) { return (next += room(size)) - room(size); };
  return std::array<float*, sizeof...(floats)>{take(floats)...};
}

// Calls body(V{}, column) across the columns, with a vector type and then with float.
template <class Body>
ZOO_INLINE void across(int64_t columns, const Body& body) {
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) body(Vec{}, column);
  for (; column < columns; ++column) body(float{}, column);
}

// Calls body<size>(start) for runs of items, most of them long enough to hide the adder's latency.
template <int kMost = 7, class Body>
ZOO_INLINE void abreast(int64_t count, const Body& body, int64_t start = 0) {
  for (; start + kMost <= count; start += kMost) body.template operator()<kMost>(start);
  if constexpr (kMost > 1) abreast<kMost / 2>(count, body, start);
}

// Calls body(chain, row) down the rows. Sums kept by chain do not wait for each other.
template <class Body>
ZOO_INLINE void down(int64_t rows, const Body& body) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    ZOO_UNROLL for (int chain = 0; chain < 4; ++chain) body(chain, row + chain);
  }
  for (; row < rows; ++row) body(0, row);
}

template <class V>
ZOO_INLINE void add_to(float* total, const V (&chains)[4]) {
  store(total, load<V>(total) + ((chains[0] + chains[1]) + (chains[2] + chains[3])));
}

// Combines a vector's lanes into one value. `combine` takes floats, and vectors of four.
template <class Combine>
ZOO_INLINE float fold_lanes(Vec values, const Combine& combine) {
  Four four = {values[0], values[1], values[2], values[3]};
  ZOO_UNROLL for (int i = 4; i < kLanes; i += 4) {
    four = combine(four, Four{values[i], values[i + 1], values[i + 2], values[i + 3]});
  }
  four = combine(four, Four{four[2], four[3], four[2], four[3]});
  return combine(float(four[0]), float(four[1]));
}

// Copies whole vectors, so it may run past both ends by less than one.
ZOO_INLINE void copy_vectors(float* to, const float* from, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) {
    Vec value = load(from + i);
    asm("" : "+r"(to));  // Or the compiler calls memcpy, which is slower for a few vectors.
    store(to + i, value);
  }
}

}  // namespace zoo::ZOO_ISA
