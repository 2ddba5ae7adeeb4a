// The gradient of an input with few channels, such as a generator's image. Taps and channels fill
// the vectors together: each source pixel is multiplied by every tap's weights, and each target
// pixel then adds up the results that reach it.
#include "cpu/conv/algorithms.h"
#include "cpu/conv/patches.h"
#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {
namespace {

class Narrow : public StagedKernel {
 public:
  explicit Narrow(const KernelSpec& spec)
      : StagedKernel(spec),
        input_(spec.stages[0]),
        conv_(spec),
        patches_(conv_, true),
        panels_(conv_.output.channels, conv_.taps() * conv_.input.channels, Factors::floats),
        pitch_(round_up(panels_.columns, kLanes)) {
    algorithm = "narrow";
    executed_flops = conv_.direct_flops();
    const int64_t images = conv_.input.count, rows = patches_.y.cells, columns = patches_.x.cells;
    const int64_t tasks = task_count(executed_flops);
    // A band multiplies again the rows that it shares with its neighbours.
    const int64_t cells = std::max(kCacheFloats / 2 / (panels_.depth + pitch_),
                                   2 * patches_.y.source({0, 1}).size * columns);
    bands_ = Bands(images, rows, columns, std::min(cells, images * rows * columns / tasks));
    runs_ = Shares(bands_.count(), tasks);
    cells_ = patches_.cell_offsets(bands_, pitch_);
    for (int64_t phase = 0; phase < patches_.phase_count(); ++phase) {
      std::vector<int64_t>& offsets = terms_.emplace_back();
      for (const Tap tap : patches_.taps(phase)) {
        offsets.push_back(tap.offset * pitch_ + tap.index * conv_.input.channels);
      }
    }
    divide(runs_.count, 1);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t, Cursor& output) {
      const int64_t depth = panels_.depth, channels = conv_.input.channels;
      const int64_t most = patches_.slab_pixels(bands_);
      const auto [weights, pixels, products, results] =
          scratch(panels_.floats(), most * depth, most * pitch_,
                  bands_.most_cells() * patches_.phase_count() * channels);
      for (int64_t panel = 0; panel < panels_.count; ++panel) {
        panels_.fill(weights, panel, static_cast<const float*>(arguments[0]), panels_.columns, 1);
      }
      Cursor input(input_, arguments);
      for (int64_t i = runs_[slot].start; i < runs_[slot].end(); ++i) {
        const Slab source = patches_.drawn_on(pixels, bands_[i], {0, depth}, depth);
        source.read(input, conv_.output);
        const int64_t rows = source.images.size * source.rows.size * source.columns.size;
        multiply({rows, panels_.columns, depth, Factors::floats}, {pixels, depth, 1},
                 panels_.from_column(weights, 0), products, pitch_, false);
        const Slab target = patches_.covered(results, bands_[i], {0, channels}, channels);
        add_terms(products, target);
        target.write(output, conv_.input);
      }
    });
  }

 private:
  // Pixels go in order, since each store runs on into the next few.
  void add_terms(const float* products, const Slab& target) const {
    const Reach &y = patches_.y, &x = patches_.x;
    float* to = target.data;
    for (int64_t row = 0; row < target.images.size * target.rows.size; ++row) {
      const int64_t* starts = &cells_[row / y.period() * x.cells];
      const auto* phases = &terms_[row % y.period() * x.period()];
      for (int64_t cell = 0; cell < x.cells; ++cell) {
        for (int64_t phase = 0; phase < x.period(); ++phase, to += target.pitch) {
          Vec sum{};
          for (const int64_t offset : phases[phase]) sum += load(products + starts[cell] + offset);
          store(to, sum);
        }
      }
    }
  }

  Stage input_;
  Convolution conv_;
  Patches patches_;
  Panels panels_;
  int64_t pitch_;
  Bands bands_;
  Shares runs_;
  std::vector<int64_t> cells_;
  std::vector<std::vector<int64_t>> terms_;  // For each phase.
};

}  // namespace

bool suits_narrow(const Convolution& conv) {
  const auto is_dense = [](Convolution::Axis axis) {
    return axis.dilation == 1 && axis.stride <= axis.kernel;
  };
  return conv.groups * conv.bundle == 1 && conv.taps() > 1 && is_dense(conv.y) &&
         is_dense(conv.x) && 2 * conv.input.channels <= kLanes;
}

std::unique_ptr<Kernel> prepare_narrow(const KernelSpec& spec) {
  return std::make_unique<Narrow>(spec);
}

}  // namespace zoo::ZOO_ISA
