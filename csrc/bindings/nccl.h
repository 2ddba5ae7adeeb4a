#pragma once

#include <pybind11/pybind11.h>

namespace zoo::cuda {

void bind_nccl(pybind11::module_& module);

}  // namespace zoo::cuda
