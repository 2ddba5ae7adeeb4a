// The run-time choice among the builds of the CPU kernels.
#pragma once

#include <string>
#include <vector>

#include "core/kernel.h"

namespace zoo {

// The instruction sets that are both built and supported by this processor, best first.
std::vector<std::string> available_isas();

// Throws std::invalid_argument unless `isa` is available.
const KernelTable& kernel_table(const std::string& isa);

// The multiply-add rate of all threads together, in operations a second.
double measure_peak(const KernelTable& table, bool bfloat16);

}  // namespace zoo
