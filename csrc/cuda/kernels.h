// Every CUDA kernel, by the name that the engine launches it under. Its run() only enqueues work
// on stream(), and does nothing that a capture forbids.
#pragma once

#include "core/kernel.h"

#define ZOO_CUDA_KERNELS(X) \
  X(map)                    \
  X(reduce)                 \
  X(matmul)                 \
  X(conv2d)                 \
  X(conv2d_input_grad)      \
  X(conv2d_weight_grad)     \
  X(max_pool2d)             \
  X(max_pool2d_grad)        \
  X(avg_pool2d)             \
  X(avg_pool2d_grad)        \
  X(gather)                 \
  X(scatter)                \
  X(random)                 \
  X(recurrent)              \
  X(recurrent_input_grad)   \
  X(recurrent_weight_grad)

namespace zoo::cuda {

#define ZOO_DECLARE(name) std::unique_ptr<Kernel> prepare_##name(const KernelSpec& spec);
ZOO_CUDA_KERNELS(ZOO_DECLARE)
#undef ZOO_DECLARE

}  // namespace zoo::cuda
