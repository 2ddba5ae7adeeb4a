// Views of pixels that someone else owns.
#pragma once

#include <cstdint>

namespace zoo::image {

// The strides, in elements, let planar files, crops and turned images be used without a copy.
template <typename Pixel>
struct Image {
  Pixel* data;
  int64_t height, width, channels;
  int64_t row_stride, column_stride, channel_stride;

  Pixel* at(int64_t y, int64_t x) const { return data + y * row_stride + x * column_stride; }
};

// Images of one size.
template <typename Pixel>
struct Images {
  Image<const Pixel> first;
  int64_t count, image_stride;

  Image<const Pixel> operator[](int64_t index) const {
    Image<const Pixel> image = first;
    image.data += index * image_stride;
    return image;
  }
};

}  // namespace zoo::image
