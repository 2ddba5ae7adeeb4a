// The CPU's kernels, for one instruction set.
#pragma once

#include "core/kernel.h"

namespace zoo::ZOO_ISA {

#define ZOO_DECLARE(name) std::unique_ptr<Kernel> prepare_##name(const KernelSpec& spec);
ZOO_KERNELS(ZOO_DECLARE)
#undef ZOO_DECLARE

}  // namespace zoo::ZOO_ISA
