// The loader's random choices. Each is a function of the seed, the epoch and the sample's index in
// its data set, so batch size, threads and device change none of them. Resumed runs rely on that.
#pragma once

#include <cstdint>

#include "math/random.h"

namespace zoo::image {

struct Augmentation {
  int shift;
  bool flip;
  uint64_t seed;
  uint32_t epoch;
};

// Pixel (y, x) of a crop is pixel (y + down, x + right) of the image. Mirroring follows cropping.
struct Crop {
  int down;
  int right;
  bool mirrored;
};

// Far from the streams that the engine counts up from zero, as both may be given the same seed.
constexpr uint64_t kOrderStreams = uint64_t{0xDA7A0001} << 32;
constexpr uint64_t kCropStreams = uint64_t{0xDA7A0002} << 32;

// An epoch visits the samples in the order of these keys.
ZOO_FORMULA uint64_t order_key(uint64_t seed, uint32_t epoch, uint64_t sample) {
  return math::random_bits(seed, kOrderStreams + epoch, sample);
}

ZOO_FORMULA Crop draw_crop(const Augmentation& how, uint64_t sample) {
  const uint64_t bits = math::random_bits(how.seed, kCropStreams + how.epoch, sample);
  const uint64_t choices = 2 * static_cast<uint64_t>(how.shift) + 1;
  const auto offset = [&](uint64_t field) {
    return static_cast<int>(((field & 0x7FFFFFFF) * choices) >> 31) - how.shift;
  };
  return {offset(bits), offset(bits >> 31), how.flip && (bits >> 63) != 0};
}

}  // namespace zoo::image
