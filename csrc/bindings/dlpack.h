// DLPack capsules, for exchanging tensors with other libraries without copying.
#pragma once

#include <pybind11/pybind11.h>

namespace zoo {

void bind_dlpack(pybind11::module_& module);

}  // namespace zoo
