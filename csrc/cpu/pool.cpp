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

// One pooled pixel, and the part of its window that lies in the band.
struct Window {
  // Calls visit(the pixel's number in its image, its channels) for each pixel.
  template <class Visit>
  ZOO_INLINE void each(const Visit& visit) const {
    for (int64_t y = top; y < bottom; y += row_step) {
      for (int64_t x = left; x < right; x += column_step) {
        const int64_t pixel = y * width + x;
        visit(uint32_t(pixel), band + (pixel - band_start) * channels);
      }
    }
  }

  int64_t top, bottom, row_step, left, right, column_step;
  int64_t width, channels, band_start;
  float weight;
  float *band, *pooled;
  uint32_t* winners;  // Max pooling's choice of pixel for each channel.
};

template <class V>
using WordsLike = std::conditional_t<std::is_same_v<V, Vec>, Words, uint32_t>;

ZOO_INLINE void take_max(const Window w) {
  across(w.channels, [&]<class V>(V, int64_t c) {
    V best = V{} - INFINITY;
    WordsLike<V> winner = WordsLike<V>{} + uint32_t(w.top * w.width + w.left);
    w.each([&](uint32_t pixel, const float* values) {
      const V value = load<V>(values + c);
      const auto wins = (value > best) | (value != value);
      best = wins ? value : best;
      winner = wins ? WordsLike<V>{} + pixel : winner;
    });
    store(w.pooled + c, best);
    store(w.winners + c, winner);
  });
}

ZOO_INLINE void spread_max(const Window w) {
  across(w.channels, [&]<class V>(V, int64_t c) {
    const V gradient = load<V>(w.pooled + c);
    const auto winner = load<WordsLike<V>>(w.winners + c);
    w.each([&](uint32_t pixel, float* values) {
      store(values + c, load<V>(values + c) + (winner == pixel ? gradient : V{}));
    });
  });
}

ZOO_INLINE void take_mean(const Window w) {
  across(w.channels, [&]<class V>(V, int64_t c) {
    V sum{};
    w.each([&](uint32_t, const float* values) { sum += load<V>(values + c); });
    store(w.pooled + c, sum * w.weight);
  });
}

ZOO_INLINE void spread_mean(const Window w) {
  across(w.channels, [&]<class V>(V, int64_t c) {
    const V share = load<V>(w.pooled + c) * w.weight;
    w.each([&](uint32_t, float* values) { store(values + c, load<V>(values + c) + share); });
  });
}

// A task makes a band of the result's rows. Max pooling's first argument is the winners, dense and
// channels-last.
template <void (*kVisit)(Window), bool kIsMax, bool kIsGradient>
class Pool : public StagedKernel {
 public:
  explicit Pool(const KernelSpec& spec)
      : StagedKernel(spec),
        input_(spec.stages[0]),
        rows_(spec, "rows", 0),
        columns_(spec, "columns", 1) {
    constexpr int64_t kTaskFloats = kCacheFloats / 4;
    const int64_t height = kIsGradient ? rows_.size : rows_.count();
    const int64_t pixels_per_row = columns_.size * divide_up(rows_.size, height);
    channels_ = Blocks(input_.columns(), kCacheFloats / pixels_per_row, kLineFloats);
    const int64_t rows = std::max<int64_t>(kTaskFloats / (pixels_per_row * channels_.size), 1);
    images_ = Blocks(spec.get("images"), rows / height);
    const Blocks result_rows(height, rows);
    for (int64_t i = 0; i < result_rows.count; ++i) bands_.push_back(band_for(result_rows[i]));
    divide(images_.count * result_rows.count, channels_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      const Span images = images_[slot / bands_.size()];
      Cursor input(input_, arguments);
      for (int64_t image = images.start; image < images.end(); ++image) {
        pool(image, bands_[slot % bands_.size()], channels_[part], input, output,
             kIsMax ? static_cast<uint32_t*>(arguments[0]) : nullptr);
      }
    });
  }

 private:
  // Rows of the large image, and the pooled rows whose windows touch them.
  struct Band {
    Span large, small;
  };

  Band band_for(Span result) const {
    int64_t first = INT64_MAX, end = 0;
    for (int64_t y = 0; y < rows_.count(); ++y) {
      if (kIsGradient ? rows_.end(y) > result.start && rows_.start(y) < result.end()
                      : y >= result.start && y < result.end()) {
        first = std::min(first, kIsGradient ? y : rows_.start(y));
        end = std::max(end, kIsGradient ? y + 1 : rows_.end(y));
      }
    }
    const Span source = end ? Span{first, end - first} : Span{0, 0};
    return kIsGradient ? Band{result, source} : Band{source, result};
  }

  void pool(int64_t image, Band band, Span channels, Cursor& input, Cursor& output,
            uint32_t* winners) const {
    const int64_t width = columns_.size, count = columns_.count();
    const Span large_pixels{(image * rows_.size + band.large.start) * width,
                            band.large.size * width};
    const Span small_pixels{(image * rows_.count() + band.small.start) * count,
                            band.small.size * count};
    const auto [large, small] =
        scratch(large_pixels.size * channels.size, small_pixels.size * channels.size);
    if (kIsGradient) std::fill_n(large, large_pixels.size * channels.size, 0.f);
    input.run(kIsGradient ? small_pixels : large_pixels, channels, kIsGradient ? small : large,
              channels.size);
    for (int64_t y = band.small.start, pixel = 0; y < band.small.end(); ++y) {
      const int64_t above = std::max<int64_t>(band.large.start - rows_.start(y), 0);
      const int64_t top = rows_.start(y) + round_up(above, rows_.step);
      const int64_t bottom = std::min(rows_.end(y), band.large.end());
      for (int64_t x = 0; x < count; ++x, ++pixel) {
        const int64_t place = (small_pixels.start + pixel) * channels_.total + channels.start;
        kVisit({top, bottom, rows_.step, columns_.start(x), columns_.end(x), columns_.step, width,
                channels.size, band.large.start * width,
                1.f / float(rows_.divisor(y) * columns_.divisor(x)), large,
                small + pixel * channels.size, kIsMax ? winners + place : nullptr});
      }
    }
    output.run(kIsGradient ? large_pixels : small_pixels, channels, kIsGradient ? large : small,
               channels.size);
  }

  Stage input_;
  Axis rows_, columns_;
  Blocks channels_, images_;
  std::vector<Band> bands_;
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
