// zoo.datasets._image: checks the arguments, then runs csrc/image/ with the GIL released.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "image/batch.h"

namespace py = pybind11;

namespace zoo::image {
namespace {

using ByteArray = py::array_t<uint8_t, 0>;

Images view_of(const ByteArray& array, const std::string& function) {
  if (array.ndim() != 4 || array.shape(1) == 0 || array.shape(2) == 0 || array.shape(3) == 0) {
    throw py::value_error(function + ": expected images [N, H, W, C] with pixels, got " +
                          std::string(py::str(array.attr("shape"))));
  }
  return {array.data(),     array.shape(0),   array.shape(1),   array.shape(2),  array.shape(3),
          array.strides(0), array.strides(1), array.strides(2), array.strides(3)};
}

void check_normalisation(const std::vector<double>& mean, const std::vector<double>& deviation,
                         int64_t channels) {
  if (std::ssize(mean) != channels || std::ssize(deviation) != channels) {
    throw py::value_error("make_batch: the images have " + std::to_string(channels) +
                          " channels, but mean has " + std::to_string(mean.size()) +
                          " values and std " + std::to_string(deviation.size()));
  }
  for (int64_t c = 0; c < channels; ++c) {
    if (!std::isfinite(mean[c]) || !std::isfinite(deviation[c]) || deviation[c] <= 0) {
      throw py::value_error("make_batch: mean must be finite, and std finite and positive");
    }
  }
}

// A copy, so that no other thread can change an index once it has been checked.
std::vector<int64_t> checked_samples(const py::array_t<int64_t, 0>& array, int64_t count) {
  if (array.ndim() != 1) throw py::value_error("make_batch: samples must have one dimension");
  const auto view = array.unchecked<1>();
  std::vector<int64_t> samples(view.shape(0));
  for (py::ssize_t i = 0; i < view.shape(0); ++i) {
    samples[i] = view(i);
    if (samples[i] < 0 || samples[i] >= count) {
      throw py::index_error("make_batch: no sample " + std::to_string(samples[i]) + " among " +
                            std::to_string(count) + " images");
    }
  }
  return samples;
}

py::array_t<float> py_make_batch(const ByteArray& array, const py::array_t<int64_t, 0>& indices,
                                 const std::vector<double>& mean,
                                 const std::vector<double>& deviation, int shift, bool flip,
                                 uint64_t seed, uint32_t epoch) {
  const Images images = view_of(array, "make_batch");
  const std::vector<int64_t> samples = checked_samples(indices, images.count);
  check_normalisation(mean, deviation, images.channels);
  if (shift < 0 || shift > (1 << 16)) {
    throw py::value_error("make_batch: shift must be 0 to 65536, got " + std::to_string(shift));
  }
  py::array_t<float> batch(std::vector<int64_t>{static_cast<int64_t>(samples.size()), images.height,
                                                images.width, images.channels});
  float* out = batch.mutable_data();
  {
    py::gil_scoped_release release;
    make_batch(images, samples, mean, deviation, {shift, flip, seed, epoch}, out);
  }
  return batch;
}

py::array_t<int64_t> py_shuffled(uint32_t count, uint64_t seed, uint32_t epoch) {
  py::array_t<int64_t> order(static_cast<py::ssize_t>(count));
  shuffle(seed, epoch, {order.mutable_data(), count});
  return order;
}

auto py_channel_sums(const ByteArray& array) {
  const Images images = view_of(array, "channel_sums");
  py::gil_scoped_release release;
  return channel_sums(images);
}

}  // namespace
}  // namespace zoo::image

PYBIND11_MODULE(_image, module) {
  using namespace py::literals;
  using namespace zoo::image;
  module.def("make_batch", &py_make_batch, "images"_a.noconvert(), "samples"_a.noconvert(),
             "mean"_a, "std"_a, py::kw_only(), "shift"_a, "flip"_a, "seed"_a, "epoch"_a);
  module.def("shuffled", &py_shuffled, "count"_a, "seed"_a, "epoch"_a);
  module.def("channel_sums", &py_channel_sums, "images"_a.noconvert());
}
