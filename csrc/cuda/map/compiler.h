// From a form to a kernel. The tests' emulator replaces this with a loop over the steps.
#pragma once

#include "cuda/map/layout.h"

namespace zoo::cuda {

using Launcher = std::function<void(const Grid&, std::vector<int64_t>& words)>;

// Returns at once, and compiles on another thread until the first launch.
Launcher compile(const Form& form);
void finish_compiling();

// The machine code for a compute capability such as 90. It needs no GPU.
std::string machine_code(const Form& form, int capability);

}  // namespace zoo::cuda
