#include "cpu/conv/geometry.h"

namespace zoo::ZOO_ISA {
namespace {

Images images_of(const KernelSpec& spec, const char* name) {
  return {spec.get(name, 0), spec.get(name, 2), spec.get(name, 3), spec.get(name, 1)};
}

Convolution::Axis axis_of(const KernelSpec& spec, size_t axis) {
  return {spec.get("window", axis), spec.get("stride", axis), spec.get("padding", axis),
          spec.get("dilation", axis)};
}

}  // namespace

Convolution::Convolution(const KernelSpec& spec)
    : input(images_of(spec, "input_shape")),
      output(images_of(spec, "output_shape")),
      y(axis_of(spec, 0)),
      x(axis_of(spec, 1)),
      groups(spec.get("groups")),
      may_round(DType(spec.get("precision")) == DType::bfloat16) {
  // A window that does not move may have any stride. This one leaves each phase of the input's
  // gradient with a single tap.
  if (output.height == 1 && y.dilation == 1) y.stride = std::max(y.stride, y.kernel);
  if (output.width == 1 && x.dilation == 1) x.stride = std::max(x.stride, x.kernel);
  // Pixels that do not mix form one long column, which bands can cut anywhere.
  if (taps() == 1 && y.stride * x.stride == 1 && y.padding + x.padding == 0) {
    const int64_t pixels = input.count * input.height * input.width;
    input = {1, pixels, 1, input.channels};
    output = {1, pixels, 1, output.channels};
  }
  if (is_depthwise()) return;
  const int64_t widest = std::max(group_inputs(), group_outputs());
  for (int64_t size = 2; size * widest <= kLineFloats; ++size) {
    if (groups % size == 0) bundle = size;
  }
  groups /= bundle;
}

double Convolution::direct_flops() const {
  return 2. * double(output.count * output.height * output.width) *
         double(output.channels * group_inputs() * taps());
}

Bands::Bands(int64_t images, int64_t rows, int64_t columns, int64_t cells)
    : images_(images, cells / (rows * columns)), rows_(rows, cells / columns), columns_(columns) {}

Span Slab::run_of_pixels(const Images& whole) const {
  const bool has_whole_rows = columns.start == 0 && columns.size == whole.width && row_step == 1;
  const bool is_inside = rows.start >= 0 && rows.end() <= whole.height;
  if (!has_whole_rows || !is_inside || (images.size > 1 && rows.size < whole.height)) return {};
  return {(images.start * whole.height + rows.start) * whole.width,
          images.size * rows.size * whole.width};
}

void Slab::read(Cursor& input, const Images& from) const {
  if (const Span pixels = run_of_pixels(from); pixels.size) {
    return input.run(pixels, channels, data, pitch);
  }
  const int64_t left = std::clamp<int64_t>(-columns.start, 0, columns.size);
  const int64_t right = std::clamp(from.width - columns.start, left, columns.size);
  for (int64_t image = 0; image < images.size; ++image) {
    for (int64_t row = 0; row < rows.size; row += row_step) {
      const int64_t y = rows.start + row;
      float* line = pixel(image, row, 0);
      if (y < 0 || y >= from.height || left == right) {
        std::fill_n(line, columns.size * pitch, 0.f);
        continue;
      }
      std::fill_n(line, left * pitch, 0.f);
      const int64_t first = ((images.start + image) * from.height + y) * from.width;
      input.run({first + columns.start + left, right - left}, channels, line + left * pitch, pitch);
      std::fill_n(line + right * pitch, (columns.size - right) * pitch, 0.f);
    }
  }
}

void Slab::write(Cursor& output, const Images& to) const {
  const int64_t height = std::min(rows.size, to.height - rows.start);
  const auto first = [&](int64_t image, int64_t row) {
    return ((images.start + image) * to.height + rows.start + row) * to.width;
  };
  if (columns.size == to.width && (images.size == 1 || rows.size == to.height)) {
    return output.run({first(0, 0), images.size * height * to.width}, channels, data, pitch);
  }
  for (int64_t image = 0; image < images.size; ++image) {
    for (int64_t row = 0; row < height; ++row) {
      output.run({first(image, row), to.width}, channels, pixel(image, row, 0), pitch);
    }
  }
}

void Slab::announce(const Cursor& stage, const Images& whole, Lookahead& lookahead) const {
  if (row_step > 1) return;
  const int64_t first = images.start * whole.height + std::max<int64_t>(rows.start, 0);
  const int64_t end = (images.end() - 1) * whole.height + std::min(rows.end(), whole.height);
  stage.announce({first * whole.width, (end - first) * whole.width}, channels, lookahead);
}

}  // namespace zoo::ZOO_ISA
