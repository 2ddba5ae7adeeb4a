// Which source pixels each target pixel of a convolution draws on, and through which taps.
#pragma once

#include "cpu/conv/geometry.h"

namespace zoo::ZOO_ISA {

struct Tap {
  int64_t index, offset;  // In the kernel, and in the source from the cell's origin.
};

// How one axis of the target draws on the source. A cell is one target pixel of each phase. The
// output has one phase. The input gradient has one for each step of the stride, each with only the
// taps that reach it, so no zeros are multiplied.
struct Reach {
  Reach(Convolution::Axis axis, int64_t target_size, bool is_gradient)
      : phases(is_gradient ? axis.stride : 1),
        kernel(axis.kernel),
        step(is_gradient ? 1 : axis.stride),
        cells(divide_up(target_size, int64_t(phases.size()))) {
    for (int64_t k = 0; k < axis.kernel; ++k) {
      const int64_t index = is_gradient ? axis.kernel - 1 - k : k;
      int64_t offset = index * axis.dilation - axis.padding, phase = 0;
      if (is_gradient) {
        phase = (offset % axis.stride + axis.stride) % axis.stride;
        offset = (phase - offset) / axis.stride;
      }
      phases[phase].push_back({index, offset});
      first = std::min(first, offset);
      last = std::max(last, offset);
    }
  }

  Span source(Span span) const {
    return {span.start * step + first, (span.size - 1) * step + last - first + 1};
  }
  bool is_one_to_one() const { return first == last && step == 1; }
  int64_t period() const { return int64_t(phases.size()); }

  std::vector<std::vector<Tap>> phases;  // Taps in the source's order.
  int64_t kernel, step, cells, first = INT64_MAX, last = INT64_MIN;
};

struct Patches {
  Patches(const Convolution& conv, bool is_gradient)
      : y(conv.y, conv.target(is_gradient).height, is_gradient),
        x(conv.x, conv.target(is_gradient).width, is_gradient) {}

  // The target pixels that a band's cells cover.
  Slab covered(float* data, Band band, Span channels, int64_t pitch) const {
    return {data,
            band.images,
            {band.rows.start * y.period(), band.rows.size * y.period()},
            {0, x.cells * x.period()},
            channels,
            pitch};
  }

  // The pixels that a band's cells draw on.
  Slab drawn_on(float* data, Band band, Span channels, int64_t pitch) const {
    return {data,     band.images, y.source(band.rows),           x.source({0, x.cells}),
            channels, pitch,       y.first == y.last ? y.step : 1};
  }

  int64_t slab_width() const { return x.source({0, x.cells}).size; }
  int64_t slab_height(const Bands& bands) const { return y.source({0, bands.most_rows()}).size; }
  int64_t slab_pixels(const Bands& bands) const {
    return bands.most_images() * slab_height(bands) * slab_width();
  }

  // With one tap and no stride, the slab is the matrix of patches as it stands.
  bool is_pointwise() const { return y.is_one_to_one() && x.is_one_to_one(); }

  // Where in its slab each cell of a band starts. Smaller bands use the first few.
  std::vector<int64_t> cell_offsets(const Bands& bands, int64_t pitch) const {
    std::vector<int64_t> offsets;
    for (int64_t image = 0; image < bands.most_images(); ++image) {
      for (int64_t row = 0; row < bands.most_rows(); ++row) {
        const int64_t first = (image * slab_height(bands) + row * y.step) * slab_width();
        for (int64_t cell = 0; cell < x.cells; ++cell) {
          offsets.push_back((first + cell * x.step) * pitch);
        }
      }
    }
    return offsets;
  }

  // A phase's taps: each one's number in the kernel, and its pixel's distance from its cell's
  // start.
  std::vector<Tap> taps(int64_t phase) const {
    std::vector<Tap> found;
    for (const Tap down : y.phases[phase / x.period()]) {
      for (const Tap along : x.phases[phase % x.period()]) {
        found.push_back({down.index * x.kernel + along.index,
                         (down.offset - y.first) * slab_width() + along.offset - x.first});
      }
    }
    return found;
  }

  // Where each [tap, channel] of a phase's patch lies, from the start of its cell.
  std::vector<int64_t> patch_offsets(int64_t phase, int64_t channels, int64_t pitch) const {
    std::vector<int64_t> offsets;
    for (const Tap tap : taps(phase)) {
      for (int64_t i = 0; i < channels; ++i) offsets.push_back(tap.offset * pitch + i);
    }
    return offsets;
  }

  int64_t phase_count() const { return y.period() * x.period(); }

  Reach y, x;
};

}  // namespace zoo::ZOO_ISA
