// Fetching memory before it is needed. A convolution alternates between stages, which wait for
// memory, and products, which do not touch it; this lets the products do the waiting for free.
#pragma once

#include <utility>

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
  // Queues `rows` stretches of `bytes`, which start `stride` bytes apart.
  void add(const void* start, int64_t bytes, int64_t rows = 1, int64_t stride = 0) {
    if (stride < bytes + 64) bytes += (std::exchange(rows, 1) - 1) * stride;
    // More than the cache holds beside the task's own data would only be evicted again.
    const int64_t room = kCacheFloats / kLineFloats - lines_;
    const int64_t count = std::min(divide_up(bytes + (stride % 64 ? 63 : 0), 64), room);
    if (size_ == kCapacity || count <= 0) return;
    rows = std::min(rows, room / count);
    ranges_[size_++] = {{static_cast<const float*>(start), count}, count, rows, stride};
    lines_ += count * rows;
  }

  // Once its own ranges are fetched, this queue serves a share of a less urgent one.
  void continue_with(Lookahead& later, int64_t turns) {
    later_ = &later;
    borrowed_ = divide_up(later.lines(), turns);
  }
  Lookahead& current() { return later_ && lines_ == 0 ? *later_ : *this; }

  int64_t lines() const { return lines_ + borrowed_; }

  ZOO_INLINE void fetch(int64_t most) {
    while (most > 0 && next_ < size_) {
      Range& range = ranges_[next_];
      const int64_t taken = range.rest.fetch(most);
      most -= taken;
      lines_ -= taken;
      if (range.rest.count) return;
      const auto* end = reinterpret_cast<const std::byte*>(range.rest.start);
      range.rest = {reinterpret_cast<const float*>(end + range.stride - 64 * range.width),
                    range.width};
      next_ += --range.rows == 0;
    }
  }

 private:
  struct Range {
    Lines rest;  // Of the present row.
    int64_t width, rows, stride;
  };

  static constexpr int kCapacity = 12;
  Range ranges_[kCapacity];
  int size_ = 0, next_ = 0;
  int64_t lines_ = 0, borrowed_ = 0;
  Lookahead* later_ = nullptr;
};

}  // namespace zoo::ZOO_ISA
