// Depthwise convolution. Channels never mix, so they fill the vectors and there is no product to
// do.
#include "cpu/conv/algorithms.h"
#include "cpu/conv/patches.h"
#include "cpu/conv/weight_gradient.h"
#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {
namespace {

constexpr int64_t kMostChannels = 128;

Bands bands_for(const Patches& patches, int64_t images, int64_t channels) {
  const int64_t pixels_per_cell =
      patches.y.step * patches.x.step + patches.y.period() * patches.x.period();
  return Bands(images, patches.y.cells, patches.x.cells,
               kCacheFloats / 4 / (pixels_per_cell * channels));
}

class Depthwise : public ImagePass {
 public:
  Depthwise(const KernelSpec& spec, bool is_gradient)
      : ImagePass(spec, is_gradient),
        patches_(conv_, is_gradient),
        channels_(conv_.groups, kMostChannels, kLineFloats),
        bands_(bands_for(patches_, conv_.input.count, channels_.size)),
        runs_(runs_of(bands_)) {
    algorithm = "depthwise";
    executed_flops = conv_.direct_flops();
    divide(runs_.count, channels_.count);
    for (const auto& rows : patches_.y.phases) {
      for (const auto& columns : patches_.x.phases) taps_.push_back(taps_of(rows, columns));
    }
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      const Span channels = channels_[part];
      const int64_t pitch = round_up(channels.size, kLanes), taps = conv_.taps();
      const int64_t phases = patches_.y.period() * patches_.x.period();
      const auto [pixels, results, weights] =
          scratch(patches_.slab_floats(bands_, channels.size), bands_.most_cells() * phases * pitch,
                  taps * pitch);
      pack(weights, pitch, static_cast<const float*>(arguments[0]) + channels.start * taps, taps, 1,
           channels.size, taps);
      Cursor input(input_, arguments);
      for (int64_t i = runs_[slot].start; i < runs_[slot].end(); ++i) {
        const Slab source = patches_.drawn_on(pixels, bands_[i], channels);
        const Slab target = patches_.covered(results, bands_[i], channels, pitch);
        source.read(input, source_);
        Lookahead lookahead;
        target.announce(output, target_, lookahead);
        if (i + 1 < runs_[slot].end()) {
          patches_.drawn_on(pixels, bands_[i + 1], channels).announce(input, source_, lookahead);
        }
        const int64_t share =
            divide_up(lookahead.lines(),
                      target.images.size * target.rows.size * target.columns.size * pitch / kLanes);
        for (int64_t image = 0; image < target.images.size; ++image) {
          for (int64_t row = 0; row < target.rows.size; ++row) {
            convolve_row(source, target, weights, image, row, lookahead, share);
          }
        }
        target.write(output, target_);
      }
    });
  }

 private:
  // Each tap's number in the kernel, and its pixel's distance in the slab from the cell's first.
  std::vector<Tap> taps_of(const std::vector<Tap>& rows, const std::vector<Tap>& columns) const {
    const Reach &y = patches_.y, &x = patches_.x;
    const int64_t width = x.source({0, x.cells}).size;
    std::vector<Tap> taps;
    for (const Tap down : rows) {
      for (const Tap along : columns) {
        taps.push_back({down.index * conv_.x.kernel + along.index,
                        (down.offset - y.first) * width + along.offset - x.first});
      }
    }
    return taps;
  }

  void convolve_row(const Slab& source, const Slab& target, const float* weights, int64_t image,
                    int64_t row, Lookahead& lookahead, int64_t share) const {
    const Reach &y = patches_.y, &x = patches_.x;
    const int64_t source_step = x.step * source.pitch, target_step = x.period() * target.pitch;
    const int64_t pitch = target.pitch, source_pitch = source.pitch;
    const float* origin = source.pixel(image, row / y.period() * y.step, 0);
    for (int64_t phase = 0; phase < x.period(); ++phase) {
      const std::vector<Tap>& taps = taps_[row % y.period() * x.period() + phase];
      float* line = target.pixel(image, row, phase);
      abreast(x.cells, [&]<int kCells>(int64_t cell) {
        for (int64_t lane = 0; lane < pitch; lane += kLanes) {
          lookahead.fetch(share * kCells);
          Vec sums[kCells] = {};
          for (const Tap tap : taps) {
            const Vec weight = load(weights + tap.index * pitch + lane);
            const float* from = origin + tap.offset * source_pitch + cell * source_step + lane;
            ZOO_UNROLL for (int i = 0; i < kCells; ++i) sums[i] +=
                weight * load(from + i * source_step);
          }
          ZOO_UNROLL for (int i = 0; i < kCells; ++i)
              store(line + (cell + i) * target_step + lane, sums[i]);
        }
      });
    }
  }

  std::vector<std::vector<Tap>> taps_;  // For each phase.
  Patches patches_;
  Blocks channels_;
  Bands bands_;
  Blocks runs_;
};

class DepthwiseWeightGradient : public WeightGradient {
 public:
  explicit DepthwiseWeightGradient(const KernelSpec& spec)
      : WeightGradient(spec), patches_(conv_, false) {
    algorithm = "depthwise";
    executed_flops = conv_.direct_flops();
    block_channels(1, 1);
    join_groups(kMostChannels);
    share_out(bands_for(patches_, conv_.output.count, groups_.size));
  }

 private:
  void sum(const Task& task, Cursor& input, Cursor& gradient) const override {
    const Span channels = task.outputs;
    const int64_t pitch = round_up(channels.size, kLanes), taps = conv_.taps();
    const auto [pixels, gradients, sums] =
        scratch(patches_.slab_floats(bands_, channels.size), bands_.most_cells() * channels.size,
                taps * pitch);
    std::fill_n(sums, taps * pitch, 0.f);
    for (int64_t i = task.bands.start; i < task.bands.end(); ++i) {
      const Slab source = patches_.drawn_on(pixels, bands_[i], channels);
      const Slab target = patches_.covered(gradients, bands_[i], channels, channels.size);
      source.read(input, conv_.input);
      target.read(gradient, conv_.output);
      for (int64_t image = 0; image < target.images.size; ++image) {
        for (int64_t row = 0; row < target.rows.size; ++row)
          add_row(source, target, image, row, sums, pitch);
      }
    }
    for (int64_t channel = 0; channel < channels.size; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        task.sums[(channel * taps + tap) * task.pitch] = sums[tap * pitch + channel];
      }
    }
  }

  void add_row(const Slab& source, const Slab& target, int64_t image, int64_t row, float* sums,
               int64_t pitch) const {
    const int64_t source_step = patches_.x.step * source.pitch, target_step = target.pitch;
    const float* gradients = target.pixel(image, row, 0);
    for (Tap tap_down : patches_.y.phases[0]) {
      for (Tap along : patches_.x.phases[0]) {
        const float* values = patches_.source(source, image, row, tap_down, along);
        for (int64_t lane = 0; lane < pitch; lane += kLanes, sums += kLanes) {
          Vec chains[4] = {};
          down(patches_.x.cells, [&](int chain, int64_t cell) {
            chains[chain] += load(values + cell * source_step + lane) *
                             load(gradients + cell * target_step + lane);
          });
          add_to(sums, chains);
        }
      }
    }
  }

  Patches patches_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_depthwise(const KernelSpec& spec, Pass pass) {
  if (pass == Pass::weight_gradient) return std::make_unique<DepthwiseWeightGradient>(spec);
  return std::make_unique<Depthwise>(spec, pass == Pass::input_gradient);
}

}  // namespace zoo::ZOO_ISA
