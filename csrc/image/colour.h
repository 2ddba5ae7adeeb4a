// Colour jitter.
#pragma once

#include <cstdint>

#include "image/images.h"

namespace zoo::image {

// Brightness scales the distance from black, contrast from the image's mean grey, and saturation
// from the pixel's own grey. Hue is a fraction of a turn about the grey axis, from red to green.
struct Jitter {
  float brightness, contrast, saturation, hue;
};

// `image` has one or three channels. `out` is [height, width] pixels, each a word with a byte for
// each channel. The four changes make one affine map, so values are clamped once, at the end.
void jitter(const Image<const uint8_t>& image, Jitter how, uint32_t* out);

}  // namespace zoo::image
