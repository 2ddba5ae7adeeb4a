// The module zoo.engine._core. It trusts its caller: the engine checks shapes before it gets here.
#include "bindings/dlpack.h"
#include "bindings/kernels.h"
#include "bindings/objects.h"
#include "bindings/storage.h"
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

void run_plan(const Plan& plan, const py::list& addresses, std::vector<double>* seconds) {
  const auto blocks = to_pointers<std::byte*>(addresses);
  py::gil_scoped_release release;
  plan.run(blocks, seconds);
}

}  // namespace
}  // namespace zoo

PYBIND11_MODULE(_core, module) {
  using namespace zoo;

  bind_storage(module);
  bind_kernel(module).def("run", run_kernel);

  py::class_<Plan>(module, "Plan")
      .def(py::init<>())
      .def("append",
           [](Plan& plan, std::shared_ptr<Kernel> kernel, std::vector<Plan::Place> arguments,
              Plan::Place workspace) { plan.append(kernel, std::move(arguments), workspace); })
      .def("run_abreast", &Plan::run_abreast)
      .def("run",
           [](const Plan& plan, const py::list& addresses) { run_plan(plan, addresses, nullptr); })
      .def("run_in_pieces",
           [](const Plan& plan, const py::list& addresses) {
             std::pair<std::vector<double>, std::vector<Pieces>> times;
             plan.run(to_pointers<std::byte*>(addresses), &times.first, &times.second);
             return times;
           })
      .def("run_timed", [](const Plan& plan, const py::list& addresses) {
        std::vector<double> seconds;
        run_plan(plan, addresses, &seconds);
        return seconds;
      });

  module.attr("MAX_PROGRAM_LENGTH") = Program::kMaxLength;
  module.def("prepare", prepare);
  module.def("available_isas", available_isas);
  module.def("has_bfloat16", [](const std::string& isa) { return kernel_table(isa).has_bfloat16; });
  module.def("measure_peak", [](const std::string& isa, bool bfloat16) {
    return measure_peak(kernel_table(isa), bfloat16);
  });
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  bind_set_classes(module);
  bind_describe(module);
  bind_launch(module);
  bind_dlpack(module);
}
