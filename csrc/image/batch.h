// From a data set's pixels to a training step's input.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "image/draws.h"
#include "image/images.h"

namespace zoo::image {

struct Normalisation {
  std::span<const double> mean, deviation;
};

// Writes a crop of each of `samples` to `out`, which is [sample, row, column, channel], as
// (value - mean) / deviation. A byte's value is byte / 255. What a crop takes from outside its
// image is black, or with `reflect` the image's reflection. Transposed images must be square.
template <typename Pixel>
void make_batch(const Images<Pixel>& images, std::span<const int64_t> samples,
                std::span<const Crop> crops, bool reflect, const Normalisation& normalisation,
                float* out);

// Fills `order` with the epoch's permutation of 0 .. order.size() - 1.
void shuffle(uint64_t seed, uint32_t epoch, std::span<int64_t> order);

// For each channel, the sum of its bytes and the sum of their squares.
std::vector<std::pair<uint64_t, uint64_t>> channel_sums(const Images<uint8_t>& images);

}  // namespace zoo::image
