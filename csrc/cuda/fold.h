// Reductions in a fixed order, without atomics: each thread folds some rows, a block folds its
// threads by halves, and a second kernel folds the blocks.
#pragma once

#include <bit>

#include "cuda/launch.h"

namespace zoo::cuda {

// Enough to fill the largest GPU. It is fixed, so that sums have one order on all of them.
constexpr int64_t kManyBlocks = 1024;

// A block's threads as `lanes` rows of `width` columns.
struct Tile {
  int width, lanes;
  bool lanes_are_neighbours = false;  // For rows that lie side by side in memory.

  // The tile of at most `threads` for a matrix whose columns lie side by side.
  static Tile across(int64_t rows, int64_t columns, int threads = kMostThreads) {
    const int64_t widest = std::min<int64_t>(std::max<int64_t>(32, threads / rows), threads);
    const int64_t width = divide_up(columns, divide_up(columns, widest));
    return {int(width), int(std::min(rows, threads / width))};
  }

  static Tile along(int64_t rows, int64_t columns) {
    const int64_t lanes = std::min<int64_t>(rows, kMostThreads);
    return {int(std::min(columns, kMostThreads / lanes)), int(lanes), true};
  }

  ZOO_DEVICE int threads() const { return width * lanes; }
  ZOO_DEVICE int column(int thread) const {
    return lanes_are_neighbours ? thread / lanes : thread % width;
  }
  ZOO_DEVICE int lane(int thread) const {
    return lanes_are_neighbours ? thread % lanes : thread / width;
  }

  // After this many rounds, numbered from 1, lane 0 has taken in all the others.
  int rounds() const { return std::bit_width(unsigned(lanes - 1)); }

  // The thread whose value `thread` takes in during a round, or -1.
  ZOO_DEVICE int partner(int thread, int round) const {
    const int gap = 1 << (round - 1), own = lane(thread);
    if (own % (2 * gap) != 0 || own + gap >= lanes) return -1;
    return thread + gap * (lanes_are_neighbours ? 1 : width);
  }
};

// An Op has a type Value, and read(column, row), combine(column, a, b) and write(column, value).
template <class Op>
struct FoldBody {
  using Value = typename Op::Value;

  Op op;
  Tile tile;
  int rounds;
  int64_t rows, columns, splits;
  Value* spilled;  // [splits, columns], if there are several.

  ZOO_DEVICE void operator()(const Thread& thread, int phase) const {
    const int64_t column = thread.block / splits * tile.width + tile.column(thread.index);
    if (column >= columns) return;
    const int64_t split = thread.block % splits, step = splits * tile.lanes;
    auto* values = static_cast<Value*>(thread.shared);
    Value& own = values[thread.index];
    if (phase == 0) {
      int64_t row = split * tile.lanes + tile.lane(thread.index);
      Value total = op.read(column, row);
      while ((row += step) < rows) total = op.combine(column, total, op.read(column, row));
      own = total;
    } else if (const int partner = tile.partner(thread.index, phase); partner >= 0) {
      own = op.combine(column, own, values[partner]);
    }
    if (phase < rounds || tile.lane(thread.index) != 0) return;
    if (splits == 1) return op.write(column, own);
    spilled[split * columns + column] = own;
  }
};

template <class Op>
struct Spilled : Op {
  const typename Op::Value* values;
  int64_t columns;

  ZOO_DEVICE auto read(int64_t column, int64_t row) const { return values[row * columns + column]; }
};

// Folds each column of a matrix.
template <class Op>
class Fold {
 public:
  Fold(int64_t rows, int64_t columns, Tile tile) : rows_(rows), columns_(columns), tile_(tile) {
    constexpr int64_t kWorthSplitting = 16;  // Rows for each thread.
    const int64_t spare = kManyBlocks / divide_up(columns, tile.width);
    splits_ = std::max<int64_t>(std::min(spare, rows / (tile.lanes * kWorthSplitting)), 1);
  }

  size_t workspace_bytes() const { return splits_ > 1 ? splits_ * columns_ * sizeof(Value) : 0; }

  void run(const Op& op, std::byte* workspace) const {
    auto* spilled = reinterpret_cast<Value*>(workspace);
    pass(op, tile_, rows_, splits_, spilled);
    if (splits_ == 1) return;
    pass(Spilled<Op>{op, spilled, columns_}, Tile::across(splits_, columns_), splits_, 1, nullptr);
  }

 private:
  using Value = typename Op::Value;

  template <class Source>
  void pass(const Source& op, Tile tile, int64_t rows, int64_t splits, Value* spilled) const {
    const Grid grid{divide_up(columns_, tile.width) * splits, tile.threads(),
                    tile.threads() * sizeof(Value), tile.rounds() + 1};
    launch(grid, FoldBody<Source>{op, tile, tile.rounds(), rows, columns_, splits, spilled});
  }

  int64_t rows_, columns_, splits_;
  Tile tile_;
};

}  // namespace zoo::cuda
