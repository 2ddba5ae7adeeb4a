// Only the module's name, so that the tests' emulated twin can share all the other bindings.
#include <pybind11/pybind11.h>

namespace zoo::cuda {
void bind(pybind11::module_& module);
}

PYBIND11_MODULE(ZOO_MODULE, module) { zoo::cuda::bind(module); }
