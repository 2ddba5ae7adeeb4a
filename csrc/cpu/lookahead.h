// Fetching memory before it is needed. A convolution alternates between stages, which wait for
// memory, and products, which do not touch it; this lets the products do the waiting for free.
#pragma once

#include "cpu/blocks.h"

namespace zoo::ZOO_ISA {

// Consecutive cache lines.
struct Lines {
  // Fetches and drops the first few, and returns how many.
  ZOO_INLINE int64_t fetch(int64_t most) {
    const int64_t taken = std::min(most, count);
    for (int64_t i = 0; i < taken; ++i) __builtin_prefetch(start + i * kLineFloats, 0, 2);
    start += taken * kLineFloats;
    count -= taken;
    return taken;
  }

  const float* start = nullptr;
  int64_t count = 0;
};

// A queue of ranges, in the order that they will be needed.
class Lookahead {
 public:
  void add(const void* start, int64_t bytes) {
    // More than the cache holds beside the task's own data would only be evicted again.
    const int64_t count = std::min(divide_up(bytes, 64), kCacheFloats / kLineFloats - lines_);
    if (size_ == kCapacity || count <= 0) return;
    ranges_[size_++] = {static_cast<const float*>(start), count};
    lines_ += count;
  }

  int64_t lines() const { return lines_; }

  ZOO_INLINE void fetch(int64_t most) {
    if (next_ == size_) return;
    lines_ -= ranges_[next_].fetch(most);
    next_ += ranges_[next_].count == 0;
  }

 private:
  static constexpr int kCapacity = 12;
  Lines ranges_[kCapacity];
  int size_ = 0, next_ = 0;
  int64_t lines_ = 0;
};

}  // namespace zoo::ZOO_ISA
