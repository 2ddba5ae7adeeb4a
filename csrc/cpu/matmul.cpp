// Batched matrix products. Each factor arrives through a stage in its own memory order.
#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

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
    rows_ = Blocks(rows, 192, 6);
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
      Cursor left_cursor(left_, arguments), right_cursor(right_, arguments);
      for (int64_t i = 0; i < depth_.count; ++i) {
        const Span depth = depth_[i];
        const Left a = read(left_cursor, matrix, rows, rows_.total, depth, left_transposed_, left);
        const Left b =
            read(right_cursor, matrix, columns, columns_.total, depth, !right_transposed_, right);
        const Panels panels(depth.size, columns.size, bfloat16_);
        for (int64_t panel = 0; panel < panels.count; ++panel) {
          panels.fill(packed, panel, b.data, b.depth_stride, b.row_stride);
        }
        multiply({rows.size, columns.size, depth.size, bfloat16_}, a, panels.from_column(packed, 0),
                 result, stride, i > 0);
      }
      output.run({matrix * rows_.total + rows.start, rows.size}, columns, result, stride);
    });
  }

 private:
  // Reads `lines` (of a factor's `total` rows or columns) over a stretch of the depth.
  Left read(Cursor& cursor, int64_t matrix, Span lines, int64_t total, Span depth, bool depth_first,
            float* to) const {
    if (depth_first) {
      cursor.run({matrix * depth_.total + depth.start, depth.size}, lines, to, spread(lines.size));
      return {to, 1, spread(lines.size)};
    }
    cursor.run({matrix * total + lines.start, lines.size}, depth, to, spread(depth.size));
    return {to, spread(depth.size), 1};
  }

  Stage left_, right_;
  bool left_transposed_, right_transposed_, bfloat16_;
  Blocks depth_, rows_, columns_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_matmul(const KernelSpec& spec) {
  return std::make_unique<Matmul>(spec);
}

}  // namespace zoo::ZOO_ISA
