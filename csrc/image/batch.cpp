#include "image/batch.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace zoo::image {
namespace {

template <typename Pixel>
struct Normaliser {
  Normaliser(double mean, double deviation) : mean(mean), deviation(deviation) {}
  float operator()(Pixel value) const { return static_cast<float>((value - mean) / deviation); }
  double mean, deviation;
};

// One load replaces a conversion and the arithmetic.
template <>
struct Normaliser<uint8_t> {
  Normaliser(double mean, double deviation) {
    for (int byte = 0; byte < 256; ++byte) {
      table[byte] = static_cast<float>((byte / 255.0 - mean) / deviation);
    }
  }
  float operator()(uint8_t byte) const { return table[byte]; }
  std::array<float, 256> table;
};

// Where `position` falls if the line is reflected about its first and last pixels.
int64_t reflected(int64_t position, int64_t size) {
  const int64_t period = std::max<int64_t>(2 * size - 2, 1);
  const int64_t phase = std::abs(position) % period;
  return std::min(phase, period - phase);
}

// kChannels is 0 when the count is known only at run time.
template <typename Pixel, int kChannels>
void crop_image(Image<const Pixel> image, Crop crop, bool reflect,
                const Normaliser<Pixel>* normalise, float* out) {
  const int64_t channels = kChannels ? kChannels : image.channels;
  const int64_t width = image.width;
  if (crop.transposed) std::swap(image.row_stride, image.column_stride);
  if (crop.upside_down) {
    image.data = image.at(image.height - 1, 0);
    image.row_stride = -image.row_stride;
  }
  if (crop.mirrored) {
    image.data = image.at(0, width - 1);
    image.column_stride = -image.column_stride;
  }
  const int64_t right = crop.mirrored ? -int64_t{crop.right} : crop.right;

  const auto copy = [&](const Pixel* pixel) {
    for (int64_t c = 0; c < channels; ++c) *out++ = normalise[c](pixel[c * image.channel_stride]);
  };
  const auto black = [&] {
    for (int64_t c = 0; c < channels; ++c) *out++ = normalise[c](0);
  };
  const auto pad = [&](int64_t row, int64_t from, int64_t to) {
    for (int64_t x = from; x < to; ++x) {
      reflect ? copy(image.at(row, reflected(x + right, width))) : black();
    }
  };

  // Output columns from `begin` to `end` come from the image.
  const int64_t begin = std::clamp<int64_t>(-right, 0, width);
  const int64_t end = std::clamp<int64_t>(width - right, 0, width);
  for (int64_t y = crop.down; y < image.height + crop.down; ++y) {
    const bool inside = y >= 0 && y < image.height;
    if (!inside && !reflect) {
      pad(y, 0, width);
      continue;
    }
    const int64_t row = inside ? y : reflected(y, image.height);
    pad(row, 0, begin);
    for (int64_t x = begin; x < end; ++x) copy(image.at(row, x + right));
    pad(row, end, width);
  }
}

}  // namespace

template <typename Pixel>
void make_batch(const Images<Pixel>& images, std::span<const int64_t> samples,
                std::span<const Crop> crops, bool reflect, const Normalisation& normalisation,
                float* out) {
  const int64_t channels = images.first.channels;
  std::vector<Normaliser<Pixel>> normalisers;
  normalisers.reserve(channels);
  for (int64_t c = 0; c < channels; ++c) {
    normalisers.emplace_back(normalisation.mean[c], normalisation.deviation[c]);
  }
  const auto crop = channels == 3   ? crop_image<Pixel, 3>
                    : channels == 1 ? crop_image<Pixel, 1>
                                    : crop_image<Pixel, 0>;
  for (size_t i = 0; i < samples.size(); ++i) {
    crop(images[samples[i]], crops[i], reflect, normalisers.data(), out);
    out += images.first.height * images.first.width * channels;
  }
}

template void make_batch(const Images<uint8_t>&, std::span<const int64_t>, std::span<const Crop>,
                         bool, const Normalisation&, float*);
template void make_batch(const Images<float>&, std::span<const int64_t>, std::span<const Crop>,
                         bool, const Normalisation&, float*);

void shuffle(uint64_t seed, uint32_t epoch, std::span<int64_t> order) {
  std::vector<std::pair<uint64_t, int64_t>> keyed(order.size());
  for (size_t i = 0; i < keyed.size(); ++i) keyed[i] = {order_key(seed, epoch, i), i};
  std::sort(keyed.begin(), keyed.end());
  for (size_t i = 0; i < keyed.size(); ++i) order[i] = keyed[i].second;
}

std::vector<std::pair<uint64_t, uint64_t>> channel_sums(const Images<uint8_t>& images) {
  // Sums of 32 bits vectorise well, and cannot overflow within a run of this many squares.
  constexpr int64_t kRun = 1 << 16;
  const auto& layout = images.first;
  const bool rows_join = layout.row_stride == layout.width * layout.column_stride;
  const int64_t rows = rows_join ? 1 : layout.height;
  const int64_t length = rows_join ? layout.height * layout.width : layout.width;

  std::vector<std::pair<uint64_t, uint64_t>> sums(layout.channels);
  for (int64_t i = 0; i < images.count; ++i) {
    for (int64_t c = 0; c < layout.channels; ++c) {
      for (int64_t y = 0; y < rows; ++y) {
        const uint8_t* row = images[i].at(y, 0) + c * layout.channel_stride;
        for (int64_t first = 0; first < length; first += kRun) {
          uint32_t sum = 0, squares = 0;
          for (int64_t x = first; x < std::min(first + kRun, length); ++x) {
            const uint32_t value = row[x * layout.column_stride];
            sum += value;
            squares += value * value;
          }
          sums[c].first += sum;
          sums[c].second += squares;
        }
      }
    }
  }
  return sums;
}

}  // namespace zoo::image
