// Batched matrix products. Each factor arrives through a stage in its own memory order.
#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

// A task's rows of the first factor, or its columns of the second.
struct Factor {
  // The stage's rows and columns for a stretch of the depth.
  std::pair<Span, Span> region(Span depth) const {
    if (is_depth_first) return {{matrix * whole_depth + depth.start, depth.size}, lines};
    return {{matrix * all_lines + lines.start, lines.size}, depth};
  }

  Left at(const float* data, int64_t stride) const {
    return is_depth_first ? Left{data, 1, stride} : Left{data, stride, 1};
  }

  Left read(Span depth, float* to) {
    const auto [rows, columns] = region(depth);
    cursor.run(rows, columns, to, spread(columns.size));
    return at(to, spread(columns.size));
  }

  // As `read`, but with no copy if the tensor holds plain floats along the depth.
  Left find(Span depth, float* spare) {
    const auto [rows, columns] = region(depth);
    const auto found = cursor.locate_plain(rows, columns);
    return found.data && !is_depth_first ? at(found.data, found.row_stride) : read(depth, spare);
  }

  void announce(Span depth, Lookahead& lookahead) const {
    const auto [rows, columns] = region(depth);
    cursor.announce(rows, columns, lookahead);
  }

  Cursor cursor;
  int64_t matrix;
  Span lines;
  int64_t all_lines, whole_depth;
  bool is_depth_first;
};

class Matmul : public StagedKernel {
 public:
  explicit Matmul(const KernelSpec& spec)
      : StagedKernel(spec),
        left_(spec.stages[0]),
        right_(spec.stages[1]),
        left_transposed_(spec.get("transposed", 0)),
        right_transposed_(spec.get("transposed", 1)),
        bfloat16_(uses_bfloat16(spec)),
        depth_(spec.get("sizes", 3), 256) {
    const int64_t batch = spec.get("sizes", 0), rows = spec.get("sizes", 1);
    const int64_t columns = spec.get("sizes", 2);
    executed_flops = 2. * double(batch * rows) * double(columns * depth_.total);
    // Large blocks copy each factor fewer times; shrink them only to keep every thread busy.
    const int64_t wanted = std::min<int64_t>(2 * thread_count(), int64_t(executed_flops / 1e6));
    rows_ = Blocks(rows, 264, 6);
    columns_ = Blocks(columns, 256, kPanel);
    while (batch * rows_.count * columns_.count < wanted) {
      if (columns_.size > kPanel && columns_.size >= rows_.size) {
        columns_ = Blocks(columns, columns_.size / 2, kPanel);
      } else if (rows_.size > 12) {
        rows_ = Blocks(rows, rows_.size / 2, 6);
      } else {
        break;
      }
    }
    divide(batch * rows_.count, columns_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      const int64_t matrix = slot / rows_.count;
      const Span rows = rows_[slot % rows_.count], columns = columns_[part];
      const int64_t stride = round_up(columns.size, kLanes);
      const auto [left, right, packed, result] =
          scratch(spread(rows.size) * spread(depth_.size), spread(stride) * spread(depth_.size),
                  Panels(depth_.size, columns.size, false).floats(), rows.size * stride);
      Factor first{{left_, arguments}, matrix, rows, rows_.total, depth_.total, left_transposed_};
      Factor second{{right_, arguments}, matrix,       columns,
                    columns_.total,      depth_.total, !right_transposed_};
      const Span result_rows{matrix * rows_.total + rows.start, rows.size};
      for (int64_t i = 0; i < depth_.count; ++i) {
        const Span depth = depth_[i];
        // The tile reads the first factor many times, so that one is always copied into cache.
        const Left a = first.read(depth, left), b = second.find(depth, right);
        const Panels panels(depth.size, columns.size, bfloat16_);
        for (int64_t panel = 0; panel < panels.count; ++panel) {
          panels.fill(packed, panel, b.data, b.depth_stride, b.row_stride);
        }
        Lookahead lookahead;
        if (i + 1 < depth_.count) {
          second.announce(depth_[i + 1], lookahead);
          first.announce(depth_[i + 1], lookahead);
        } else {
          output.announce(result_rows, columns, lookahead);
        }
        multiply({rows.size, columns.size, depth.size, bfloat16_, &lookahead}, a,
                 panels.from_column(packed, 0), result, stride, i > 0);
      }
      output.run(result_rows, columns, result, stride);
    });
  }

 private:
  Stage left_, right_;
  bool left_transposed_, right_transposed_, bfloat16_;
  Blocks depth_, rows_, columns_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return std::make_unique<Matmul>(spec);
}

}  // namespace zoo::ZOO_ISA
