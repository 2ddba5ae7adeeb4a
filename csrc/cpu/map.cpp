// An element-wise program on its own.
#include "cpu/kernels.h"
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

class Map : public StagedKernel {
 public:
  explicit Map(const KernelSpec& spec) : StagedKernel(spec) {
    constexpr int64_t kTaskElements = 32 << 10, kBlock = Stage::kBlockBytes / 4;
    // Wide tasks would have few rows, and so as many partial sums as elements.
    const int64_t widest = std::max(kBlock, kTaskElements / output_.rows());
    columns_ = Blocks(output_.columns(), widest, kBlock);
    rows_ = Blocks(output_.rows(), kTaskElements / columns_.size);
    divide(rows_.count, columns_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& cursor) {
      cursor.run(rows_[slot], columns_[part]);
    });
  }

 private:
  Blocks rows_, columns_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_map(const KernelSpec& spec) { return std::make_unique<Map>(spec); }

}  // namespace zoo::ZOO_ISA
