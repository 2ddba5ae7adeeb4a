// The module zoo.engine._core. It trusts its caller: the engine checks shapes before it gets here.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/dlpack.h"
#include "core/isa.h"
#include "core/plan.h"
#include "core/storage.h"
#include "core/threads.h"

namespace py = pybind11;

namespace zoo {
namespace {

// (op, inputs, argument, dtype, strides, real, integer), and (shape, code, is_integer).
using InstructionFields =
    std::tuple<std::string, std::vector<int>, int, int, std::vector<int64_t>, float, int64_t>;
using ProgramFields = std::tuple<std::vector<int64_t>, std::vector<InstructionFields>, bool>;

Program to_program(const ProgramFields& fields) {
#define ZOO_NAME(name, ...) {#name, Op::name},
  static const std::map<std::string, Op> kOps{ZOO_TRANSFERS(ZOO_NAME) ZOO_FORMULAS(ZOO_NAME)};
  Program program{std::get<0>(fields), {}, std::get<2>(fields)};
  for (const auto& [op, inputs, argument, dtype, strides, real, integer] : std::get<1>(fields)) {
    program.code.push_back({kOps.at(op), inputs, argument, DType(dtype), strides, real, integer});
  }
  return program;
}

std::shared_ptr<Kernel> prepare(const std::string& isa, const std::string& name,
                                const std::vector<ProgramFields>& stages,
                                std::map<std::string, std::vector<int64_t>> settings) {
  KernelSpec spec{{}, std::move(settings)};
  for (const auto& fields : stages) spec.stages.push_back(to_program(fields));
  return kernel_table(isa).factories.at(name)(spec);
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

void run_kernel(const Kernel& kernel, const py::list& addresses) {
  const auto arguments = to_pointers<void*>(addresses);
  const Storage workspace(kernel.workspace_bytes);
  py::gil_scoped_release release;
  kernel.run(arguments.data(), workspace.data());
}

void run_plan(Plan& plan, const py::list& addresses) {
  const auto blocks = to_pointers<std::byte*>(addresses);
  py::gil_scoped_release release;
  plan.run(blocks);
}

std::shared_ptr<Storage> borrow(uintptr_t address, size_t bytes, py::object owner) {
  // The last reference may be dropped by another library's thread.
  std::shared_ptr<void> keeper(owner.release().ptr(), [](PyObject* object) {
    if (!Py_IsInitialized()) return;
    py::gil_scoped_acquire acquire;
    Py_DECREF(object);
  });
  return std::make_shared<Storage>(reinterpret_cast<void*>(address), bytes, keeper);
}

}  // namespace
}  // namespace zoo

PYBIND11_MODULE(_core, module) {
  using namespace zoo;

  py::class_<Storage, std::shared_ptr<Storage>>(module, "Storage", py::buffer_protocol())
      .def(py::init<size_t>())
      .def_property_readonly("address", [](const Storage& s) { return uintptr_t(s.data()); })
      .def_property_readonly("nbytes", &Storage::bytes)
      .def_buffer([](Storage& s) {
        return py::buffer_info(reinterpret_cast<uint8_t*>(s.data()), py::ssize_t(s.bytes()));
      });

  py::class_<Kernel, std::shared_ptr<Kernel>>(module, "Kernel")
      .def_readonly("workspace_bytes", &Kernel::workspace_bytes)
      .def_readonly("algorithm", &Kernel::algorithm)
      .def_readonly("executed_flops", &Kernel::executed_flops)
      .def("run", run_kernel);

  py::class_<Plan>(module, "Plan")
      .def(py::init<>())
      .def("append",
           [](Plan& plan, std::shared_ptr<Kernel> kernel, std::vector<Plan::Place> arguments,
              Plan::Place workspace) { plan.append(kernel, std::move(arguments), workspace); })
      .def("run", run_plan)
      .def_property_readonly("seconds", &Plan::seconds);

  module.attr("MAX_PROGRAM_LENGTH") = Program::kMaxLength;
  module.def("borrow", borrow);
  module.def("prepare", prepare);
  module.def("available_isas", available_isas);
  module.def("has_bfloat16", [](const std::string& isa) { return kernel_table(isa).has_bfloat16; });
  module.def("measure_peak", [](const std::string& isa, bool bfloat16) {
    return measure_peak(kernel_table(isa), bfloat16);
  });
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  bind_dlpack(module);
}
