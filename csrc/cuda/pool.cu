// Max and average pooling and their gradients, on dense channels-last images. A thread makes four
// channels of one pixel, so a gradient is gathered from the windows that cover the pixel.
#include "cuda/kernels.h"
#include "cuda/quad.h"

namespace zoo::cuda {
namespace {

// The engine's description of a window along one axis.
struct Window {
  int64_t start, end, divisor;
};

// For a position of the large image: the windows from the first that covers it to the last.
struct Cover {
  int64_t first = 0, end = 0;
};

struct Axis {
  const Window* windows;
  const Cover* covers;
  int64_t count, size, step;

  ZOO_DEVICE bool holds(int64_t window, int64_t position) const {
    const int64_t place = position - windows[window].start;
    return place >= 0 && position < windows[window].end && (step == 1 || place % step == 0);
  }
};

// An axis, and the GPU's copies of its lists.
class StoredAxis {
 public:
  StoredAxis(const KernelSpec& spec, const char* name, int axis)
      : StoredAxis(spec.list(name), spec.get("size", axis), spec.get("step", axis)) {}

  Axis axis() const {
    return {reinterpret_cast<const Window*>(windows_.data()),
            reinterpret_cast<const Cover*>(covers_.data()),
            int64_t(windows_.bytes() / sizeof(Window)), int64_t(covers_.bytes() / sizeof(Cover)),
            step_};
  }

 private:
  StoredAxis(const std::vector<int64_t>& windows, int64_t size, int64_t step)
      : windows_(upload(windows.data(), windows.size() * sizeof(int64_t))),
        covers_(upload(covers_of(windows, size).data(), size * sizeof(Cover))),
        step_(step) {}

  static std::vector<Cover> covers_of(const std::vector<int64_t>& windows, int64_t size) {
    std::vector<Cover> covers(size);
    for (int64_t i = 0; 3 * i < int64_t(windows.size()); ++i) {
      for (int64_t position = windows[3 * i]; position < windows[3 * i + 1]; ++position) {
        Cover& cover = covers[position];
        cover = {cover.end ? cover.first : i, i + 1};
      }
    }
    return covers;
  }

  Memory windows_, covers_;
  int64_t step_;
};

template <bool kIsMax, bool kIsGradient>
struct PoolBody {
  Axis rows, columns;
  int64_t channels;
  DType dtype;
  void *in, *winners, *out;  // A winner is a pixel's number in its image.

  ZOO_DEVICE int64_t quads() const { return divide_up(channels, kQuad); }
  ZOO_DEVICE int64_t height() const { return kIsGradient ? rows.size : rows.count; }
  ZOO_DEVICE int64_t width() const { return kIsGradient ? columns.size : columns.count; }

  ZOO_DEVICE void operator()(int64_t i) const {
    const int64_t channel = i % quads() * kQuad, pixel = i / quads();
    const int64_t x = pixel % width(), y = pixel / width() % height();
    const int64_t image = pixel / width() / height();
    const auto at = [&](void* tensor, DType type, int64_t number) {
      return Elements{tensor, type, number * channels + channel, 1, quad_count(channel, channels)};
    };
    Quad<float> result{};
    if constexpr (kIsGradient) {
      for (int64_t row = rows.covers[y].first; row < rows.covers[y].end; ++row) {
        for (int64_t column = columns.covers[x].first; column < columns.covers[x].end; ++column) {
          const int64_t pooled = (image * rows.count + row) * columns.count + column;
          const auto gradient = at(in, dtype, pooled).template load<float>();
          if constexpr (kIsMax) {
            const auto winner = at(winners, DType::int32, pooled).template load<int64_t>();
            for (int c = 0; c < kQuad; ++c)
              result[c] += winner[c] == y * width() + x ? gradient[c] : 0;
          } else if (rows.holds(row, y) && columns.holds(column, x)) {
            for (int c = 0; c < kQuad; ++c) result[c] += gradient[c] * weight(row, column);
          }
        }
      }
    } else {
      const Window down = rows.windows[y], across = columns.windows[x];
      auto winner = Quad<int64_t>::all(down.start * columns.size + across.start);
      if (kIsMax) result = Quad<float>::all(-INFINITY);
      for (int64_t row = down.start; row < down.end; row += rows.step) {
        for (int64_t column = across.start; column < across.end; column += columns.step) {
          const int64_t number = row * columns.size + column;
          const auto values =
              at(in, dtype, image * rows.size * columns.size + number).template load<float>();
          for (int c = 0; c < kQuad; ++c) {
            if (!kIsMax) {
              result[c] += values[c];
            } else if (values[c] > result[c] || values[c] != values[c]) {
              result[c] = values[c], winner[c] = number;
            }
          }
        }
      }
      if (kIsMax) at(winners, DType::int32, pixel).store(winner);
      for (int c = 0; !kIsMax && c < kQuad; ++c) result[c] *= weight(y, x);
    }
    at(out, dtype, pixel).store(result);
  }

  ZOO_DEVICE float weight(int64_t row, int64_t column) const {
    return 1.f / float(rows.windows[row].divisor * columns.windows[column].divisor);
  }
};

// Arguments: the input and the output. Max pooling writes the winners between them, and its
// gradient reads the winners before them.
template <bool kIsMax, bool kIsGradient>
class Pool : public Kernel {
 public:
  explicit Pool(const KernelSpec& spec)
      : rows_(spec, "rows", 0),
        columns_(spec, "columns", 1),
        images_(spec.get("images")),
        channels_(spec.get("channels")),
        dtype_(DType(spec.get("precision"))) {}

  void run(Arguments arguments, std::byte*) const override {
    const PoolBody<kIsMax, kIsGradient> body{rows_.axis(),
                                             columns_.axis(),
                                             channels_,
                                             dtype_,
                                             arguments[kIsMax && kIsGradient],
                                             kIsMax ? arguments[!kIsGradient] : nullptr,
                                             arguments[1 + kIsMax]};
    for_each(images_ * body.height() * body.width() * body.quads(), body);
  }

 private:
  StoredAxis rows_, columns_;
  int64_t images_, channels_;
  DType dtype_;
};

}  // namespace

std::unique_ptr<Kernel> prepare_max_pool2d(const KernelSpec& spec) {
  return std::make_unique<Pool<true, false>>(spec);
}

std::unique_ptr<Kernel> prepare_max_pool2d_grad(const KernelSpec& spec) {
  return std::make_unique<Pool<true, true>>(spec);
}

std::unique_ptr<Kernel> prepare_avg_pool2d(const KernelSpec& spec) {
  return std::make_unique<Pool<false, false>>(spec);
}

std::unique_ptr<Kernel> prepare_avg_pool2d_grad(const KernelSpec& spec) {
  return std::make_unique<Pool<false, true>>(spec);
}

}  // namespace zoo::cuda
