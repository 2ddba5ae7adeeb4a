// How kernels, and what describes them, cross between Python and either device's module.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/kernel.h"

namespace zoo {

namespace py = pybind11;

// (op, inputs, argument, dtype, strides, real, integer), and (shape, code, is_integer).
using InstructionFields =
    std::tuple<std::string, std::vector<int>, int, int, std::vector<int64_t>, float, int64_t>;
using ProgramFields = std::tuple<std::vector<int64_t>, std::vector<InstructionFields>, bool>;

inline Program to_program(const ProgramFields& fields) {
#define ZOO_NAME(name, ...) {#name, Op::name},
  static const std::map<std::string, Op> kOps{ZOO_TRANSFERS(ZOO_NAME) ZOO_FORMULAS(ZOO_NAME)};
#undef ZOO_NAME
  Program program{std::get<0>(fields), {}, std::get<2>(fields)};
  for (const auto& [op, inputs, argument, dtype, strides, real, integer] : std::get<1>(fields)) {
    program.code.push_back({kOps.at(op), inputs, argument, DType(dtype), strides, real, integer});
  }
  return program;
}

using Settings = std::map<std::string, std::vector<int64_t>>;

inline KernelSpec to_spec(const std::vector<ProgramFields>& stages, Settings settings) {
  KernelSpec spec{{}, std::move(settings)};
  for (const auto& fields : stages) spec.stages.push_back(to_program(fields));
  return spec;
}

// Addresses cross as integers, which is several times quicker than unwrapping objects.
template <class Pointer>
std::vector<Pointer> to_pointers(const py::list& addresses) {
  std::vector<Pointer> pointers;
  pointers.reserve(addresses.size());
  for (py::handle address : addresses) {
    pointers.push_back(reinterpret_cast<Pointer>(address.cast<uintptr_t>()));
  }
  return pointers;
}

// Local, because both modules bind the class, each with its own way to run one.
inline auto bind_kernel(py::module_& module) {
  return py::class_<Kernel, std::shared_ptr<Kernel>>(module, "Kernel", py::module_local())
      .def_readonly("workspace_bytes", &Kernel::workspace_bytes)
      .def_readonly("kept_bytes", &Kernel::kept_bytes)
      .def_readonly("algorithm", &Kernel::algorithm)
      .def_readonly("executed_flops", &Kernel::executed_flops);
}

}  // namespace zoo
