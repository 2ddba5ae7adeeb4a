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
constexpr int64_t kSizeOf = sizeof(V) / sizeof(float);
template <class V>
using WordsLike = typename VectorOf<uint32_t, kSizeOf<V>>::Type;

// Calls body<V, count>(channel) across the channels, with several vectors at a time to share the
// walk over a window. Shorter vectors and floats take the rest.
template <class Body>
ZOO_INLINE void across_window(const Window& w, const Body& body) {
  int64_t done = 0;
  const auto cover = [&]<class V, int kMost>() __attribute__((always_inline)) {
    const int64_t count = (w.channels - done) / kSizeOf<V>;
    abreast<kMost>(count, [&]<int kCount>(int64_t first) __attribute__((always_inline)) {
      body.template operator()<V, kCount>(done + first * kSizeOf<V>);
    });
    done += count * kSizeOf<V>;
  };
  cover.template operator()<Vec, 4>();
  cover.template operator()<Four, 2>();
  cover.template operator()<float, 1>();
}

template <bool kHasWinners>
ZOO_INLINE void take_max(const Window w) {
  across_window(w, [&]<class V, int kCount>(int64_t c) {
    V best[kCount];
    WordsLike<V> winners[kCount];
    ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
      best[i] = V{} - INFINITY;
      winners[i] = WordsLike<V>{} + uint32_t(w.top * w.width + w.left);
    }
    w.each([&](uint32_t pixel, const float* values) {
      ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
        const V value = load<V>(values + c + i * kSizeOf<V>);
        const auto wins = (value > best[i]) | (value != value);
        best[i] = wins ? value : best[i];
        winners[i] = wins ? WordsLike<V>{} + pixel : winners[i];
      }
    });
    ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
      store(w.pooled + c + i * kSizeOf<V>, best[i]);
      if (kHasWinners) store(w.winners + c + i * kSizeOf<V>, winners[i]);
    }
  });
}

ZOO_INLINE void spread_max(const Window w) {
  across_window(w, [&]<class V, int kCount>(int64_t c) {
    V gradients[kCount];
    WordsLike<V> winners[kCount];
    ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
      gradients[i] = load<V>(w.pooled + c + i * kSizeOf<V>);
      winners[i] = load<WordsLike<V>>(w.winners + c + i * kSizeOf<V>);
    }
    w.each([&](uint32_t pixel, float* values) {
      ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
        float* place = values + c + i * kSizeOf<V>;
        store(place, load<V>(place) + (winners[i] == pixel ? gradients[i] : V{}));
      }
    });
  });
}

ZOO_INLINE void take_mean(const Window w) {
  across_window(w, [&]<class V, int kCount>(int64_t c) {
    V sums[kCount] = {};
    w.each([&](uint32_t, const float* values) {
      ZOO_UNROLL for (int i = 0; i < kCount; ++i) sums[i] += load<V>(values + c + i * kSizeOf<V>);
    });
    ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
      store(w.pooled + c + i * kSizeOf<V>, sums[i] * w.weight);
    }
  });
}

ZOO_INLINE void spread_mean(const Window w) {
  across_window(w, [&]<class V, int kCount>(int64_t c) {
    V shares[kCount];
    ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
      shares[i] = load<V>(w.pooled + c + i * kSizeOf<V>) * w.weight;
    }
    w.each([&](uint32_t, float* values) {
      ZOO_UNROLL for (int i = 0; i < kCount; ++i) {
        float* place = values + c + i * kSizeOf<V>;
        store(place, load<V>(place) + shares[i]);
      }
    });
  });
}

// A task makes a run of bands of the result's rows. The winners of max pooling, if they are wanted,
// are the first argument, dense and channels-last.
template <void (*kVisit)(Window), bool kHasWinners, bool kIsGradient>
class Pool : public StagedKernel {
 public:
  explicit Pool(const KernelSpec& spec)
      : StagedKernel(spec),
        input_(spec.stages[0]),
        rows_(spec, "rows", 0),
        columns_(spec, "columns", 1) {
    constexpr int64_t kLeastTask = 8 << 10;
    const int64_t images = spec.get("images"), height = kIsGradient ? rows_.size : rows_.count();
    const int64_t pixels_per_row = columns_.size * divide_up(rows_.size, height);
    const int64_t even_share = images * height * pixels_per_row * input_.columns() / thread_count();
    const int64_t task_floats = std::max(even_share / (thread_count() > 1 ? 2 : 1), kLeastTask);
    const int64_t band_floats = std::min(kCacheFloats / 2, task_floats);
    channels_ = Blocks(input_.columns(), band_floats / pixels_per_row, kLineFloats);
    const Blocks result_rows(height, band_floats / (pixels_per_row * channels_.size));
    for (int64_t i = 0; i < result_rows.count; ++i) bands_.push_back(band_for(result_rows[i]));
    const int64_t all = images * result_rows.count;
    const int64_t fewest = kLeastTask / (result_rows.size * pixels_per_row * channels_.size);
    runs_ = Blocks(all, std::max(all * channels_.count / (16 * thread_count()), fewest));
    divide(runs_.count, channels_.count);
  }

  void run(Arguments arguments, std::byte* workspace) const override {
    run_divided(arguments, workspace, [&](int64_t slot, int64_t part, Cursor& output) {
      Cursor input(input_, arguments);
      for (int64_t i = runs_[slot].start; i < runs_[slot].end(); ++i) {
        pool(i, i + 1 < runs_[slot].end(), channels_[part], input, output,
             kHasWinners ? static_cast<uint32_t*>(arguments[0]) : nullptr);
      }
    });
  }

 private:
  // Rows of the large image, and the pooled rows whose windows touch them.
  struct Band {
    Span source() const { return kIsGradient ? small : large; }
    Span target() const { return kIsGradient ? large : small; }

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

  // The same as rows of the stages, for a band of any image.
  Band pixels_of(int64_t number) const {
    const int64_t image = number / int64_t(bands_.size());
    const int64_t width = columns_.size, count = columns_.count();
    const auto [large, small] = bands_[number % bands_.size()];
    return {{(image * rows_.size + large.start) * width, large.size * width},
            {(image * rows_.count() + small.start) * count, small.size * count}};
  }

  void pool(int64_t number, bool has_next, Span channels, Cursor& input, Cursor& output,
            uint32_t* winners) const {
    const Band band = bands_[number % bands_.size()], pixels = pixels_of(number);
    const int64_t width = columns_.size, count = columns_.count();
    const auto [large, small] =
        scratch(pixels.large.size * channels.size, pixels.small.size * channels.size);
    if (kIsGradient) std::fill_n(large, pixels.large.size * channels.size, 0.f);
    input.run(pixels.source(), channels, kIsGradient ? small : large, channels.size);
    Lookahead lookahead;
    output.announce(pixels.target(), channels, lookahead);
    if (has_next) input.announce(pixels_of(number + 1).source(), channels, lookahead);
    const int64_t share = divide_up(lookahead.lines(), pixels.small.size + 1);
    for (int64_t y = band.small.start, pixel = 0; y < band.small.end(); ++y) {
      const int64_t above = std::max<int64_t>(band.large.start - rows_.start(y), 0);
      const int64_t top = rows_.start(y) + round_up(above, rows_.step);
      const int64_t bottom = std::min(rows_.end(y), band.large.end());
      for (int64_t x = 0; x < count; ++x, ++pixel) {
        lookahead.fetch(share);
        const int64_t place = (pixels.small.start + pixel) * channels_.total + channels.start;
        kVisit({top, bottom, rows_.step, columns_.start(x), columns_.end(x), columns_.step, width,
                channels.size, band.large.start * width,
                1.f / float(rows_.divisor(y) * columns_.divisor(x)), large,
                small + pixel * channels.size, kHasWinners ? winners + place : nullptr});
      }
    }
    output.run(pixels.target(), channels, kIsGradient ? large : small, channels.size);
  }

  Stage input_;
  Axis rows_, columns_;
  Blocks channels_, runs_;
  std::vector<Band> bands_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_max_pool2d(const KernelSpec& spec) {
  if (spec.get("has_winners")) return std::make_unique<Pool<take_max<true>, true, false>>(spec);
  return std::make_unique<Pool<take_max<false>, false, false>>(spec);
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
