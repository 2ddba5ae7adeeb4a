// Batched matrix products. Each factor arrives through a stage in its own memory order.
//
// A task packs its part of the second factor a piece at a time, and multiplies its first band of
// rows by each piece while that is in L1 and the next is on its way from memory. Further bands
// find the pieces packed. So a small batch streams the weights once, and a large one its rows.
#include <tuple>

#include "cpu/dots.h"
#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

constexpr int64_t kTileRows = 6;
// These bound a task's packed factor and its sums at a megabyte each.
constexpr int64_t kMostColumns = 512, kMostRows = 516, kMostDepth = 512;
constexpr int64_t kPieceFloats = 1024 * kLanes;

// One matrix of a factor. Its lines are the first factor's rows, or the second's columns.
struct Factor {
  // The stage's rows and columns for some lines and a stretch of the depth.
  std::pair<Span, Span> region(Span lines, Span depth) const {
    if (is_depth_first) return {{matrix * whole_depth + depth.start, depth.size}, lines};
    return {{matrix * all_lines + lines.start, lines.size}, depth};
  }

  // The values where they lie, if they are plain floats and `may_stay`; or else copied to `spare`.
  Left find(Span lines, Span depth, float* spare, bool may_stay) {
    const auto [rows, columns] = region(lines, depth);
    auto found = may_stay ? cursor.locate_plain(rows, columns) : Strided<const float>{};
    if (!found.data) {
      found = {spare, spread(columns.size), 1};
      cursor.run(rows, columns, spare, found.row_stride);
    }
    return is_depth_first ? Left{found.data, 1, found.row_stride}
                          : Left{found.data, found.row_stride, 1};
  }

  void announce(Span lines, Span depth, Lookahead& lookahead) const {
    const auto [rows, columns] = region(lines, depth);
    cursor.announce(rows, columns, lookahead);
  }

  Cursor cursor;
  int64_t matrix, all_lines, whole_depth;
  bool is_depth_first;
};

Span within(Span outer, Span inner) { return {outer.start + inner.start, inner.size}; }

class Matmul : public StagedKernel {
 public:
  explicit Matmul(const KernelSpec& spec)
      : StagedKernel(spec),
        left_(spec.stages[0]),
        right_(spec.stages[1]),
        left_transposed_(spec.get("transposed", 0)),
        right_transposed_(spec.get("transposed", 1)),
        is_thin_(spec.get("sizes", 1) <= kFewRows),
        // A thin product waits for memory, so rounding its factors would gain nothing.
        bfloat16_(uses_bfloat16(spec) && !is_thin_) {
    const int64_t batch = spec.get("sizes", 0), rows = spec.get("sizes", 1);
    const int64_t columns = spec.get("sizes", 2), depth = spec.get("sizes", 3);
    executed_flops = 2. * double(batch * rows) * double(columns * depth);
    share_out(batch, rows, columns, depth);
    divide(batch * rows_.count, columns_.count);

    // Few rows wait for the second factor, which memory delivers best in long runs.
    const bool is_streamed = !right_transposed_ && rows_.size <= 64;
    const int64_t longest = is_thin_ && right_transposed_ ? 4 * kMostDepth : kMostDepth;
    depth_ = Blocks(depth, is_streamed ? (is_thin_ ? 16 : 64) : longest, 2);
    piece_columns_ = round_up(kPieceFloats / depth_.size, kPanel);
    // After a short depth, the output stage has more to fetch than the product has: a band's worth
    // must fit in the cache.
    const bool is_one_band = rows_.size <= std::clamp<int64_t>(depth, 48, 144);
    band_rows_ = is_one_band ? rows_.size : std::clamp<int64_t>(depth_.size / 4, 24, 96);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      const int64_t matrix = slot / rows_.count;
      Factor first{{left_, arguments}, matrix, rows_.total, depth_.total, left_transposed_};
      Factor second{{right_, arguments}, matrix, columns_.total, depth_.total, !right_transposed_};
      compute(rows_[slot % rows_.count], columns_[part], first, second, output);
    });
  }

 private:
  // Chooses the grid of tasks that should finish first. Each task reads all the depth of its rows
  // and of its columns, so the squarer and the fewer they are, the less is read twice.
  void share_out(int64_t batch, int64_t rows, int64_t columns, int64_t depth) {
    // In multiply-adds, for one value.
    constexpr double kPacking = 12, kReading = 4;
    const auto work = [&](int64_t height, int64_t width) {
      return double(depth) *
             (double(height * width) + kPacking * double(width) + kReading * double(height));
    };
    const double all = double(batch) * work(rows, columns) + output_.work();
    const int64_t threads = std::min<int64_t>(task_count(all), thread_count());
    const int64_t unit = columns >= 2 * kPanel * threads ? kPanel : kLineFloats;
    // A result larger than its factors is a weight's gradient. Cut by rows, as the forward pass
    // cuts the weight, each part stays in one core's cache from step to step.
    const bool is_outer = batch == 1 && depth < std::min(rows, columns);
    const int64_t fewest_rows =
        std::max(divide_up(rows, kMostRows), is_outer ? std::min(threads, rows / 48) : 1);
    const int64_t fewest_columns = divide_up(columns, is_thin_ ? 8 * kMostColumns : kMostColumns);
    double best = INFINITY;
    for (int64_t across = fewest_columns; across < fewest_columns + 2 * threads; ++across) {
      const int64_t fewest_turns = divide_up(batch * across * fewest_rows, threads);
      for (int64_t turns = fewest_turns; turns <= fewest_turns + 1; ++turns) {
        const int64_t down = turns * threads / (batch * across);
        const Shares heights(rows, down, rows >= 8 * kTileRows * down ? 2 : kTileRows);
        const Shares widths(columns, across, unit);
        const double time = double(divide_up(batch * heights.count * widths.count, threads)) *
                            work(heights.size, widths.size);
        if (time < best) std::tie(best, rows_, columns_) = std::tuple(time, heights, widths);
      }
    }
  }

  void compute(Span rows, Span columns, Factor& first, Factor& second, Cursor& output) const {
    const Blocks bands(rows.size, band_rows_, kTileRows);
    const Blocks pieces(columns.size, piece_columns_, kPanel);
    const int64_t stride =
        columns.size > 64 ? spread(columns.size) : round_up(columns.size, kLanes);
    const bool keeps_pieces = bands.count > 1, keeps_sums = depth_.count > 1;
    const int64_t packed_columns = round_up(keeps_pieces ? columns.size : pieces.size, kPanel);
    const auto [left, right, packed, result] =
        scratch(spread(bands.size) * spread(depth_.size), spread(pieces.size) * spread(depth_.size),
                packed_columns * depth_.size, (keeps_sums ? rows.size : bands.size) * stride);
    for (int64_t stretch = 0; stretch < depth_.count; ++stretch) {
      const Span depth = depth_[stretch];
      const bool is_last = stretch + 1 == depth_.count;
      const Panels panels(depth.size, columns.size, bfloat16_);
      for (int64_t band = 0; band < bands.count; ++band) {
        const Span own = within(rows, bands[band]);
        const Span result_rows{first.matrix * rows_.total + own.start, own.size};
        float* sums = result + (keeps_sums ? bands[band].start * stride : 0);
        // The tile would step through a transposed factor one cache line at a time.
        const Left a = first.find(own, depth, left, !left_transposed_);
        const int64_t count = band == 0 ? pieces.count : 1;
        for (int64_t i = 0; i < count; ++i) {
          const Span piece = band == 0 ? pieces[i] : Span{0, columns.size};
          Lookahead lookahead;
          if (i + 1 < count) {
            second.announce(within(columns, pieces[i + 1]), depth, lookahead);
          } else if (band + 1 < bands.count) {
            first.announce(within(rows, bands[band + 1]), depth, lookahead);
          } else if (!is_last) {
            second.announce(within(columns, pieces[0]), depth_[stretch + 1], lookahead);
            first.announce(within(rows, bands[0]), depth_[stretch + 1], lookahead);
          }
          if (is_last) output.announce(result_rows, within(columns, piece), lookahead);

          float* place = packed + (keeps_pieces ? panels.offset(piece.start / kPanel) : 0);
          Right b = panels.from_column(place, 0);
          if (band == 0) {
            const Left given = second.find(within(columns, piece), depth, right, true);
            if (is_thin_ && right_transposed_ && a.depth_stride == 1) {
              multiply_rows(own.size, piece.size, depth.size, {a.data, a.row_stride, 1},
                            {given.data, given.row_stride, 1}, {sums + piece.start, stride, 1},
                            stretch > 0);
              continue;
            }
            if (is_thin_ && !right_transposed_ && piece.size % kLanes == 0) {
              b = {given.data, given.depth_stride};
            } else {
              pack_piece(panels, place, given, piece.size);
            }
          }
          multiply({own.size, piece.size, depth.size, bfloat16_, &lookahead}, a, b,
                   sums + piece.start, stride, stretch > 0);
        }
        if (is_last) output.run(result_rows, columns, sums, stride);
      }
    }
  }

  static void pack_piece(const Panels& panels, float* to, Left given, int64_t columns) {
    for (int64_t column = 0; column < columns; column += kPanel, to += panels.offset(1)) {
      pack(to, panels.width, given.data + column * given.row_stride, panels.depth,
           given.depth_stride, std::min(kPanel, columns - column), given.row_stride);
      panels.finish(to);
    }
  }

  Stage left_, right_;
  bool left_transposed_, right_transposed_, is_thin_, bfloat16_;
  Shares rows_, columns_;
  Blocks depth_;
  int64_t piece_columns_, band_rows_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return std::make_unique<Matmul>(spec);
}

}  // namespace zoo::ZOO_ISA
