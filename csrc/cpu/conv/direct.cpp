// Direct convolution as an implicit GEMM: the product finds each patch's values in a slab of
// pixels, by their offsets.
#include "cpu/conv/algorithms.h"
#include "cpu/conv/image_pass.h"
#include "cpu/conv/patches.h"
#include "cpu/conv/weight_gradient.h"

namespace zoo::ZOO_ISA {
namespace {

// Dense rows suit a stage best, but those of a matrix must not crowd a few cache sets.
int64_t pitch_for(int64_t channels) {
  return channels % 64 == 0 && channels > 64 ? spread(channels) : channels;
}

// The outputs that go to the stage at a time, so that they are still in cache.
constexpr int64_t kOutputsAtOnce = 256;

class Direct : public ImagePass {
 public:
  Direct(const KernelSpec& spec, bool is_gradient, const Split& split)
      : ImagePass(spec, is_gradient, split),
        patches_(conv_, is_gradient),
        pitch_(pitch_for(split.parts[0].all_inputs.size)),
        cells_(patches_.cell_offsets(split.bands, pitch_)) {
    algorithm = "direct";
    executed_flops = conv_.direct_flops();
    for (int64_t phase = 0; phase < patches_.phase_count(); ++phase) {
      std::vector<int64_t> taps;
      for (const Tap tap : patches_.taps(phase)) taps.push_back(tap.index);
      add_phase(std::move(taps));
      patches_by_phase_.push_back(patches_.patch_offsets(phase, split.parts.inputs.size, pitch_));
    }
  }

 private:
  void convolve(const Task& task) const override {
    const Bands& bands = split_.bands;
    const Part& part = task.part;
    const bool is_one_group = part.groups.size == 1;
    const Blocks blocks(part.outputs.size, kOutputsAtOnce, kPanel);
    const int64_t pitch =
        round_up(part.groups.size * blocks.size + (is_one_group ? 0 : kLanes - 1), kLanes);
    const int64_t phases = patches_.phase_count(), floats = bands.most_cells() * pitch;
    const auto [pixels, product, merged, spare] =
        scratch(patches_.slab_pixels(bands) * pitch_, floats, phases > 1 ? floats * phases : 0,
                spare_floats());
    for (int64_t i = task.bands.start; i < task.bands.end(); ++i) {
      const Band band = bands[i];
      const int64_t cells = band.images.size * band.rows.size * patches_.x.cells;
      Left left = find_left(task, patches_.drawn_on(pixels, band, part.all_inputs, pitch_));
      for (int64_t block = 0; block < blocks.count; ++block) {
        const Span some = blocks[block], outputs{part.outputs.start + some.start, some.size};
        const Span channels{part.all_outputs.start + some.start, part.groups.size * some.size};
        const Slab result = patches_.covered(phases > 1 ? merged : product, band, channels, pitch);
        Lookahead lookahead;
        result.announce(task.output, target_, lookahead);
        if (block + 1 == blocks.count && i + 1 < task.bands.end()) {
          patches_.drawn_on(pixels, bands[i + 1], part.all_inputs, pitch_)
              .announce(task.input, source_, lookahead);
        }
        for (int64_t phase = 0; phase < phases; ++phase) {
          const bool has_taps = !patches_by_phase_[phase].empty();
          if (left.row_offsets) left.depth_offsets = patches_by_phase_[phase].data();
          if (has_taps) {
            multiply_filters(task, phase, outputs, cells, left, {pixels, pitch_, 0},
                             {product, pitch, 0}, spare, lookahead, phases - phase);
          } else {
            std::fill_n(product, cells * pitch, 0.f);
          }
          if (phases > 1) interleave(product, phase, result);
        }
        result.write(task.output, target_);
      }
    }
  }

  Left find_left(const Task& task, const Slab& slab) const {
    const Span pixels = slab.run_of_pixels(source_);
    if (patches_.is_pointwise() && pixels.size) {
      const auto found = task.input.locate_plain(pixels, slab.channels);
      const bool is_in_place =
          found.data && found.row_stride % 512 && split_.factors == Factors::floats;
      if (is_in_place) return {found.data, found.row_stride, 1};
    }
    read(task, slab);
    if (patches_.is_pointwise()) return {slab.data, pitch_, 1};
    return {slab.data, 0, 1, cells_.data()};
  }

  // Puts one phase's pixels in their places.
  void interleave(const float* product, int64_t phase, const Slab& result) const {
    const Reach &y = patches_.y, &x = patches_.x;
    for (int64_t row = phase / x.period(); row < result.images.size * result.rows.size;
         row += y.period()) {
      float* to = result.pixel(0, row, phase % x.period());
      for (int64_t cell = 0; cell < x.cells; ++cell, product += result.pitch) {
        copy_vectors(to + cell * x.period() * result.pitch, product, result.pitch);
      }
    }
  }

  Patches patches_;
  int64_t pitch_;
  std::vector<int64_t> cells_;
  std::vector<std::vector<int64_t>> patches_by_phase_;
};

// The sums are [tap, input] by output, since only a left-hand factor can go by offsets.
class DirectWeightGradient : public WeightGradient {
  static constexpr int64_t kTurnedAtOnce = 16;

 public:
  DirectWeightGradient(const KernelSpec& spec, const Split& split)
      : WeightGradient(spec, split),
        patches_(conv_, false),
        pitch_(pitch_for(split.parts[0].all_inputs.size)),
        cells_(patches_.cell_offsets(split.bands, pitch_)) {
    algorithm = "direct";
    executed_flops = conv_.direct_flops();
  }

 private:
  void sum(const Task& task) const override {
    const Bands& bands = split_.bands;
    const Part& part = task.part;
    const int64_t inputs = part.inputs.size, outputs = part.outputs.size, groups = part.groups.size;
    const int64_t height = conv_.taps() * inputs, pitch = pitch_for(part.all_outputs.size);
    const int64_t at_once = outputs_at_once(task, std::max(kPanel, kTurnedAtOnce));
    // One band's sums are done with as soon as they are made.
    const bool keeps_all = task.bands.size > 1;
    const int64_t stride = pitch_for(round_up(keeps_all ? outputs : at_once, kLanes));
    const auto memory = scratch(patches_.slab_pixels(bands) * pitch_, bands.most_cells() * pitch,
                                groups * height * stride, kTurnedAtOnce * height);
    float *pixels = memory[0], *gradients = memory[1], *turned = memory[3];
    const auto sums = [&](int64_t group, Span some) {
      return memory[2] + group * height * stride + (keeps_all ? some.start : 0);
    };
    const std::vector<int64_t> patch = patches_.patch_offsets(0, inputs, pitch_);

    const auto slabs = [&](Band band) {
      return std::pair(patches_.drawn_on(pixels, band, part.all_inputs, pitch_),
                       patches_.covered(gradients, band, part.all_outputs, pitch));
    };
    const auto read = [&](Band, const Slab& input, const Slab& gradient) {
      input.read(task.input, conv_.input);
      gradient.read(task.gradient, conv_.output);
    };
    const auto add = [&](Band band, Span some, bool is_first, Lookahead& lookahead) {
      const int64_t cells = band.images.size * band.rows.size * conv_.output.width;
      Left left{pixels, 1, pitch_};
      if (!patches_.is_pointwise()) left = {pixels, 1, 0, patch.data(), cells_.data()};
      multiply({height,
                some.size,
                cells,
                split_.factors,
                &lookahead,
                1,
                {groups, inputs, outputs, height * stride}},
               left, {gradients + some.start, pitch}, sums(0, some), stride, !is_first);
    };
    sum_bands(task, at_once, slabs, read, add, [&](Span some) {
      for (int64_t group = 0; group < groups; ++group) {
        for (int64_t first = 0; first < some.size; first += kTurnedAtOnce) {
          const int64_t count = std::min(kTurnedAtOnce, some.size - first);
          pack(turned, height, sums(group, some) + first, count, 1, height, stride);
          deliver(task, {group * outputs + some.start + first, count}, turned, inputs);
        }
      }
    });
  }

  Patches patches_;
  int64_t pitch_;
  std::vector<int64_t> cells_;
};

}  // namespace

Work direct_work(const Convolution& conv, Pass pass) {
  // A stage takes about as long over a value as this many products.
  constexpr double kStage = 8;
  const bool is_gradient = pass == Pass::input_gradient;
  const Patches patches(conv, is_gradient);
  const int64_t read = patches.y.step * patches.x.step, written = patches.phase_count();
  const auto channels = [&](const Images& images) {
    return images.channels / conv.groups * (conv.groups > 1 ? 4 : 1);
  };
  const int64_t floats = read * channels(conv.source(is_gradient)) +
                         written * std::min(channels(conv.target(is_gradient)), kOutputsAtOnce);
  // Enough cells that each weight, once fetched, is used many times.
  int64_t cells = std::clamp<int64_t>(kCacheFloats / 2 / floats, 96, 512);
  // There the cells are the depth, and both factors' stretches must share L1.
  if (pass == Pass::weight_gradient)
    cells = std::max<int64_t>(6144 / floats, conv.may_round ? 128 : 64);
  return {conv.input.count,
          patches.y.cells,
          patches.x.cells,
          conv.taps(),
          false,
          kStage * double(read),
          kStage * double(written),
          cells};
}

std::unique_ptr<Kernel> prepare_direct(const KernelSpec& spec, Pass pass, const Split& split) {
  if (pass == Pass::weight_gradient) return std::make_unique<DirectWeightGradient>(spec, split);
  return std::make_unique<Direct>(spec, pass == Pass::input_gradient, split);
}

}  // namespace zoo::ZOO_ISA
