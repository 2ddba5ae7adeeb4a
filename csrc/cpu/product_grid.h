// How a batch of matrix products is cut into tasks.
#pragma once

#include <cmath>

#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {

constexpr int64_t kTileRows = 6;

// The grid that should finish first. A task reads all its depth of its rows and of its columns, so
// the squarer and the fewer the tasks are, the less is read twice.
class ProductGrid {
 public:
  // `other_work` is that of the stages, and `widest` bounds a task's columns. With `prefers_depth`,
  // the second factor is what takes the time, and parts of its depth are parts of its memory.
  ProductGrid(int64_t batch, int64_t height, int64_t width, int64_t length, double other_work,
              int64_t widest, bool prefers_depth) {
    const double all = double(batch) * double(length) * work(height, width) + other_work;
    int64_t threads = std::min<int64_t>(task_count(all), thread_count());
    // Sums over parts of the depth have to be added up afterwards, so the result must be small.
    const int64_t blocks = divide_up(height, 8 * kTileRows) * divide_up(width, 64);
    int64_t deep = prefers_depth ? std::min(threads, length / std::max<int64_t>(8 * height, 32))
                                 : std::min(threads / blocks, length / 256);
    while (deep > 1 && threads % deep) --deep;
    depths = Shares(length, batch > 1 ? 1 : deep, kLineFloats);
    threads /= depths.count;

    const int64_t unit = width >= 2 * kPanel * threads ? kPanel : kLineFloats;
    // A result larger than its factors is a weight's gradient. Cut by rows, as the forward pass
    // cuts the weight, each part stays in one core's cache from step to step.
    const bool is_outer = batch == 1 && length < std::min(height, width);
    const int64_t fewest_down =
        std::max(divide_up(height, kMostRows), is_outer ? std::min(threads, height / 48) : 1);
    const int64_t fewest_across = divide_up(width, widest);
    double best = INFINITY;
    for (int64_t across = fewest_across; across < fewest_across + 2 * threads; ++across) {
      const int64_t fewest_turns = divide_up(batch * across * fewest_down, threads);
      for (int64_t turns = fewest_turns; turns <= fewest_turns + 1; ++turns) {
        const int64_t down = turns * threads / (batch * across);
        const Shares heights(height, down, height >= 8 * kTileRows * down ? 2 : kTileRows);
        const Shares widths(width, across, unit);
        const double time = double(divide_up(batch * heights.count * widths.count, threads)) *
                            work(heights.size, widths.size);
        if (time >= best) continue;
        best = time;
        rows = heights;
        columns = widths;
      }
    }
  }

  Shares rows, columns, depths;

 private:
  static constexpr int64_t kMostRows = 516;  // This bounds a task's sums at a megabyte.

  // For each step of the depth, in multiply-adds.
  static double work(int64_t height, int64_t width) {
    constexpr double kPacking = 12, kReading = 4;
    return double(height) * double(width) + kPacking * double(width) + kReading * double(height);
  }
};

}  // namespace zoo::ZOO_ISA
