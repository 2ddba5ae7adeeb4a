// The host's side of a map. Its stages are its program and perhaps a sequel: see body.h.
#include <optional>

#include "cuda/kernels.h"
#include "cuda/map/compiler.h"

namespace zoo::cuda {
namespace {

class Map : public Kernel {
 public:
  explicit Map(const KernelSpec& spec) : layout_(spec.stages), launch_(compile(layout_.form)) {
    reserve(layout_.tally_bytes);
    if (layout_.tally_bytes == 0) return;
    const std::vector<uint32_t> zeros(layout_.words[kTiles]);
    arrivals_ = upload(zeros.data(), zeros.size() * sizeof(uint32_t));
    layout_.words[kArrivals] = int64_t(arrivals_->data());
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    std::vector<int64_t> words = layout_.words;
    words[kTallies] = int64_t(workspace);
    bool is_aligned = true;
    for (const auto [word, argument, alignment] : layout_.addresses) {
      words[word] = int64_t(arguments[argument]);
      is_aligned &= words[word] % alignment == 0;
    }
    if (!is_aligned && !launch_unaligned_) launch_unaligned_ = compile(layout_.unaligned_form());
    (is_aligned ? launch_ : launch_unaligned_)(layout_.grid, words);
  }

 private:
  Layout layout_;
  Launcher launch_;
  mutable Launcher launch_unaligned_;
  std::optional<Memory> arrivals_;  // Two runs of one kernel never overlap.
};

}  // namespace

std::unique_ptr<Kernel> prepare_map(const KernelSpec& spec) { return std::make_unique<Map>(spec); }

}  // namespace zoo::cuda
