// The convolution algorithms. Output and input gradient take the weights as their first argument.
#pragma once

#include "core/kernel.h"

namespace zoo::ZOO_ISA {

enum class Pass { output, input_gradient, weight_gradient };

std::unique_ptr<Kernel> prepare_direct(const KernelSpec& spec, Pass pass);

// For a group to each channel.
std::unique_ptr<Kernel> prepare_depthwise(const KernelSpec& spec, Pass pass);

// For square kernels of 3 to 5 taps with stride and dilation 1. A tile has 7 - taps outputs a side,
// or 2 for 3 taps. Its products are always float32: rounding the transformed values to bfloat16
// gives errors of up to 7e-3 of the largest result with tiles of 2, and more with 4, where the
// limit is 6e-3.
std::unique_ptr<Kernel> prepare_winograd(const KernelSpec& spec, Pass pass, int tile);

}  // namespace zoo::ZOO_ISA
