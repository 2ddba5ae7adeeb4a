// Direct convolution as an implicit GEMM: a task gathers one band's patches into cache, just
// before it multiplies them.
#include "cpu/conv/algorithms.h"
#include "cpu/conv/patches.h"
#include "cpu/conv/weight_gradient.h"
#include "cpu/gemm.h"

namespace zoo::ZOO_ISA {
namespace {

// Enough cells that each weight, once fetched, is used many times.
int64_t band_cells(int64_t floats_per_cell) {
  return std::clamp<int64_t>(kCacheFloats / 2 / floats_per_cell, 96, 512);
}

class Direct : public ImagePass {
 public:
  Direct(const KernelSpec& spec, bool is_gradient)
      : ImagePass(spec, is_gradient),
        patches_(conv_, is_gradient),
        depth_(source_.channels / conv_.groups) {
    algorithm = "direct";
    executed_flops = conv_.direct_flops();
    const int64_t width = target_.channels / conv_.groups;
    for (int64_t y = 0; y < patches_.y.period(); ++y) {
      for (int64_t x = 0; x < patches_.x.period(); ++x) {
        const auto taps = int64_t(patches_.y.phases[y].size() * patches_.x.phases[x].size());
        const Panels panels(taps * depth_, width, conv_.bfloat16);
        phases_.push_back({y, x, panels, reserve(conv_.groups * panels.floats() * sizeof(float))});
        stride_ = std::max(stride_, Patches::stride(panels.depth));
      }
    }
    bands_ = Bands(target_.count, patches_.y.cells, patches_.x.cells,
                   band_cells(stride_ + width * int64_t(phases_.size())));
    channels_ = split_channels(width, bands_.count() * conv_.groups);
    runs_ = runs_of(bands_);
    divide(runs_.count, conv_.groups * channels_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    const int64_t panels = phases_[0].panels.count;
    const float* weights = bundled_weights(arguments, workspace);
    parallel_for(conv_.groups * panels, [&](int64_t task) {
      for (const Phase& phase : phases_) {
        pack_weights(phase, weights, task / panels, task % panels, workspace);
      }
    });
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      Cursor input(input_, arguments);
      const Span run = runs_[slot];
      for (int64_t i = run.start; i < run.end(); ++i) {
        convolve(i, i + 1 < run.end(), part / channels_.count, channels_[part % channels_.count],
                 input, output, workspace);
      }
    });
  }

 private:
  struct Phase {
    float* weights(std::byte* workspace, int64_t group) const {
      return reinterpret_cast<float*>(workspace + offset) + group * panels.floats();
    }

    int64_t y, x;
    Panels panels;
    size_t offset;
  };

  void pack_weights(const Phase& phase, const float* weights, int64_t group, int64_t panel,
                    std::byte* workspace) const {
    const int64_t filter = conv_.taps() * conv_.group_inputs();
    const int64_t depth_stride = is_gradient_ ? filter : 1;
    const int64_t column_stride = is_gradient_ ? 1 : filter;
    const Span columns = phase.panels.span(panel);
    weights += group * conv_.group_outputs() * filter + columns.start * column_stride;
    float* const start = phase.weights(workspace, group) + phase.panels.offset(panel);
    float* to = start;
    for (const Tap& y : patches_.y.phases[phase.y]) {
      for (const Tap& x : patches_.x.phases[phase.x]) {
        const int64_t tap = y.index * conv_.x.kernel + x.index;
        pack(to, phase.panels.width, weights + tap * conv_.group_inputs(), depth_, depth_stride,
             columns.size, column_stride);
        to += depth_ * phase.panels.width;
      }
    }
    phase.panels.finish(start);
  }

  void convolve(int64_t number, bool has_next, int64_t group, Span channels, Cursor& input,
                Cursor& output, std::byte* workspace) const {
    const int64_t pitch = round_up(channels.size, kLanes), most = bands_.most_cells();
    const auto phase_count = int64_t(phases_.size());
    const auto [pixels, patches, product, merged] =
        scratch(patches_.slab_floats(bands_, depth_), most * stride_, most * pitch,
                phase_count > 1 ? most * pitch * phase_count : 0);
    const Band band = bands_[number];
    const Slab slab = patches_.drawn_on(pixels, band, {group * depth_, depth_});
    slab.read(input, source_);
    const Reach &y = patches_.y, &x = patches_.x;
    const Slab result =
        patches_.covered(phase_count > 1 ? merged : product, band,
                         {group * channels_.total + channels.start, channels.size}, pitch);
    Lookahead lookahead;
    result.announce(output, target_, lookahead);
    if (has_next)
      patches_.drawn_on(pixels, bands_[number + 1], slab.channels)
          .announce(input, source_, lookahead);
    const int64_t lines = band.images.size * band.rows.size, cells = lines * x.cells;
    for (const Phase& phase : phases_) {
      if (phase.panels.depth == 0) {
        std::fill_n(product, cells * pitch, 0.f);
      } else {
        const Left left =
            patches_.gather(slab, band, y.phases[phase.y], x.phases[phase.x], patches, stride_);
        multiply({cells, channels.size, phase.panels.depth, conv_.bfloat16, &lookahead,
                  &phases_.back() - &phase + 1},
                 left, phase.panels.from_column(phase.weights(workspace, group), channels.start),
                 product, pitch, false);
      }
      for (int64_t line = 0; phase_count > 1 && line < lines; ++line) {
        for (int64_t cell = 0; cell < x.cells; ++cell) {
          copy_vectors(result.pixel(0, line * y.period() + phase.y, cell * x.period() + phase.x),
                       product + (line * x.cells + cell) * pitch, pitch);
        }
      }
    }
    result.write(output, target_);
  }

  Patches patches_;
  int64_t depth_, stride_ = 0;
  std::vector<Phase> phases_;
  Bands bands_;
  Blocks runs_, channels_;
};

class DirectWeightGradient : public WeightGradient {
 public:
  explicit DirectWeightGradient(const KernelSpec& spec)
      : WeightGradient(spec), patches_(conv_, false) {
    algorithm = "direct";
    executed_flops = conv_.direct_flops();
    block_channels(576 / conv_.taps(), 256);
    share_out(Bands(conv_.output.count, conv_.output.height, conv_.output.width,
                    band_cells(conv_.taps() * inputs_.size + outputs_.size)));
  }

 private:
  void sum(const Task& task, Cursor& input, Cursor& gradient) const override {
    const int64_t depth = conv_.taps() * task.inputs.size, stride = Patches::stride(depth);
    const int64_t pitch = task.outputs.size > 64 ? spread(task.outputs.size) : task.outputs.size;
    const auto [pixels, patches, gradients, sums] =
        scratch(patches_.slab_floats(bands_, task.inputs.size), bands_.most_cells() * stride,
                bands_.most_cells() * pitch, task.outputs.size * stride);
    const auto source = [&, data = pixels](int64_t i) {
      return patches_.drawn_on(data, bands_[i], task.inputs);
    };
    const auto target = [&, data = gradients](int64_t i) {
      return patches_.covered(data, bands_[i], task.outputs, pitch);
    };
    for (int64_t i = task.bands.start; i < task.bands.end(); ++i) {
      const Band band = bands_[i];
      Lookahead lookahead;
      if (i + 1 < task.bands.end()) {
        source(i + 1).announce(input, conv_.input, lookahead);
        target(i + 1).announce(gradient, conv_.output, lookahead);
      }
      const Slab slab = source(i);
      slab.read(input, conv_.input);
      const Left rows =
          patches_.gather(slab, band, patches_.y.phases[0], patches_.x.phases[0], patches, stride);
      target(i).read(gradient, conv_.output);
      const int64_t cells = band.images.size * band.rows.size * conv_.output.width;
      multiply({task.outputs.size, depth, cells, conv_.bfloat16, &lookahead}, {gradients, 1, pitch},
               {rows.data, rows.row_stride}, sums, stride, i > task.bands.start);
    }
    for (int64_t output = 0; output < task.outputs.size; ++output) {
      for (int64_t tap = 0; tap < conv_.taps(); ++tap) {
        copy_vectors(task.sums + (output * conv_.taps() + tap) * task.pitch,
                     sums + output * stride + tap * task.inputs.size, task.inputs.size);
      }
    }
  }

  Patches patches_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_direct(const KernelSpec& spec, Pass pass) {
  if (pass == Pass::weight_gradient) return std::make_unique<DirectWeightGradient>(spec);
  return std::make_unique<Direct>(spec, pass == Pass::input_gradient);
}

}  // namespace zoo::ZOO_ISA
