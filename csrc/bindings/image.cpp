// zoo.datasets._image: checks the arguments, then runs csrc/image/ with the GIL released.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "image/batch.h"
#include "image/colour.h"
#include "image/resize.h"

namespace py = pybind11;

namespace zoo::image {
namespace {

template <typename Element>
using Array = py::array_t<Element, 0>;
template <typename Element>
using DenseArray = py::array_t<Element, py::array::c_style>;

constexpr int64_t kCropFields = sizeof(Crop) / sizeof(int32_t);

void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

// The image in the last three of the array's `dimensions`.
template <typename Pixel>
Image<const Pixel> image_of(const Array<Pixel>& array, int dimensions) {
  const int y = dimensions - 3, x = y + 1, c = y + 2;
  if (array.ndim() != dimensions || !array.shape(y) || !array.shape(x) || !array.shape(c)) {
    throw py::value_error(std::string("expected ") + (y ? "images [N, " : "an image [") +
                          "H, W, C] with pixels, got " + std::string(py::str(array.attr("shape"))));
  }
  const auto stride = [&](int axis) { return array.strides(axis) / int64_t{sizeof(Pixel)}; };
  require(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_, "the array must be aligned");
  return {array.data(), array.shape(y), array.shape(x), array.shape(c),
          stride(y),    stride(x),      stride(c)};
}

template <typename Pixel>
Images<Pixel> images_of(const Array<Pixel>& array) {
  return {image_of(array, 4), array.shape(0), array.strides(0) / int64_t{sizeof(Pixel)}};
}

Image<const uint8_t> picture_of(const Array<uint8_t>& array) {
  const auto image = image_of(array, 3);
  require(image.channels == 1 || image.channels == 3, "expected one or three channels");
  return image;
}

// [height, width, channels] bytes over pixels that take a word each, in rows of `pitch`.
Array<uint8_t> bytes_of(const void* words, int64_t height, int64_t width, int64_t channels,
                        int64_t pitch, py::handle owner) {
  return Array<uint8_t>({height, width, channels}, {4 * pitch, int64_t{4}, int64_t{1}},
                        static_cast<const uint8_t*>(words), owner);
}

void check(const Normalisation& how, int64_t channels) {
  if (std::ssize(how.mean) != channels || std::ssize(how.deviation) != channels) {
    throw py::value_error("make_batch: the images have " + std::to_string(channels) +
                          " channels, but mean has " + std::to_string(how.mean.size()) +
                          " values and std " + std::to_string(how.deviation.size()));
  }
  for (int64_t c = 0; c < channels; ++c) {
    require(std::isfinite(how.mean[c]) && std::isfinite(how.deviation[c]) && how.deviation[c] > 0,
            "make_batch: mean must be finite, and std finite and positive");
  }
}

// A copy, so that no other thread can change an index once it has been checked.
std::vector<int64_t> copy_of(const Array<int64_t>& samples) {
  require(samples.ndim() == 1, "samples must have one dimension");
  const auto view = samples.unchecked<1>();
  std::vector<int64_t> copy(view.shape(0));
  for (py::ssize_t i = 0; i < view.shape(0); ++i) copy[i] = view(i);
  return copy;
}

template <typename Pixel>
void py_make_batch(const Array<Pixel>& array, const Array<int64_t>& indices,
                   const DenseArray<int32_t>& draws, const std::vector<double>& mean,
                   const std::vector<double>& deviation, bool reflect, DenseArray<float> batch) {
  const Images<Pixel> images = images_of(array);
  const auto& image = images.first;
  const std::vector<int64_t> samples = copy_of(indices);
  const int64_t count = std::ssize(samples);
  for (const int64_t sample : samples) {
    if (sample < 0 || sample >= images.count) {
      throw py::index_error("make_batch: no sample " + std::to_string(sample) + " among " +
                            std::to_string(images.count) + " images");
    }
  }
  require(draws.size() == count * kCropFields, "make_batch: expected a crop for each sample");
  const auto* first_crop = reinterpret_cast<const Crop*>(draws.data());
  const std::vector<Crop> crops(first_crop, first_crop + count);
  require(image.height == image.width || std::ranges::none_of(crops, &Crop::transposed),
          "make_batch: only square images can be turned");
  check({mean, deviation}, image.channels);
  require(batch.size() == count * image.height * image.width * image.channels,
          "make_batch: out does not have the batch's size");
  float* out = batch.mutable_data();
  py::gil_scoped_release release;
  make_batch(images, samples, crops, reflect, {mean, deviation}, out);
}

Array<int32_t> py_draw_crops(const Array<int64_t>& indices, int shift, bool flip, bool alternate,
                             bool vertical_flip, bool quarter_turns, uint64_t seed,
                             uint32_t epoch) {
  require(shift >= 0 && shift <= (1 << 16), "draw_crops: shift must be 0 to 65536");
  const std::vector<int64_t> samples = copy_of(indices);
  const Augmentation how{shift, flip, alternate, vertical_flip, quarter_turns, seed, epoch};
  Array<int32_t> draws({int64_t{std::ssize(samples)}, kCropFields});
  std::ranges::transform(samples, reinterpret_cast<Crop*>(draws.mutable_data()),
                         [&](int64_t sample) { return draw_crop(how, sample); });
  return draws;
}

std::vector<float> py_draw_uniform(uint64_t sample, uint8_t count, uint64_t seed, uint32_t epoch) {
  std::vector<float> draws(count);
  for (uint8_t i = 0; i < count; ++i) draws[i] = draw_uniform(seed, epoch, sample, i);
  return draws;
}

Array<int64_t> py_shuffled(uint32_t count, uint64_t seed, uint32_t epoch) {
  Array<int64_t> order(static_cast<py::ssize_t>(count));
  shuffle(seed, epoch, {order.mutable_data(), count});
  return order;
}

auto py_channel_sums(const Array<uint8_t>& array) {
  const Images<uint8_t> images = images_of(array);
  py::gil_scoped_release release;
  return channel_sums(images);
}

Window window_of(const std::array<int64_t, 3>& given) {
  const auto [size, first, count] = given;
  require(first >= 0 && count > 0 && count <= std::min<int64_t>(size, 1 << 20) &&
              size < (int64_t{1} << 48) && first <= size - count,
          "resize: the window must lie inside the resized image");
  return {size, first, count};
}

Array<uint8_t> py_resize(const Array<uint8_t>& array, const std::array<int64_t, 3>& down,
                         const std::array<int64_t, 3>& across, bool bicubic) {
  auto image = picture_of(array);
  Window rows = window_of(down), columns = window_of(across);
  const bool transposed = goes_down_first(image.height, image.width, rows, columns);
  if (transposed) {
    std::swap(image.height, image.width);
    std::swap(image.row_stride, image.column_stride);
    std::swap(rows, columns);
  }
  const int64_t pitch = padded(columns.count);
  Array<uint32_t> words({rows.count, pitch});
  uint32_t* out = words.mutable_data();
  {
    py::gil_scoped_release release;
    resize(image, rows, columns, bicubic, out);
  }
  const auto result = bytes_of(out, rows.count, columns.count, image.channels, pitch, words);
  return transposed ? Array<uint8_t>(result.attr("swapaxes")(0, 1)) : result;
}

Array<uint8_t> py_jitter(const Array<uint8_t>& array, float brightness, float contrast,
                         float saturation, float hue) {
  const auto image = picture_of(array);
  for (const float factor : {brightness, contrast, saturation, hue}) {
    require(std::abs(factor) <= 16, "jitter: factors must be from -16 to 16");
  }
  Array<uint32_t> words({image.height, image.width});
  uint32_t* out = words.mutable_data();
  {
    py::gil_scoped_release release;
    jitter(image, {brightness, contrast, saturation, hue}, out);
  }
  return bytes_of(out, image.height, image.width, image.channels, image.width, words);
}

// The leading fields of the struct in Apache Arrow's C data interface.
struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
};

// Pillow exports an RGB image as a list of four bytes for each pixel.
Array<uint8_t> py_view_rgb(const py::capsule& capsule, int32_t height, int32_t width) {
  const auto* list = static_cast<ArrowArray*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array"));
  if (!list) throw py::error_already_set();
  const ArrowArray* bytes = list->release && list->n_children == 1 ? list->children[0] : nullptr;
  require(bytes && bytes->n_buffers == 2 && bytes->offset == 0 && height > 0 && width > 0 &&
              bytes->length / 4 == int64_t{height} * width,
          "view_rgb: expected four bytes for each pixel");
  return bytes_of(bytes->buffers[1], height, width, 3, width, capsule);
}

template <typename Pixel>
void define_make_batch(py::module_& module) {
  using namespace py::literals;
  module.def("make_batch", &py_make_batch<Pixel>, "images"_a.noconvert(), "samples"_a.noconvert(),
             "crops"_a.noconvert(), "mean"_a, "std"_a, "reflect"_a, "out"_a.noconvert());
}

}  // namespace
}  // namespace zoo::image

PYBIND11_MODULE(_image, module) {
  using namespace py::literals;
  using namespace zoo::image;
  define_make_batch<uint8_t>(module);
  define_make_batch<float>(module);
  module.def("draw_crops", &py_draw_crops, "samples"_a.noconvert(), py::kw_only(), "shift"_a,
             "flip"_a, "alternate"_a, "vertical_flip"_a, "quarter_turns"_a, "seed"_a, "epoch"_a);
  module.def("draw_uniform", &py_draw_uniform, "sample"_a, "count"_a, "seed"_a, "epoch"_a);
  module.def("shuffled", &py_shuffled, "count"_a, "seed"_a, "epoch"_a);
  module.def("channel_sums", &py_channel_sums, "images"_a.noconvert());
  module.def("resize", &py_resize, "image"_a.noconvert(), "rows"_a, "columns"_a, "bicubic"_a);
  module.def("jitter", &py_jitter, "image"_a.noconvert(), "brightness"_a, "contrast"_a,
             "saturation"_a, "hue"_a);
  module.def("view_rgb", &py_view_rgb, "arrow_array"_a, "height"_a, "width"_a);
}
