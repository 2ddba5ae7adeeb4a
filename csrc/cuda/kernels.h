// The GPU's kernels. Each run() only enqueues work on stream(), and does nothing that a capture
// forbids.
#pragma once

#include "core/kernel.h"

namespace zoo::cuda {

#define ZOO_DECLARE(name) std::unique_ptr<Kernel> prepare_##name(const KernelSpec& spec);
ZOO_KERNELS(ZOO_DECLARE)
#undef ZOO_DECLARE

}  // namespace zoo::cuda
