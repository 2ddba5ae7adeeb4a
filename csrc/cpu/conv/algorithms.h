// The convolution algorithms. Output and input gradient take the weights as their first argument.
#pragma once

#include "core/kernel.h"
#include "cpu/conv/split.h"

namespace zoo::ZOO_ISA {

enum class Pass { output, input_gradient, weight_gradient };

Work direct_work(const Convolution& conv, Pass pass);
std::unique_ptr<Kernel> prepare_direct(const KernelSpec& spec, Pass pass, const Split& split);

// For square kernels of 3 to 5 taps with stride and dilation 1. A tile has 7 - taps outputs a side,
// or 2 for 3 taps.
Work winograd_work(const Convolution& conv, Pass pass, int tile);
std::unique_ptr<Kernel> prepare_winograd(const KernelSpec& spec, Pass pass, const Split& split,
                                         int tile);

// For the gradient of an input with too few channels to fill a vector.
bool suits_narrow(const Convolution& conv);
std::unique_ptr<Kernel> prepare_narrow(const KernelSpec& spec);

// For a group to each channel.
std::unique_ptr<Kernel> prepare_depthwise(const KernelSpec& spec, Pass pass);

}  // namespace zoo::ZOO_ISA
