// Depthwise convolution. Channels never mix, so they fill the vectors and there is no product to
// do. Stages take most of the time, so it goes row by row and reads each row once.
#include <cmath>
#include <tuple>

#include "cpu/conv/algorithms.h"
#include "cpu/conv/patches.h"
#include "cpu/conv/weight_gradient.h"

namespace zoo::ZOO_ISA {
namespace {

// The padded rows that one row of cells draws on. Each new row replaces the oldest.
class RowRing {
 public:
  static int64_t floats(const Patches& patches, int64_t channels) {
    return size_of(patches) * stride_of(patches, channels);
  }

  RowRing(const Patches& patches, Cursor& input, const Images& images, Span channels, float* data)
      : patches_(patches),
        input_(input),
        images_(images),
        channels_(channels),
        data_(data),
        held_(size_of(patches), -1) {}

  // The first pixel that a row of cells reads through a tap.
  const float* find(int64_t image, int64_t row, Tap down) {
    const Reach& y = patches_.y;
    const auto size = int64_t(held_.size());
    const int64_t padded = row * y.step + down.offset - y.first, slot = padded % size;
    float* start = data_ + slot * stride_of(patches_, channels_.size);
    const int64_t number = image * (y.cells * y.step + size) + padded;
    if (std::exchange(held_[slot], number) != number) {
      slab(start, image, {padded + y.first, 1}).read(input_, images_);
    }
    return start;
  }

  // Queues the rows that a row of cells needs beyond those of the one above it.
  void announce(int64_t image, int64_t row, Lookahead& lookahead) const {
    const Reach& y = patches_.y;
    const Span all = y.source({row, 1});
    const int64_t fresh = row == 0 ? all.size : std::min(all.size, y.step);
    slab(nullptr, image, {all.end() - fresh, fresh}).announce(input_, images_, lookahead);
  }

 private:
  static int64_t size_of(const Patches& patches) { return patches.y.source({0, 1}).size; }
  static int64_t stride_of(const Patches& patches, int64_t channels) {
    return spread(patches.slab_width() * channels + kLanes);
  }
  Slab slab(float* data, int64_t image, Span rows) const {
    return {data,      {image, 1},    rows, patches_.x.source({0, patches_.x.cells}),
            channels_, channels_.size};
  }

  const Patches& patches_;
  Cursor& input_;
  const Images& images_;
  Span channels_;
  float* data_;
  std::vector<int64_t> held_;
};

// A stage takes about as long over a value as this many products, and to start on a row.
constexpr double kStage = 8, kRow = 2000;

class Depthwise : public StagedKernel {
 public:
  Depthwise(const KernelSpec& spec, bool is_gradient)
      : StagedKernel(spec),
        input_(spec.stages[0]),
        conv_(spec),
        source_(conv_.source(is_gradient)),
        target_(conv_.target(is_gradient)),
        patches_(conv_, is_gradient) {
    algorithm = "depthwise";
    executed_flops = conv_.direct_flops();
    // A run of rows reads again those that it shares with its neighbour, and few channels make
    // short runs of memory.
    const int64_t rows = source_.count * patches_.y.cells, reach = patches_.y.source({0, 1}).size;
    const int64_t pixels =
        reach * patches_.slab_width() + patches_.phase_count() * patches_.x.cells;
    double least = INFINITY;
    for (int64_t most = std::min(kCacheFloats / pixels, conv_.groups);; most /= 2) {
      const Blocks channels(conv_.groups, most, kLineFloats);
      const double width = double(channels.size + (channels.count > 1 ? kLineFloats : 0));
      for (int64_t turns = 1; turns <= 16; turns *= 2) {
        const int64_t wanted = std::max<int64_t>(turns * thread_count() / channels.count, 1);
        const Blocks runs(rows, divide_up(rows, wanted));
        const double row = kRow + 3 * kStage * width * double(patches_.slab_width());
        const double cost = time_for(runs.count * channels.count, row * double(runs.size + 1));
        if (cost >= least) continue;
        std::tie(least, channels_, runs_) = std::tuple(cost, channels, runs);
      }
      if (most <= kLineFloats) break;
    }
    divide(runs_.count, channels_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      const Span channels = channels_[part], rows = runs_[slot];
      const Reach &y = patches_.y, &x = patches_.x;
      const int64_t pitch = round_up(channels.size, kLanes), taps = conv_.taps();
      const int64_t floats = patches_.phase_count() * x.cells * pitch;
      const auto [pixels, results, weights] =
          scratch(RowRing::floats(patches_, channels.size), floats, taps * pitch);
      pack(weights, pitch, static_cast<const float*>(arguments[0]) + channels.start * taps, taps, 1,
           channels.size, taps);
      Cursor input(input_, arguments);
      RowRing ring(patches_, input, source_, channels, pixels);
      std::vector<Term> terms;
      for (int64_t i = rows.start; i < rows.end(); ++i) {
        const int64_t image = i / y.cells, row = i % y.cells;
        const Slab target = patches_.covered(results, {{image, 1}, {row, 1}}, channels, pitch);
        Lookahead lookahead;
        target.announce(output, target_, lookahead);
        if (i + 1 < rows.end()) ring.announce((i + 1) / y.cells, (i + 1) % y.cells, lookahead);
        const int64_t share = divide_up(lookahead.lines() * 7, floats / kLanes);
        for (int64_t phase = 0; phase < patches_.phase_count(); ++phase) {
          terms.clear();
          for (const Tap down : y.phases[phase / x.period()]) {
            const float* line = ring.find(image, row, down);
            for (const Tap along : x.phases[phase % x.period()]) {
              terms.push_back({weights + (down.index * conv_.x.kernel + along.index) * pitch,
                               line + (along.offset - x.first) * channels.size});
            }
          }
          add_terms(terms, x.step * channels.size,
                    target.pixel(0, phase / x.period(), phase % x.period()), pitch, lookahead,
                    share);
        }
        target.write(output, target_);
      }
    });
  }

 private:
  // One tap's weights, and the pixel that they multiply for a row's first cell.
  struct Term {
    const float *weights, *pixel;
  };

  void add_terms(const std::vector<Term>& terms, int64_t source_step, float* line, int64_t pitch,
                 Lookahead& lookahead, int64_t share) const {
    const int64_t target_step = patches_.x.period() * pitch;
    abreast(patches_.x.cells, [&]<int kCells>(int64_t cell) {
      abreast<2>(pitch / kLanes, [&]<int kWide>(int64_t vector) {
        lookahead.fetch(share * kWide);
        const int64_t lane = vector * kLanes;
        add_tile<kCells, kWide>(terms, lane, cell * source_step + lane, source_step,
                                line + cell * target_step + lane, target_step);
      });
    });
  }

  template <int kCells, int kWide>
  [[gnu::noinline]] static void add_tile(const std::vector<Term>& terms, int64_t lane,
                                         int64_t start, int64_t source_step, float* to,
                                         int64_t target_step) {
    Vec sums[kCells][kWide] = {};
    for (const Term term : terms) {
      Vec weights[kWide];
      ZOO_UNROLL for (int j = 0; j < kWide; ++j) weights[j] =
          load(term.weights + lane + j * kLanes);
      const float* from = term.pixel + start;
      ZOO_UNROLL for (int i = 0; i < kCells; ++i, from += source_step) {
        asm("" : "+r"(from));  // Or each cell's offset takes a register.
        ZOO_UNROLL for (int j = 0; j < kWide; ++j) sums[i][j] +=
            weights[j] * load(from + j * kLanes);
      }
    }
    ZOO_UNROLL for (int i = 0; i < kCells; ++i, to += target_step) {
      ZOO_UNROLL for (int j = 0; j < kWide; ++j) store(to + j * kLanes, sums[i][j]);
    }
  }

  Stage input_;
  Convolution conv_;
  Images source_, target_;
  Patches patches_;
  Blocks channels_, runs_;  // Runs count the rows of cells of all images.
};

// Each band is one row.
class DepthwiseWeightGradient : public WeightGradient {
  // The cells for which a vector's sums stay in registers.
  static constexpr int64_t kCellsAtOnce = 16;

 public:
  DepthwiseWeightGradient(const KernelSpec& spec, const Split& split)
      : WeightGradient(spec, split), patches_(conv_, false) {
    algorithm = "depthwise";
    executed_flops = conv_.direct_flops();
  }

 private:
  void sum(const Task& task) const override {
    const Bands& bands = split_.bands;
    const Span channels = task.part.all_outputs;
    const int64_t pitch = round_up(channels.size, kLanes), taps = conv_.taps();
    const auto [pixels, gradients, sums, turned] =
        scratch(RowRing::floats(patches_, channels.size), patches_.x.cells * channels.size,
                taps * pitch, taps * pitch);
    std::fill_n(sums, taps * pitch, 0.f);
    RowRing ring(patches_, task.input, conv_.input, channels, pixels);
    std::vector<const float*> starts;
    const auto target = [&, data = gradients](int64_t i) {
      return patches_.covered(data, bands[i], channels, channels.size);
    };
    for (int64_t i = task.bands.start; i < task.bands.end(); ++i) {
      const Band band = bands[i];
      starts.clear();
      for (const Tap down : patches_.y.phases[0]) {
        const float* line = ring.find(band.images.start, band.rows.start, down);
        for (const Tap along : patches_.x.phases[0]) {
          starts.push_back(line + (along.offset - patches_.x.first) * channels.size);
        }
      }
      target(i).read(task.gradient, conv_.output);
      Lookahead lookahead;
      if (i + 1 < task.bands.end()) {
        ring.announce(bands[i + 1].images.start, bands[i + 1].rows.start, lookahead);
        target(i + 1).announce(task.gradient, conv_.output, lookahead);
      }
      add_row(starts, gradients, channels.size, sums, lookahead);
    }
    pack(turned, taps, sums, channels.size, 1, taps, pitch);
    deliver(task, {0, channels.size}, turned, 1);
  }

  // `starts` has the pixel that each tap gives the row's first cell.
  void add_row(const std::vector<const float*>& starts, const float* gradients, int64_t channels,
               float* sums, Lookahead& lookahead) const {
    const int64_t pitch = round_up(channels, kLanes), source_step = patches_.x.step * channels;
    const Blocks blocks(patches_.x.cells, kCellsAtOnce);
    const int64_t share = divide_up(lookahead.lines(), blocks.count * pitch / kLanes);
    for (int64_t block = 0; block < blocks.count; ++block) {
      const Span cells = blocks[block];
      for (int64_t lane = 0; lane < pitch; lane += kLanes) {
        lookahead.fetch(share);
        abreast<9>(int64_t(starts.size()), [&]<int kTaps>(int64_t first) {
          Vec totals[kTaps] = {};
          for (int64_t cell = cells.start; cell < cells.end(); ++cell) {
            const Vec gradient = load(gradients + cell * channels + lane);
            ZOO_UNROLL for (int i = 0; i < kTaps; ++i) {
              totals[i] += gradient * load(starts[first + i] + cell * source_step + lane);
            }
          }
          ZOO_UNROLL for (int i = 0; i < kTaps; ++i) {
            float* total = sums + (first + i) * pitch + lane;
            store(total, load(total) + totals[i]);
          }
        });
      }
    }
  }

  Patches patches_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_depthwise(const KernelSpec& spec, Pass pass) {
  if (pass != Pass::weight_gradient) {
    return std::make_unique<Depthwise>(spec, pass == Pass::input_gradient);
  }
  const Convolution conv(spec);
  const Images& output = conv.output;
  const Work work{output.count, output.height,
                  output.width, conv.taps(),
                  false,        kStage * double(conv.y.stride * conv.x.stride),
                  kStage,       1};
  return std::make_unique<DepthwiseWeightGradient>(spec, split_weight_gradient(conv, work));
}

}  // namespace zoo::ZOO_ISA
