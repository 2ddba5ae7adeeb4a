// Which source pixels each target pixel of a convolution draws on, and through which taps.
#pragma once

#include "cpu/conv/geometry.h"
#include "cpu/gemm.h"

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
  int64_t step, cells, first = INT64_MAX, last = INT64_MIN;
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

  // What the first cell of a slab's row of cells reads through one tap.
  const float* source(const Slab& slab, int64_t image, int64_t row, Tap down, Tap along) const {
    return slab.pixel(image, row * y.step + down.offset - y.first, along.offset - x.first);
  }

  // The pixels that a band's cells draw on.
  Slab drawn_on(float* data, Band band, Span channels) const {
    return {data,     band.images,          y.source(band.rows),           x.source({0, x.cells}),
            channels, pitch(channels.size), y.first == y.last ? y.step : 1};
  }

  int64_t slab_floats(const Bands& bands, int64_t channels) const {
    return bands.most_images() * y.source({0, bands.most_rows()}).size *
           x.source({0, x.cells}).size * pitch(channels);
  }

  // With one tap and no stride, the slab is the matrix of patches as it stands.
  bool is_pointwise() const { return y.is_one_to_one() && x.is_one_to_one(); }
  // Dense rows suit a stage best, but those of a matrix must not crowd a few cache sets.
  int64_t pitch(int64_t channels) const {
    return is_pointwise() && channels % 64 == 0 && channels > 64 ? spread(channels) : channels;
  }

  // One row of [tap, channel] values for each of the band's cells: in the slab, or else at `to`.
  Left gather(const Slab& slab, Band band, const std::vector<Tap>& rows,
              const std::vector<Tap>& columns, float* to, int64_t stride) const {
    if (is_pointwise()) return {slab.data, slab.pitch, 1};
    const Left patches{to, stride, 1};
    // Neighbouring taps are neighbours in memory too, and go in one copy.
    const int64_t count = int64_t(columns.size());
    const int64_t run = columns.back().offset - columns.front().offset + 1 == count ? count : 1;
    const int64_t size = run * slab.pitch, source_step = x.step * slab.pitch;
    for (int64_t image = 0; image < band.images.size; ++image) {
      for (int64_t row = 0; row < band.rows.size; ++row, to += x.cells * stride) {
        float* part = to;
        for (const Tap& tap : rows) {
          for (int64_t i = 0; i < count; i += run, part += size) {
            const float* from = source(slab, image, row, tap, columns[i]);
            for (int64_t cell = 0; cell < x.cells; ++cell) {
              copy_vectors(part + cell * stride, from + cell * source_step, size);
            }
          }
        }
      }
    }
    return patches;
  }

  // Leaves room for gather's last vector.
  static int64_t stride(int64_t depth) { return spread(depth + kLanes - 1); }

  Reach y, x;
};

}  // namespace zoo::ZOO_ISA
