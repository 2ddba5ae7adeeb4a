// Resizing with the arithmetic of Pillow's `Image.resize`, so that the bytes are the same.
#pragma once

#include <cstdint>

#include "image/images.h"

namespace zoo::image {

// One dimension of the result: it is resized to `size`, and `count` pixels from `first` are made.
struct Window {
  int64_t size, first, count;
};

// The rows of a result hold a multiple of this many pixels.
constexpr int64_t kLanes = 8;

constexpr int64_t padded(int64_t pixels) { return (pixels + kLanes - 1) / kLanes * kLanes; }

// Whether Pillow 13 would resize down the columns first. The order changes the rounding.
constexpr bool goes_down_first(int64_t height, int64_t width, Window rows, Window columns) {
  return height > rows.size && height - rows.size > 2 * (width - columns.size);
}

// Resizes along the rows first. `image` has one or three channels. `out` is [rows.count,
// padded(columns.count)] pixels, each a word with a byte for each channel.
void resize(const Image<const uint8_t>& image, Window rows, Window columns, bool bicubic,
            uint32_t* out);

}  // namespace zoo::image
