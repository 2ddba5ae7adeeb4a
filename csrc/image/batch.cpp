#include "image/batch.h"

#include <algorithm>
#include <array>

namespace zoo::image {
namespace {

// A channel's normalised value for each byte: one load replaces a conversion and the arithmetic.
using Table = std::array<float, 256>;

// kChannels is 0 when the count is known only at run time.
template <int kChannels>
void crop_image(const Images& images, int64_t sample, Crop crop, const Table* tables, float* out) {
  const int64_t channels = kChannels ? kChannels : images.channels;
  const int64_t width = images.width;
  const auto pad = [&](int64_t pixels) {
    for (int64_t x = 0; x < pixels; ++x) {
      for (int64_t c = 0; c < channels; ++c) *out++ = tables[c][0];
    }
  };

  // Output columns from `begin` to `end` come from the image.
  const int64_t margin = crop.mirrored ? crop.right : -crop.right;
  const int64_t begin = std::clamp<int64_t>(margin, 0, width);
  const int64_t end = std::clamp<int64_t>(width + margin, 0, width);
  const int64_t first_column = (crop.mirrored ? width - 1 - begin : begin) + crop.right;
  const int64_t step = crop.mirrored ? -images.column_stride : images.column_stride;
  const uint8_t* image = images.data + sample * images.image_stride;

  for (int64_t row = crop.down; row < images.height + crop.down; ++row) {
    if (row < 0 || row >= images.height) {
      pad(width);
      continue;
    }
    pad(begin);
    int64_t pixel = row * images.row_stride + first_column * images.column_stride;
    for (int64_t x = begin; x < end; ++x, pixel += step) {
      for (int64_t c = 0; c < channels; ++c) {
        *out++ = tables[c][image[pixel + c * images.channel_stride]];
      }
    }
    pad(width - end);
  }
}

}  // namespace

void make_batch(const Images& images, std::span<const int64_t> samples,
                std::span<const double> mean, std::span<const double> deviation,
                const Augmentation& augmentation, float* out) {
  std::vector<Table> tables(images.channels);
  for (int64_t c = 0; c < images.channels; ++c) {
    for (int byte = 0; byte < 256; ++byte) {
      tables[c][byte] = static_cast<float>((byte / 255.0 - mean[c]) / deviation[c]);
    }
  }
  const auto crop = images.channels == 3   ? crop_image<3>
                    : images.channels == 1 ? crop_image<1>
                                           : crop_image<0>;
  for (const int64_t sample : samples) {
    crop(images, sample, draw_crop(augmentation, sample), tables.data(), out);
    out += images.height * images.width * images.channels;
  }
}

void shuffle(uint64_t seed, uint32_t epoch, std::span<int64_t> order) {
  std::vector<std::pair<uint64_t, int64_t>> keyed(order.size());
  for (size_t i = 0; i < keyed.size(); ++i) keyed[i] = {order_key(seed, epoch, i), i};
  std::sort(keyed.begin(), keyed.end());
  for (size_t i = 0; i < keyed.size(); ++i) order[i] = keyed[i].second;
}

std::vector<std::pair<uint64_t, uint64_t>> channel_sums(const Images& images) {
  // Sums of 32 bits vectorise well, and cannot overflow within a run of this many squares.
  constexpr int64_t kRun = 1 << 16;
  const bool rows_join = images.row_stride == images.width * images.column_stride;
  const int64_t rows = rows_join ? 1 : images.height;
  const int64_t length = rows_join ? images.height * images.width : images.width;

  std::vector<std::pair<uint64_t, uint64_t>> sums(images.channels);
  for (int64_t i = 0; i < images.count; ++i) {
    for (int64_t c = 0; c < images.channels; ++c) {
      for (int64_t y = 0; y < rows; ++y) {
        const uint8_t* row = images.data + i * images.image_stride + y * images.row_stride +
                             c * images.channel_stride;
        for (int64_t first = 0; first < length; first += kRun) {
          uint32_t sum = 0, squares = 0;
          for (int64_t x = first; x < std::min(first + kRun, length); ++x) {
            const uint32_t value = row[x * images.column_stride];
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
