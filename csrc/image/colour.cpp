#include "image/colour.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace zoo::image {

void jitter(const Image<const uint8_t>& image, Jitter how, uint32_t* out) {
  constexpr float kLuma[3] = {0.299f, 0.587f, 0.114f};
  const int64_t channel = image.channels == 3 ? image.channel_stride : 0;
  const int64_t count = image.height * image.width;

  uint64_t sums[3] = {};
  uint32_t* next = out;
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      uint32_t pixel = 0;
      for (int c = 0; c < 3; ++c) {
        const uint32_t byte = image.at(y, x)[c * channel];
        sums[c] += byte;
        pixel |= byte << 8 * c;
      }
      *next++ = pixel;
    }
  }
  const float grey = (kLuma[0] * sums[0] + kLuma[1] * sums[1] + kLuma[2] * sums[2]) / count;

  // Saturation and hue leave greys alone, so the offset is the same in every channel.
  const float offset = how.brightness * (1 - how.contrast) * grey + 0.5f;
  const float angle = 2 * std::numbers::pi_v<float> * how.hue;
  const float shared = (1 - std::cos(angle)) / 3;
  const float turned = std::sin(angle) * std::numbers::inv_sqrt3_v<float>;
  const float rotation[3] = {shared + std::cos(angle), shared - turned, shared + turned};
  float matrix[3][3];
  for (int to = 0; to < 3; ++to) {
    for (int from = 0; from < 3; ++from) {
      const float colour = how.saturation * rotation[(from - to + 3) % 3];
      const float weight = colour + (1 - how.saturation) * kLuma[from];
      matrix[to][from] = how.brightness * how.contrast * weight;
    }
  }

  for (int64_t i = 0; i < count; ++i) {
    const int32_t pixel = out[i];
    const float red = pixel & 255, green = (pixel >> 8) & 255, blue = pixel >> 16;
    int32_t packed = 0;
    for (int c = 0; c < 3; ++c) {
      const float value = matrix[c][0] * red + matrix[c][1] * green + matrix[c][2] * blue + offset;
      packed |= std::clamp(static_cast<int32_t>(value), 0, 255) << 8 * c;
    }
    out[i] = packed;
  }
}

}  // namespace zoo::image
