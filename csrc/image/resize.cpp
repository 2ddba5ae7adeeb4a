#include "image/resize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

// Baseline x86-64 has no 32-bit vector multiply, so the passes are also built for AVX2.
#if defined(__x86_64__) && defined(__GLIBC__)
#define ZOO_CLONED __attribute__((target_clones("avx2", "default")))
#else
#define ZOO_CLONED
#endif

namespace zoo::image {
namespace {

static_assert(std::endian::native == std::endian::little, "a pixel's first channel is lowest");

constexpr int kFractionBits = 22;

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

// Keys's kernel with a = -1/2.
double cubic(double x) {
  x = std::abs(x);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// Each output pixel of one dimension, as a weighted sum of a run of input pixels.
struct Filter {
  struct Run {
    int64_t first, count, weights;
  };
  std::vector<Run> runs;
  std::vector<int32_t> weights;
  int64_t begin, end = 0;  // The input pixels that any run reads.

  Filter(int64_t input_size, Window window, bool bicubic) : begin(input_size) {
    const double scale = static_cast<double>(input_size) / window.size;
    const double stretch = std::max(scale, 1.0);  // Shrinking widens the kernel, against aliasing.
    const double reach = (bicubic ? 2 : 1) * stretch;
    const double step = 1 / stretch;
    std::vector<double> exact;
    for (int64_t i = window.first; i < window.first + window.count; ++i) {
      const double centre = (i + 0.5) * scale;
      const int64_t first = std::max<int64_t>(centre - reach + 0.5, 0);
      const int64_t last = std::min<int64_t>(centre + reach + 0.5, input_size);
      exact.clear();
      double total = 0;
      for (int64_t x = first; x < last; ++x) {
        total += exact.emplace_back((bicubic ? cubic : triangle)((x - centre + 0.5) * step));
      }
      runs.push_back({first, last - first, std::ssize(weights)});
      for (const double weight : exact) {
        const double fixed = weight / total * (1 << kFractionBits);
        weights.push_back(static_cast<int32_t>(fixed + std::copysign(0.5, fixed)));
      }
      begin = std::min(begin, first);
      end = std::max(end, last);
    }
  }
};

using Lanes = int32_t __attribute__((vector_size(4 * kLanes)));

// Sums `run` for kLanes neighbouring lines at once. `lines` starts at the filter's first input
// pixel, and a line's pixels are `stride` apart.
template <int kChannels>
[[gnu::always_inline]] inline void weigh(const Filter& filter, const Filter::Run& run,
                                         const uint32_t* lines, int64_t stride, uint32_t* out) {
  const int32_t* weights = filter.weights.data() + run.weights;
  lines += (run.first - filter.begin) * stride;
  Lanes sums[kChannels];
  for (Lanes& sum : sums) sum = Lanes{} + (1 << (kFractionBits - 1));
  for (int64_t i = 0; i < run.count; ++i) {
    Lanes pixels;
    std::memcpy(&pixels, lines + i * stride, sizeof pixels);
    for (int c = 0; c < kChannels; ++c) sums[c] += ((pixels >> 8 * c) & 255) * weights[i];
  }
  Lanes packed{};
  for (int c = 0; c < kChannels; ++c) {
    const Lanes value = sums[c] >> kFractionBits;
    packed |= (((value & ~(value >> 31)) | ((255 - value) >> 31)) & 255) << 8 * c;  // Clamped.
  }
  std::memcpy(out, &packed, sizeof packed);
}

// Copies row `y` from column `begin` to `end` into one lane of `strip`.
template <int kChannels>
[[gnu::always_inline]] inline void load_lane(const Image<const uint8_t>& image, int64_t y,
                                             int64_t begin, int64_t end, uint32_t* strip) {
  const int64_t step = image.column_stride, channel = image.channel_stride;
  const uint8_t* row = image.at(y, begin);
  // A word holds a byte more than a pixel. Only in an outer row can that be past the array's end.
  if (kChannels == 3 && channel == 1 && image.row_stride != 0 && y > 0 && y < image.height - 1) {
    for (int64_t x = 0; x < end - begin; ++x) std::memcpy(strip + x * kLanes, row + x * step, 4);
    return;
  }
  for (int64_t x = 0; x < end - begin; ++x) {
    uint32_t pixel = 0;
    for (int c = 0; c < kChannels; ++c) pixel |= uint32_t{row[x * step + c * channel]} << 8 * c;
    strip[x * kLanes] = pixel;
  }
}

// Across, then down, with bytes in between. The first pass works on strips of kLanes rows,
// transposed, so that both passes are the same sum over vectors.
template <int kChannels>
[[gnu::always_inline]] inline void passes(const Image<const uint8_t>& image, const Filter& down,
                                          const Filter& across, uint32_t* strip, uint32_t* narrow,
                                          uint32_t* out) {
  const int64_t width = std::ssize(across.runs), pitch = padded(width);
  for (int64_t top = down.begin; top < down.end; top += kLanes) {
    for (int64_t lane = 0; lane < std::min(kLanes, down.end - top); ++lane) {
      load_lane<kChannels>(image, top + lane, across.begin, across.end, strip + lane);
    }
    uint32_t* rows = narrow + (top - down.begin) * pitch;
    for (int64_t left = 0; left < pitch; left += kLanes) {
      uint32_t block[kLanes][kLanes];
      for (int64_t x = 0; x < kLanes; ++x) {
        const Filter::Run& run = across.runs[std::min(left + x, width - 1)];
        weigh<kChannels>(across, run, strip, kLanes, block[x]);
      }
      for (int64_t y = 0; y < kLanes; ++y) {
        for (int64_t x = 0; x < kLanes; ++x) rows[y * pitch + left + x] = block[x][y];
      }
    }
  }
  // By index: Clang 16 leaves out the constructor of libc++'s iterator if only a clone calls it.
  for (size_t y = 0; y < down.runs.size(); ++y) {
    for (int64_t x = 0; x < pitch; x += kLanes) {
      weigh<kChannels>(down, down.runs[y], narrow + x, pitch, out + x);
    }
    out += pitch;
  }
}

ZOO_CLONED void run_passes(const Image<const uint8_t>& image, const Filter& down,
                           const Filter& across, uint32_t* strip, uint32_t* narrow, uint32_t* out) {
  if (image.channels == 3) {
    passes<3>(image, down, across, strip, narrow, out);
  } else {
    passes<1>(image, down, across, strip, narrow, out);
  }
}

}  // namespace

void resize(const Image<const uint8_t>& image, Window rows, Window columns, bool bicubic,
            uint32_t* out) {
  const Filter down(image.height, rows, bicubic), across(image.width, columns, bicubic);
  std::vector<uint32_t> strip((across.end - across.begin) * kLanes);
  const std::unique_ptr<uint32_t[]> narrow(
      new uint32_t[padded(down.end - down.begin) * padded(columns.count)]);
  run_passes(image, down, across, strip.data(), narrow.get(), out);
}

}  // namespace zoo::image
