// The choice of convolution algorithm: a function of the shapes, never of a timing.
#include "cpu/conv/algorithms.h"
#include "cpu/kernels.h"

namespace zoo::ZOO_ISA {
namespace {

bool suits_winograd(const Convolution& conv) {
  const int64_t taps = conv.y.kernel;
  const auto is_plain = [&](Convolution::Axis axis) {
    return axis.kernel == taps && taps >= 3 && taps <= 5 && axis.stride == 1 && axis.dilation == 1;
  };
  // With fewer channels the transforms' vectors are mostly empty.
  const bool is_wide = std::min(conv.input.channels, conv.output.channels) >= 8;
  return is_plain(conv.y) && is_plain(conv.x) && is_wide;
}

std::unique_ptr<Kernel> prepare(const KernelSpec& spec, Pass pass) {
  const Convolution conv(spec);
  if (conv.is_depthwise()) return prepare_depthwise(spec, pass);
  if (pass == Pass::input_gradient && suits_narrow(conv)) return prepare_narrow(spec);
  const auto split_of = [&](const Work& work) {
    return pass == Pass::weight_gradient ? split_weight_gradient(conv, work)
                                         : split_images(conv, pass == Pass::input_gradient, work);
  };
  Split best = split_of(direct_work(conv, pass));
  int best_tile = 0;
  const int taps = int(conv.y.kernel);
  for (int side = taps == 3 ? 4 : 6; side <= 6 && suits_winograd(conv); side += 2) {
    const int tile = side - taps + 1;
    const Split candidate = split_of(winograd_work(conv, pass, tile));
    if (candidate.cost >= best.cost) continue;
    best = candidate;
    best_tile = tile;
  }
  auto kernel =
      best_tile ? prepare_winograd(spec, pass, best, best_tile) : prepare_direct(spec, pass, best);
  if (best.factors == Factors::integers) kernel->algorithm += " int16";
  return kernel;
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
