// The loader's random choices. Each is a function of the seed, the epoch and the sample's index in
// its data set, so batch size, threads and device change none of them. Resumed runs rely on that.
#pragma once

#include <cstdint>

#include "math/random.h"

namespace zoo::image {

struct Augmentation {
  int shift;
  bool flip;
  bool alternate;  // A sample is mirrored in every other epoch, and not at random.
  bool vertical_flip;
  bool quarter_turns;
  uint64_t seed;
  uint32_t epoch;
};

// The image is transposed and turned upside down. Pixel (y, x) of the crop is then its pixel
// (y + down, x + right). Mirroring comes last.
struct Crop {
  int32_t down, right, mirrored, upside_down, transposed;
};

// Far from the streams that the engine counts up from zero, as both may be given the same seed.
constexpr uint64_t kOrderStreams = uint64_t{0xDA7A0001} << 32;
constexpr uint64_t kCropStreams = uint64_t{0xDA7A0002} << 32;
constexpr uint64_t kTurnStreams = uint64_t{0xDA7A0003} << 32;
constexpr uint64_t kUniformStreams = uint64_t{0xDA7A0004} << 32;

// An epoch visits the samples in the order of these keys.
inline uint64_t order_key(uint64_t seed, uint32_t epoch, uint64_t sample) {
  return math::random_bits(seed, kOrderStreams + epoch, sample);
}

inline Crop draw_crop(const Augmentation& how, uint64_t sample) {
  const auto crop_bits = [&](uint32_t epoch) {
    return math::random_bits(how.seed, kCropStreams + epoch, sample);
  };
  const uint64_t bits = crop_bits(how.epoch);
  const uint64_t choices = 2 * static_cast<uint64_t>(how.shift) + 1;
  const auto offset = [&](uint64_t field) {
    return static_cast<int>(((field & 0x7FFFFFFF) * choices) >> 31) - how.shift;
  };
  const bool coin = how.alternate ? (crop_bits(0) >> 63) != (how.epoch & 1) : (bits >> 63) != 0;
  const uint64_t turn_bits = math::random_bits(how.seed, kTurnStreams + how.epoch, sample);
  // A quarter turn is a transposition and one flip; a half turn is both flips.
  const uint64_t turns = how.quarter_turns ? turn_bits & 3 : 0;
  const bool mirrored = (how.flip && coin) != (turns >= 2);
  const bool upside_down = (how.vertical_flip && (turn_bits & 4)) != (turns == 1 || turns == 2);
  return {offset(bits), offset(bits >> 31), mirrored, upside_down, turns % 2 == 1};
}

// The sample's `index`th number from 0 to 1, for the choices that Python makes.
inline float draw_uniform(uint64_t seed, uint32_t epoch, uint64_t sample, uint64_t index) {
  const uint64_t state = math::random_bits(seed, kUniformStreams + epoch, sample);
  return math::uniform(math::split_mix(state, index));
}

}  // namespace zoo::image
