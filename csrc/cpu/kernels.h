// Every CPU kernel, by the name that the engine launches it under.
#pragma once

#include "core/kernel.h"

#define ZOO_KERNELS(X)    \
  X(map)                  \
  X(reduce)               \
  X(matmul)               \
  X(conv2d)               \
  X(conv2d_input_grad)    \
  X(conv2d_weight_grad)   \
  X(max_pool2d)           \
  X(max_pool2d_grad)      \
  X(avg_pool2d)           \
  X(avg_pool2d_grad)      \
  X(gather)               \
  X(scatter)              \
  X(random)               \
  X(recurrent)            \
  X(recurrent_input_grad) \
  X(recurrent_weight_grad)

namespace zoo::ZOO_ISA {

#define ZOO_DECLARE(name) std::unique_ptr<Kernel> prepare_##name(const KernelSpec& spec);
ZOO_KERNELS(ZOO_DECLARE)
#undef ZOO_DECLARE

}  // namespace zoo::ZOO_ISA
