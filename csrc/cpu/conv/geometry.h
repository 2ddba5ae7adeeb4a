// The shapes of a convolution, and the bands of image rows that its tasks work on.
#pragma once

#include "cpu/stage.h"

namespace zoo::ZOO_ISA {

// A batch of channels-last images. In a stage, each pixel is a row and each channel a column.
struct Images {
  int64_t count, height, width, channels;
};

struct Convolution {
  struct Axis {
    int64_t kernel, stride, padding, dilation;
  };

  explicit Convolution(const KernelSpec& spec);

  int64_t taps() const { return y.kernel * x.kernel; }
  int64_t group_inputs() const { return input.channels / groups; }
  int64_t group_outputs() const { return output.channels / groups; }
  bool is_depthwise() const { return groups > 1 && group_inputs() == 1 && group_outputs() == 1; }
  // Those of its bundle's input channels that an output channel draws on.
  Span own_inputs(int64_t channel) const {
    const int64_t size = group_inputs() / bundle;
    return {channel / (group_outputs() / bundle) % bundle * size, size};
  }
  double direct_flops() const;
  // What a pass makes: the output, or the input's gradient.
  const Images& target(bool is_gradient) const { return is_gradient ? input : output; }

  const Images& source(bool is_gradient) const { return target(!is_gradient); }

  Images input, output;  // Weights are dense float32 [output channel, y, x, group's input channel].
  Axis y, x;
  // Groups too narrow to fill a vector run `bundle` at a time, as one with block-diagonal weights.
  int64_t groups, bundle = 1;
  bool may_round;  // Products may round their factors to 16 bits.
};

// Some rows of one image, or some whole images. Rows count cells: tiles, or pixels.
struct Band {
  Span images, rows;
};

class Bands {
 public:
  Bands() = default;
  // Bands of about `cells` cells, from images of `rows` by `columns` cells.
  Bands(int64_t images, int64_t rows, int64_t columns, int64_t cells);

  int64_t count() const { return images_.count * rows_.count; }
  int64_t most_images() const { return images_.size; }
  int64_t most_rows() const { return rows_.size; }
  int64_t most_cells() const { return images_.size * rows_.size * columns_; }
  Band operator[](int64_t i) const { return {images_[i / rows_.count], rows_[i % rows_.count]}; }

 private:
  Blocks images_, rows_;
  int64_t columns_ = 0;
};

// A box of pixels in scratch memory, as [image, row, column, pitch] floats. It may reach past the
// edges of the images, so the loops that work on it need no bounds checks.
struct Slab {
  float* pixel(int64_t image, int64_t row, int64_t column) const {
    return data + ((image * rows.size + row) * columns.size + column) * pitch;
  }

  // The slab as rows of a stage, if it is an unbroken run of them; else empty.
  Span run_of_pixels(const Images& whole) const;
  // Fills the slab through an input stage, with zeros outside the images.
  void read(Cursor& input, const Images& from) const;
  // Hands the part inside the images to an output stage. The slab starts inside them.
  void write(Cursor& output, const Images& to) const;
  // Queues the memory that `read` or `write` will touch.
  void announce(const Cursor& stage, const Images& whole, Lookahead& lookahead) const;

  float* data;
  Span images, rows, columns, channels;
  int64_t pitch;
  int64_t row_step = 1;  // `read` may skip the rows in between.
};

}  // namespace zoo::ZOO_ISA
