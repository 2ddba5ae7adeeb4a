// Max and average pooling and their gradients. The engine lists each window along each axis, so
// padding, ceil mode and adaptive pooling are all the same here.
#include "cpu/kernels.h"
#include "cpu/stage.h"

namespace zoo::ZOO_ISA {
namespace {

struct Axis {
  Axis(const KernelSpec& spec, const char* windows, int axis)
      : windows(spec.list(windows)), size(spec.get("size", axis)), step(spec.get("step", axis)) {}

  int64_t count() const { return int64_t(windows.size()) / 3; }
  int64_t start(int64_t i) const { return windows[3 * i]; }
  int64_t end(int64_t i) const { return windows[3 * i + 1]; }
  int64_t divisor(int64_t i) const { return windows[3 * i + 2]; }

  std::vector<int64_t> windows;
  int64_t size, step;
};

// One output pixel's window, over a run of channels.
struct Window {
  // Calls visit(number of the input pixel).
  template <class Visit>
  ZOO_INLINE void each(const Visit& visit) const {
    for (int64_t i = rows.start(y); i < rows.end(y); i += rows.step) {
      for (int64_t j = columns.start(x); j < columns.end(x); j += columns.step) {
        visit(i * columns.size + j);
      }
    }
  }
  int64_t first() const { return rows.start(y) * columns.size + columns.start(x); }
  float weight() const { return 1.f / float(rows.divisor(y) * columns.divisor(x)); }

  const Axis &rows, &columns;
  int64_t y, x, channels;
  float *image, *pooled;  // The whole large image, and this pixel of the small one.
  int32_t* winners;       // Max pooling's choice of input pixel for each channel.
};

void take_max(const Window& w) {
  std::copy_n(w.image + w.first() * w.channels, w.channels, w.pooled);
  std::fill_n(w.winners, w.channels, int32_t(w.first()));
  w.each([&, pooled = w.pooled, winners = w.winners](int64_t pixel) {
    const float* values = w.image + pixel * w.channels;
    ZOO_INDEPENDENT for (int64_t c = 0; c < w.channels; ++c) {
      const bool wins = (values[c] > pooled[c]) | (values[c] != values[c]);
      winners[c] = wins ? int32_t(pixel) : winners[c];
      pooled[c] = wins ? values[c] : pooled[c];
    }
  });
}

void spread_max(const Window& w) {
  w.each([&, pooled = w.pooled, winners = w.winners](int64_t pixel) {
    float* values = w.image + pixel * w.channels;
    ZOO_INDEPENDENT for (int64_t c = 0; c < w.channels; ++c) {
      const float gradient = pooled[c];
      values[c] += winners[c] == int32_t(pixel) ? gradient : 0.f;
    }
  });
}

void take_mean(const Window& w) {
  std::fill_n(w.pooled, w.channels, 0.f);
  w.each([&](int64_t pixel) {
    const float* values = w.image + pixel * w.channels;
    ZOO_INDEPENDENT for (int64_t c = 0; c < w.channels; ++c) w.pooled[c] += values[c];
  });
  const float weight = w.weight();
  for (int64_t c = 0; c < w.channels; ++c) w.pooled[c] *= weight;
}

void spread_mean(const Window& w) {
  const float weight = w.weight();
  w.each([&](int64_t pixel) {
    float* values = w.image + pixel * w.channels;
    ZOO_INDEPENDENT for (int64_t c = 0; c < w.channels; ++c) values[c] += w.pooled[c] * weight;
  });
}

// Max pooling's first argument is the winners, dense and channels-last.
template <void (*kVisit)(const Window&), bool kIsMax, bool kIsGradient>
class Pool : public StagedKernel {
 public:
  explicit Pool(const KernelSpec& spec)
      : StagedKernel(spec),
        input_(spec.stages[0]),
        rows_(spec, "rows", 0),
        columns_(spec, "columns", 1),
        large_(rows_.size * columns_.size),
        small_(rows_.count() * columns_.count()),
        channels_(input_.columns(), kCacheFloats / large_, kLineFloats),
        images_(spec.get("images"), (16 << 10) / (large_ * channels_.size)) {
    divide(images_.count, channels_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      const Span channels = channels_[part];
      const auto [large, small] = scratch(large_ * channels.size, small_ * channels.size);
      Cursor input(input_, arguments);
      for (int64_t n = images_[slot].start; n < images_[slot].end(); ++n) {
        const Span large_rows{n * large_, large_}, small_rows{n * small_, small_};
        if (kIsGradient) std::fill_n(large, large_ * channels.size, 0.f);
        input.run(kIsGradient ? small_rows : large_rows, channels, kIsGradient ? small : large,
                  channels.size);
        for (int64_t y = 0, pixel = 0; y < rows_.count(); ++y) {
          for (int64_t x = 0; x < columns_.count(); ++x, ++pixel) {
            const int64_t place = (small_rows.start + pixel) * channels_.total + channels.start;
            kVisit({rows_, columns_, y, x, channels.size, large, small + pixel * channels.size,
                    kIsMax ? static_cast<int32_t*>(arguments[0]) + place : nullptr});
          }
        }
        output.run(kIsGradient ? large_rows : small_rows, channels, kIsGradient ? large : small,
                   channels.size);
      }
    });
  }

 private:
  Stage input_;
  Axis rows_, columns_;
  int64_t large_, small_;
  Blocks channels_, images_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_max_pool2d(const KernelSpec& spec) {
  return std::make_unique<Pool<take_max, true, false>>(spec);
}

std::unique_ptr<Kernel> prepare_max_pool2d_grad(const KernelSpec& spec) {
  return std::make_unique<Pool<spread_max, true, true>>(spec);
}

std::unique_ptr<Kernel> prepare_avg_pool2d(const KernelSpec& spec) {
  return std::make_unique<Pool<take_mean, false, false>>(spec);
}

std::unique_ptr<Kernel> prepare_avg_pool2d_grad(const KernelSpec& spec) {
  return std::make_unique<Pool<spread_mean, false, true>>(spec);
}

}  // namespace zoo::ZOO_ISA
