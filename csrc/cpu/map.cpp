// An element-wise program on its own.
#include "cpu/kernels.h"
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

class Map : public StagedKernel {
 public:
  explicit Map(const KernelSpec& spec) : StagedKernel(spec) {
    // Sums lose digits in a long slot, so there are more of those than threads need.
    constexpr int64_t kMostSummed = 1024, kFewestRows = 16, kColumnUnit = 8 * kLanes;
    const int64_t rows = output_.rows(), tasks = task_count(output_.work());
    const int64_t fewest = output_.partial_bytes(1) ? divide_up(rows, kMostSummed) : 1;
    // Tasks of few rows would have as many partial sums as elements.
    const bool is_flat = rows < kFewestRows * tasks && output_.columns() >= 4 * kColumnUnit * tasks;
    rows_ = Shares(rows, std::max(is_flat ? 1 : tasks, fewest), rows >= 8 * tasks ? 4 : 1);
    columns_ = Shares(output_.columns(), tasks / rows_.count, kColumnUnit);
    divide(rows_.count, columns_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& cursor) {
      cursor.run(rows_[slot], columns_[part]);
    });
  }

 private:
  Shares rows_, columns_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_map(const KernelSpec& spec) { return std::make_unique<Map>(spec); }

}  // namespace zoo::ZOO_ISA
