// Max and average pooling and their gradients, on dense channels-last images. A thread makes a few
// channels of one pixel, so a gradient is gathered from the windows that cover the pixel.
#include "cuda/kernels.h"
#include "cuda/launch.h"

namespace zoo::cuda {
namespace {

// The engine's description of a window along one axis. An image has fewer than 2^31 pixels.
struct alignas(16) Window {
  int start, end, divisor;
};

// For a position of the large image: the windows from the first that covers it to the last.
struct alignas(8) Cover {
  int first = 0, end = 0;
};

struct Axis {
  const Window* windows;
  const Cover* covers;
  int count, size, step;

  ZOO_DEVICE bool holds(Window window, int position) const {
    const int place = position - window.start;
    return place >= 0 && position < window.end && (step == 1 || place % step == 0);
  }
};

// An axis, and the GPU's copies of its lists.
class StoredAxis {
 public:
  StoredAxis(const KernelSpec& spec, const char* name, int axis)
      : StoredAxis(windows_of(spec.list(name)), int(spec.get("size", axis)),
                   int(std::min(spec.get("step", axis), spec.get("size", axis)))) {}

  Axis axis;

 private:
  StoredAxis(const std::vector<Window>& windows, int size, int step)
      : windows_(upload(windows.data(), windows.size() * sizeof(Window))),
        covers_(upload(covers_of(windows, size).data(), size * sizeof(Cover))) {
    axis = {reinterpret_cast<const Window*>(windows_.data()),
            reinterpret_cast<const Cover*>(covers_.data()), int(windows.size()), size, step};
  }

  static std::vector<Window> windows_of(const std::vector<int64_t>& numbers) {
    std::vector<Window> windows;
    for (size_t i = 0; i < numbers.size(); i += 3) {
      windows.push_back({int(numbers[i]), int(numbers[i + 1]), int(numbers[i + 2])});
    }
    return windows;
  }

  static std::vector<Cover> covers_of(const std::vector<Window>& windows, int size) {
    std::vector<Cover> covers(size);
    for (int i = 0; i < int(windows.size()); ++i) {
      for (int position = windows[i].start; position < windows[i].end; ++position) {
        Cover& cover = covers[position];
        cover = {cover.end ? cover.first : i, i + 1};
      }
    }
    return covers;
  }

  Memory windows_, covers_;
};

template <bool kIsMax, bool kIsGradient, class T, class Winner, int kWidth>
struct PoolBody {
  using Values = Pack<float, kWidth>;
  using Winners = Pack<uint32_t, kWidth>;

  Axis rows, columns;
  int64_t channels;
  const T* in;
  Winner* winners;
  T* out;

  // What a winner is kept as: its number in the image, or the last four bits of each coordinate.
  ZOO_DEVICE uint32_t name_of(uint32_t y, uint32_t x) const {
    return sizeof(Winner) == 1 ? (y & 15) << 4 | (x & 15) : y * columns.size + x;
  }

  ZOO_DEVICE void operator()(int64_t i) const {
    const auto [pixel, pack] = divided(i, channels / kWidth);
    const auto [line, x] = divided(pixel, kIsGradient ? columns.size : columns.count);
    const auto [image, y] = divided(line, kIsGradient ? rows.size : rows.count);
    const int64_t area =
        kIsGradient ? int64_t{rows.count} * columns.count : rows.size * columns.size;
    const int64_t first = image * area * channels + pack * kWidth;
    if constexpr (kIsGradient) {
      gather(first, int(y), int(x)).store(out + i * kWidth);
    } else {
      pool(first, rows.windows[y], columns.windows[x], i * kWidth).store(out + i * kWidth);
    }
  }

  ZOO_DEVICE Values pool(int64_t first, Window down, Window across, int64_t place) const {
    auto winner = Winners::all(name_of(down.start, across.start));
    auto result = Values::all(kIsMax ? -INFINITY : 0);
    for (int64_t row = down.start; row < down.end; row += rows.step) {
      for (uint32_t column = across.start; column < uint32_t(across.end); column += columns.step) {
        const uint32_t number = uint32_t(row) * columns.size + column;
        const auto values = Values::load(in + first + number * channels);
        ZOO_UNROLL for (int c = 0; c < kWidth; ++c) {
          if (!kIsMax) {
            result[c] += values[c];
          } else if (values[c] > result[c] || values[c] != values[c]) {
            result[c] = values[c], winner[c] = name_of(uint32_t(row), column);
          }
        }
      }
    }
    if (kIsMax && winners) winner.store(winners + place);
    ZOO_UNROLL for (int c = 0; !kIsMax && c < kWidth; ++c) result[c] *= weight(down, across);
    return result;
  }

  ZOO_DEVICE Values gather(int64_t first, int y, int x) const {
    const Cover down = rows.covers[y], across = columns.covers[x];
    const Winner own = Winner(name_of(y, x));
    Values result{};
    for (int row = down.first; row < down.end; ++row) {
      for (int column = across.first; column < across.end; ++column) {
        const int64_t place = first + (int64_t{row} * columns.count + column) * channels;
        const auto gradient = Values::load(in + place);
        if constexpr (kIsMax) {
          const auto winner = Pack<Winner, kWidth>::load(winners + place);
          ZOO_UNROLL for (int c = 0; c < kWidth; ++c) result[c] +=
              winner[c] == own ? gradient[c] : 0;
        } else if (rows.holds(rows.windows[row], y) && columns.holds(columns.windows[column], x)) {
          const float share = weight(rows.windows[row], columns.windows[column]);
          ZOO_UNROLL for (int c = 0; c < kWidth; ++c) result[c] += gradient[c] * share;
        }
      }
    }
    return result;
  }

  ZOO_DEVICE static float weight(Window down, Window across) {
    return 1.f / (float(down.divisor) * float(across.divisor));
  }
};

// Arguments: the input and the output. Max pooling may write the winners between them, and its
// gradient reads the winners before them.
template <bool kIsMax, bool kIsGradient>
class Pool : public Kernel {
 public:
  explicit Pool(const KernelSpec& spec)
      : rows_(spec, "rows", 0),
        columns_(spec, "columns", 1),
        images_(spec.get("images")),
        channels_(spec.get("channels")),
        dtype_(DType(spec.get("precision"))),
        winner_bytes_(spec.get("has_winners") * spec.get("winner_bytes")) {}

  void run(Arguments arguments, std::byte*) const override {
    if (dtype_ == DType::float32) return run_as<float, 4>(arguments);
    if (dtype_ == DType::float16) return run_as<math::Float16, 8>(arguments);
    run_as<math::BFloat16, 8>(arguments);
  }

 private:
  template <class T, int kWidth, class Winner = uint8_t>
  void run_as(Arguments arguments) const {
    if (channels_ % kWidth) return run_as<T, 1, Winner>(arguments);
    if constexpr (kIsMax && sizeof(Winner) == 1) {
      if (winner_bytes_ > 1) return run_as<T, kWidth, int32_t>(arguments);
    }
    const Axis rows = rows_.axis, columns = columns_.axis;
    const int64_t area =
        kIsGradient ? rows.size * columns.size : int64_t{rows.count} * columns.count;
    const bool has_winners = winner_bytes_ > 0;
    for_each(
        images_ * area * channels_ / kWidth,
        PoolBody<kIsMax, kIsGradient, T, Winner, kWidth>{
            rows, columns, channels_, static_cast<const T*>(arguments[has_winners && kIsGradient]),
            static_cast<Winner*>(has_winners ? arguments[!kIsGradient] : nullptr),
            static_cast<T*>(arguments[1 + has_winners])});
  }

  StoredAxis rows_, columns_;
  int64_t images_, channels_;
  DType dtype_;
  int64_t winner_bytes_;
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
