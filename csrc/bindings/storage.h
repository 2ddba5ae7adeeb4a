// `Storage` in Python. An eager op makes one, so it is a plain CPython type: an instance of a
// pybind11 class takes longer to make than a small kernel takes to run.
#pragma once

#include <pybind11/pybind11.h>

#include "core/storage.h"

namespace zoo {

void bind_storage(pybind11::module_& module);
pybind11::object to_python(std::shared_ptr<Storage> storage);
std::shared_ptr<Storage> storage_of(pybind11::handle object);

}  // namespace zoo
