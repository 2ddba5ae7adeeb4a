// Batched matrix products. Each factor arrives through a stage in its own memory order.
//
// A task packs its part of the second factor a piece at a time, and multiplies its first band of
// rows by each piece while that is in L1 and the next is on its way from memory. Further bands
// find the pieces packed. So a small batch streams the weights once, and a large one its rows.
#include "cpu/dots.h"
#include "cpu/kernels.h"
#include "cpu/product_grid.h"
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

// These bound a task's packed factor at a megabyte.
constexpr int64_t kMostColumns = 512, kMostDepth = 512;
constexpr int64_t kPieceFloats = 1024 * kLanes;

// One matrix of a factor. Its lines are the first factor's rows, or the second's columns.
struct Factor {
  // The stage's rows and columns for some lines and a stretch of the depth.
  std::pair<Span, Span> region(Span lines, Span depth) const {
    if (is_depth_first) return {{matrix * whole_depth + depth.start, depth.size}, lines};
    return {{matrix * all_lines + lines.start, lines.size}, depth};
  }

  // The values where they lie, if they are plain floats; or else copied to `spare`.
  Left find(Span lines, Span depth, float* spare) {
    const auto [rows, columns] = region(lines, depth);
    auto found = cursor.locate_plain(rows, columns);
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
        factors_(is_thin_ ? Factors::floats : factors_of(spec)),
        grid_(spec.get("sizes", 0), spec.get("sizes", 1), spec.get("sizes", 2),
              spec.get("sizes", 3), output_.work(), is_thin_ ? 8 * kMostColumns : kMostColumns,
              is_thin_ && !right_transposed_) {
    const Shares &rows = grid_.rows, &columns = grid_.columns, &depths = grid_.depths;
    const int64_t batch = spec.get("sizes", 0);
    executed_flops = 2. * double(batch * rows.total) * double(columns.total * depths.total);
    divide(batch * rows.count, columns.count);
    if (depths.count > 1) part_sums_ = reserve(depths.count * part_floats() * sizeof(float));

    // Few rows wait for the second factor, which memory delivers best in long runs.
    const bool is_streamed = !right_transposed_ && rows.size <= 64;
    const int64_t longest = is_thin_ && right_transposed_ ? 4 * kMostDepth : kMostDepth;
    stretch_ = Blocks(depths.size, is_streamed ? (is_thin_ ? 16 : 64) : longest, 2).size;
    piece_columns_ = round_up(kPieceFloats / stretch_, kPanel);
    // After a short depth, the output stage has more to fetch than the product has: a band's worth
    // must fit in the cache.
    const bool is_one_band = rows.size <= std::clamp<int64_t>(depths.size, 48, 144);
    band_rows_ = is_one_band ? rows.size : std::clamp<int64_t>(stretch_ / 4, 24, 96);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    if (grid_.depths.count > 1) return run_in_parts(arguments, workspace);
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      Task task = task_for(arguments, slot, part, 0);
      task.output = &output;
      compute(task);
    });
  }

 private:
  // Its sums go to the output stage or, if there is none, stay in `kept`.
  struct Task {
    Factor first, second;
    Span rows, columns, depth;
    Cursor* output = nullptr;
    float* kept = nullptr;
  };

  Task task_for(Arguments arguments, int64_t slot, int64_t across, int64_t deep) const {
    const Shares &rows = grid_.rows, &columns = grid_.columns, &depths = grid_.depths;
    const int64_t matrix = slot / rows.count;
    return {{{left_, arguments}, matrix, rows.total, depths.total, left_transposed_},
            {{right_, arguments}, matrix, columns.total, depths.total, !right_transposed_},
            rows[slot % rows.count],
            columns[across],
            depths[deep]};
  }

  int64_t part_stride() const { return spread(grid_.columns.total); }
  int64_t part_floats() const { return grid_.rows.total * part_stride(); }

  void run_in_parts(Arguments arguments, std::byte* workspace) const {
    const Shares &rows = grid_.rows, &columns = grid_.columns;
    const auto sums_of = [&](int64_t deep, int64_t slot, int64_t across) {
      return reinterpret_cast<float*>(workspace + part_sums_) + deep * part_floats() +
             rows[slot].start * part_stride() + columns[across].start;
    };
    parallel_for(grid_.depths.count * rows.count * columns.count, [&](int64_t number) {
      const int64_t across = number % columns.count, slot = number / columns.count % rows.count;
      const int64_t deep = number / columns.count / rows.count;
      Task task = task_for(arguments, slot, across, deep);
      task.kept = sums_of(deep, slot, across);
      compute(task);
    });
    run_divided(arguments, workspace, [&](int64_t slot, int64_t across, Cursor& output) {
      float* total = sums_of(0, slot, across);
      const int64_t height = rows[slot].size, width = columns[across].size, stride = part_stride();
      for (int64_t deep = 1; deep < grid_.depths.count; ++deep) {
        const float* part = sums_of(deep, slot, across);
        for (int64_t start = 0; start < height * stride; start += stride) {
          ZOO_INDEPENDENT for (int64_t i = start; i < start + width; ++i) total[i] += part[i];
        }
      }
      output.run(rows[slot], columns[across], total, stride);
    });
  }

  void compute(Task& task) const {
    auto& [first, second, rows, columns, whole_depth, output, kept] = task;
    const Blocks bands(rows.size, band_rows_, kTileRows), stretches(whole_depth.size, stretch_, 2);
    const Blocks pieces(columns.size, piece_columns_, kPanel);
    const int64_t own_stride =
        columns.size > 64 ? spread(columns.size) : round_up(columns.size, kLanes);
    const int64_t stride = kept ? part_stride() : own_stride;
    const bool keeps_pieces = bands.count > 1, keeps_sums = kept || stretches.count > 1;
    const auto [left, turned, right, packed, result] =
        scratch(spread(bands.size) * spread(stretches.size), bands.size * spread(stretches.size),
                spread(pieces.size) * spread(stretches.size),
                round_up(keeps_pieces ? columns.size : pieces.size, kPanel) * stretches.size,
                (keeps_sums ? rows.size : bands.size) * own_stride);
    for (int64_t stretch = 0; stretch < stretches.count; ++stretch) {
      const Span depth = within(whole_depth, stretches[stretch]);
      const bool is_last = stretch + 1 == stretches.count;
      const Panels panels(depth.size, columns.size, factors_);
      for (int64_t band = 0; band < bands.count; ++band) {
        const Span own = within(rows, bands[band]);
        const Span result_rows{first.matrix * first.all_lines + own.start, own.size};
        float* sums = (kept ? kept : result) + (keeps_sums ? bands[band].start * stride : 0);
        Left a = first.find(own, depth, left);
        if (left_transposed_) {  // The tile would take a new cache line at each step of the depth.
          pack(turned, spread(depth.size), a.data, own.size, 1, depth.size, a.depth_stride);
          a = {turned, spread(depth.size), 1};
        }
        const int64_t count = band == 0 ? pieces.count : 1;
        for (int64_t i = 0; i < count; ++i) {
          const Span piece = band == 0 ? pieces[i] : Span{0, columns.size};
          Lookahead lookahead;
          if (i + 1 < count) {
            second.announce(within(columns, pieces[i + 1]), depth, lookahead);
          } else if (band + 1 < bands.count) {
            first.announce(within(rows, bands[band + 1]), depth, lookahead);
          } else if (!is_last) {
            const Span next = within(whole_depth, stretches[stretch + 1]);
            second.announce(within(columns, pieces[0]), next, lookahead);
            first.announce(within(rows, bands[0]), next, lookahead);
          }
          if (is_last && output) output->announce(result_rows, within(columns, piece), lookahead);

          const Product product{own.size, piece.size, depth.size, factors_, &lookahead};
          const Sums out{sums + piece.start, stride, stretch > 0};
          float* place = packed + (keeps_pieces ? panels.offset(piece.start / kPanel) : 0);
          if (band == 0) {
            const Left b = second.find(within(columns, piece), depth, right);
            if (is_thin_ && multiply_unpacked(product, a, b, out)) continue;
            pack_piece(panels, place, b, piece.size);
          }
          multiply(product, a, panels.from_column(place, 0), out.data, stride, out.accumulate);
        }
        if (is_last && output) output->run(result_rows, columns, sums, stride);
      }
    }
  }

  struct Sums {
    float* data;
    int64_t stride;
    bool accumulate;
  };

  // Returns whether the factors' layouts allowed it.
  bool multiply_unpacked(const Product& product, Left a, Left b, Sums out) const {
    if (!right_transposed_ && product.columns % kLanes != 0) return false;
    if (right_transposed_) {
      multiply_rows(product.rows, product.columns, product.depth, {a.data, a.row_stride, 1},
                    {b.data, b.row_stride, 1}, {out.data, out.stride, 1}, out.accumulate);
    } else {
      multiply(product, a, {b.data, b.depth_stride}, out.data, out.stride, out.accumulate);
    }
    return true;
  }

  static void pack_piece(const Panels& panels, float* to, Left given, int64_t columns) {
    for (int64_t column = 0; column < columns; column += kPanel, to += panels.offset(1)) {
      pack(to, panels.width, given.data + column * given.row_stride, panels.depth,
           given.depth_stride, std::min(kPanel, columns - column), given.row_stride);
      panels.finish(to);
    }
  }

  Stage left_, right_;
  bool left_transposed_, right_transposed_, is_thin_;
  Factors factors_;
  ProductGrid grid_;
  int64_t stretch_, piece_columns_, band_rows_;
  size_t part_sums_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return std::make_unique<Matmul>(spec);
}

}  // namespace zoo::ZOO_ISA
