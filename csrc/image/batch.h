// From a data set's bytes to a training step's input.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "image/draws.h"

namespace zoo::image {

// Images of one size. The strides let planar files be used as they were read.
struct Images {
  const uint8_t* data;
  int64_t count, height, width, channels;
  int64_t image_stride, row_stride, column_stride, channel_stride;
};

// Crops and mirrors each of `samples`, and writes (byte / 255 - mean) / deviation to `out`, which
// is [sample, row, column, channel]. What a crop takes from outside its image is black.
void make_batch(const Images& images, std::span<const int64_t> samples,
                std::span<const double> mean, std::span<const double> deviation,
                const Augmentation& augmentation, float* out);

// Fills `order` with the epoch's permutation of 0 .. order.size() - 1.
void shuffle(uint64_t seed, uint32_t epoch, std::span<int64_t> order);

// For each channel, the sum of its bytes and the sum of their squares.
std::vector<std::pair<uint64_t, uint64_t>> channel_sums(const Images& images);

}  // namespace zoo::image
