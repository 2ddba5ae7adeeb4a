// The module zoo.engine._core. It trusts its caller: the engine checks shapes before it gets here.
#include "bindings/dlpack.h"
#include "bindings/kernels.h"
#include "core/isa.h"
#include "core/plan.h"
#include "core/storage.h"
#include "core/threads.h"

namespace zoo {
namespace {

std::shared_ptr<Kernel> prepare(const std::string& isa, const std::string& name,
                                const std::vector<ProgramFields>& stages, Settings settings) {
  return kernel_table(isa).factories.at(name)(to_spec(stages, std::move(settings)));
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

  bind_kernel(module).def("run", run_kernel);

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
