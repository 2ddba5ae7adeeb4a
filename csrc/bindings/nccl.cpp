// NCCL may wait for other ranks in any call, so each one lets go of Python's lock.
#include "bindings/nccl.h"

#include "cuda/nccl.h"

namespace py = pybind11;

namespace zoo::cuda {

void bind_nccl(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> waits;
  using Self = const Communicator&;
  using Name = const std::string&;

  py::class_<Milestone>(module, "Milestone", py::module_local())
      .def(py::init([] {
        const py::gil_scoped_release released;
        return Milestone(shared_stream());
      }))
      .def("join", &Milestone::join, waits)
      .def("is_reached", &Milestone::is_reached, waits);

  py::class_<Communicator>(module, "Communicator", py::module_local())
      .def_static("make_id", [] { return py::bytes(Communicator::make_id()); })
      .def(py::init([](Name id, int rank, int size) {
        const py::gil_scoped_release released;
        return Communicator(id, rank, size);
      }))
      .def("check_health", &Communicator::check_health, waits)
      .def(
          "all_reduce",
          [](Self self, uintptr_t data, size_t count, int dtype, Name op) {
            return self.all_reduce((void*)data, count, DType(dtype), op);
          },
          waits)
      .def(
          "reduce",
          [](Self self, uintptr_t data, size_t count, int dtype, Name op, int root) {
            return self.reduce((void*)data, count, DType(dtype), op, root);
          },
          waits)
      .def(
          "broadcast",
          [](Self self, uintptr_t data, size_t bytes, int root) {
            return self.broadcast((void*)data, bytes, root);
          },
          waits)
      .def(
          "all_gather",
          [](Self self, uintptr_t part, uintptr_t whole, size_t part_bytes) {
            return self.all_gather((void*)part, (void*)whole, part_bytes);
          },
          waits);
}

}  // namespace zoo::cuda
