#pragma once

#include <pybind11/pybind11.h>

namespace zoo {

// Adds `describe(Tensor, *values)`, which _core.pyi documents.
void bind_describe(pybind11::module_& module);

}  // namespace zoo
