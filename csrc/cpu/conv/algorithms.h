// The convolution algorithms. Output and input gradient take the weights as their first argument.
#pragma once

#include "core/kernel.h"

namespace zoo::ZOO_ISA {

enum class Pass { output, input_gradient, weight_gradient };

std::unique_ptr<Kernel> prepare_direct(const KernelSpec& spec, Pass pass);

// For ungrouped 3x3 kernels with stride and dilation 1. `tile` is 2 or 4 outputs a side.
std::unique_ptr<Kernel> prepare_winograd(const KernelSpec& spec, Pass pass, int tile);

// With four outputs a side, bfloat16's error is three times the limit, so that keeps to float32.
constexpr bool winograd_allows_bfloat16(int tile) { return tile == 2; }

}  // namespace zoo::ZOO_ISA
