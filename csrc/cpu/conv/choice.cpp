// The choice of convolution algorithm: a function of the shapes, never of a timing.
#include "cpu/conv/algorithms.h"
#include "cpu/conv/geometry.h"
#include "cpu/kernels.h"

namespace zoo::ZOO_ISA {
namespace {

// Costs count float32 multiply-adds. Transforming a value of an image, or of a filter, which has
// further to travel, takes about as long as this many.
constexpr double kImageTransform = 6, kFilterTransform = 24;

double cost(const Convolution& conv, double positions, double cells, bool bfloat16) {
  const double inputs = double(conv.group_inputs()), outputs = double(conv.group_outputs());
  const double products = inputs * outputs * (bfloat16 ? 0.55 : 1);
  return positions * (cells * (products + kImageTransform * (inputs + outputs)) +
                      kFilterTransform * inputs * outputs);
}

// The Winograd tile to use, or 0 for the direct algorithm.
int choose_tile(const Convolution& conv) {
  const int taps = int(conv.y.kernel);
  const auto is_plain = [&](Convolution::Axis axis) {
    return axis.kernel == taps && taps >= 3 && taps <= 5 && axis.stride == 1 && axis.dilation == 1;
  };
  // With fewer channels the transforms' vectors are mostly empty.
  const bool is_wide = std::min(conv.input.channels, conv.output.channels) >= 8;
  // Groups lie side by side in a task's matrices, and products write whole vectors.
  const bool has_whole_vectors =
      conv.groups == 1 || (conv.group_inputs() % kLanes == 0 && conv.group_outputs() % kLanes == 0);
  if (!is_plain(conv.y) || !is_plain(conv.x) || !is_wide || !has_whole_vectors) return 0;

  const auto cells = [&](int64_t tile) {
    return double(conv.output.count * divide_up(conv.output.height, tile) *
                  divide_up(conv.output.width, tile));
  };
  int best = 0;
  double least = cost(conv, taps * taps, cells(1), conv.bfloat16);
  for (int side = taps == 3 ? 4 : 6; side <= 6; side += 2) {
    const int tile = side - taps + 1;
    const double candidate = cost(conv, side * side, cells(tile), false);
    if (candidate >= least) continue;
    least = candidate;
    best = tile;
  }
  return best;
}

std::unique_ptr<Kernel> prepare(const KernelSpec& spec, Pass pass) {
  const Convolution conv(spec);
  if (conv.is_depthwise()) return prepare_depthwise(spec, pass);
  const int tile = choose_tile(conv);
  return tile ? prepare_winograd(spec, pass, tile) : prepare_direct(spec, pass);
}

}  // namespace

std::unique_ptr<Kernel> prepare_conv2d(const KernelSpec& spec) {
  return prepare(spec, Pass::output);
}

std::unique_ptr<Kernel> prepare_conv2d_input_grad(const KernelSpec& spec) {
  return prepare(spec, Pass::input_gradient);
}

std::unique_ptr<Kernel> prepare_conv2d_weight_grad(const KernelSpec& spec) {
  return prepare(spec, Pass::weight_gradient);
}

}  // namespace zoo::ZOO_ISA
