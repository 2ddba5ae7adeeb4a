#include "cpu/conv/geometry.h"

#include "cpu/gemm.h"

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
      bfloat16(uses_bfloat16(spec)) {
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

ImagePass::ImagePass(const KernelSpec& spec, bool is_gradient)
    : StagedKernel(spec),
      input_(spec.stages[0]),
      conv_(spec),
      is_gradient_(is_gradient),
      source_(conv_.target(!is_gradient)),
      target_(conv_.target(is_gradient)) {
  const int64_t floats = conv_.output.channels * conv_.taps() * conv_.group_inputs();
  bundled_ = reserve(conv_.bundle > 1 ? floats * sizeof(float) : 0);
}

const float* ImagePass::bundled_weights(Arguments arguments, std::byte* workspace) const {
  const float* given = static_cast<const float*>(arguments[0]);
  if (conv_.bundle == 1) return given;
  float* const bundled = reinterpret_cast<float*>(workspace + bundled_);
  const int64_t width = conv_.group_inputs(), rows = conv_.output.channels * conv_.taps();
  std::fill_n(bundled, rows * width, 0.f);
  for (int64_t row = 0; row < rows; ++row) {
    const Span own = conv_.own_inputs(row / conv_.taps());
    std::copy_n(given + row * own.size, own.size, bundled + row * width + own.start);
  }
  return bundled;
}

Bands::Bands(int64_t images, int64_t rows, int64_t columns, int64_t cells)
    : images_(images, cells / (rows * columns)), rows_(rows, cells / columns), columns_(columns) {}

void Slab::read(Cursor& input, const Images& from) const {
  const bool is_whole = rows.start == 0 && rows.size == from.height && columns.start == 0 &&
                        columns.size == from.width && row_step == 1;
  if (is_whole) {
    const int64_t pixels = from.height * from.width;
    return input.run({images.start * pixels, images.size * pixels}, channels, data, pitch);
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

Blocks runs_of(const Bands& bands) {
  return Blocks(bands.count(), bands.count() / (16 * thread_count()));
}

Blocks split_channels(int64_t channels, int64_t other_tasks) {
  return Blocks(channels, divide_up(channels, divide_up(thread_count(), other_tasks)), kPanel);
}

}  // namespace zoo::ZOO_ISA
