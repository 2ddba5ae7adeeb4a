// The module zoo.engine._cuda. It trusts its caller: the engine checks shapes before it gets here.
// Calls that only enqueue keep Python's lock, which is what keeps cuDNN's handle to one thread.
#include <cublasLt.h>
#include <pybind11/functional.h>

#include "bindings/kernels.h"
#include "bindings/nccl.h"
#include "cuda/dnn.h"
#include "cuda/graph.h"
#include "cuda/kernels.h"
#include "cuda/map/compiler.h"
#include "cuda/nccl.h"
#include "cuda/runtime.h"

namespace zoo::cuda {
namespace {

using Waits = py::call_guard<py::gil_scoped_release>;

void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

std::shared_ptr<Kernel> prepare(const std::string& name, const std::vector<ProgramFields>& stages,
                                Settings settings) {
#define ZOO_ENTRY(name) {#name, prepare_##name},
  static const std::map<std::string, KernelFactory> kFactories{ZOO_KERNELS(ZOO_ENTRY)};
  const auto found = kFactories.find(name);
  if (found == kFactories.end()) throw Error("there is no CUDA kernel for " + name);
  return found->second(to_spec(stages, std::move(settings)));
}

void enqueue(const Kernel& kernel, const py::list& addresses, uintptr_t workspace) {
  kernel.run(to_pointers<void*>(addresses).data(), static_cast<std::byte*>(pointer(workspace)));
}

void run(const Kernel& kernel, const py::list& addresses) {
  const Memory workspace(kernel.workspace_bytes);
  enqueue(kernel, addresses, uintptr_t(workspace.data()));
}

// The moment at which the GPU has done all that was enqueued before.
struct Timestamp : Event {
  Timestamp() : Event(cudaEventDefault) { ZOO_CHECK(cudaEventRecord, get(), stream()); }

  double seconds_since(const Timestamp& earlier) const {
    float milliseconds = 0;
    ZOO_CHECK(cudaEventSynchronize, get());
    ZOO_CHECK(cudaEventElapsedTime, &milliseconds, earlier.get(), get());
    return milliseconds / 1e3;
  }
};

int driver_version() {
  int version = 0;
  ZOO_CHECK(cudaDriverGetVersion, &version);
  return version;
}

int device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) return 0;
  check(status, "the search for GPUs");
  return count;
}

// CUDA's own structure may be bound by another module.
struct Properties : cudaDeviceProp {};

Properties properties(int device) {
  Properties found{};
  ZOO_CHECK(cudaGetDeviceProperties, &found, device);
  return found;
}

std::map<std::string, std::string> versions() {
  const auto dotted = [](size_t version) {
    return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
           std::to_string(version % 100);
  };
  return {{"toolkit", std::to_string(CUDART_VERSION / 1000) + "." +
                          std::to_string(CUDART_VERSION % 1000 / 10)},
          {"cuDNN", dotted(cudnnGetVersion())},
          {"cuBLASLt", dotted(cublasLtGetVersion())},
          {"NCCL", nccl_version()}};
}

void raise_as_cuda_error(std::exception_ptr failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    py::set_error(py::module_::import("zoo.engine.cuda.errors").attr("CudaError"), error.what());
  }
}

}  // namespace

void bind(py::module_& module) {
  py::register_local_exception_translator(raise_as_cuda_error);
  const py::module_local local;

  py::class_<Properties>(module, "Properties", local)
      .def_property_readonly("name", [](const Properties& p) { return std::string(p.name); })
      .def_readonly("major", &Properties::major)
      .def_readonly("minor", &Properties::minor)
      .def_readonly("total_memory", &Properties::totalGlobalMem)
      .def_readonly("multi_processor_count", &Properties::multiProcessorCount);

  py::class_<MemoryUse>(module, "Memory", local)
      .def_readonly("free", &MemoryUse::free)
      .def_readonly("total", &MemoryUse::total)
      .def_readonly("peak", &MemoryUse::peak);

  py::class_<Memory>(module, "Storage", local)
      .def(py::init<size_t>())
      .def_property_readonly("address", [](const Memory& m) { return uintptr_t(m.data()); })
      .def_property_readonly("nbytes", &Memory::bytes);

  bind_kernel(module).def("run", run).def("enqueue", enqueue);

  py::class_<Graph>(module, "Graph", local)
      .def(py::init<const std::vector<std::vector<size_t>>&, const std::function<void(size_t)>&>())
      .def("launch", &Graph::launch, Waits());  // It blocks while the stream's queue is full.

  py::class_<Timestamp>(module, "Timestamp", local)
      .def(py::init<>())
      .def("seconds_since", &Timestamp::seconds_since, Waits());

  bind_nccl(module);
  module.def("driver_version", driver_version);
  module.def("versions", versions);
  module.def("device_count", device_count);
  module.def("properties", properties);
  module.def("start", start);
  module.def("memory", memory_use);
  module.def("reset_peak", reset_peak);
  module.def("prepare", prepare);
  module.def("compile_map", [](const std::vector<ProgramFields>& stages, int capability) {
    return py::bytes(machine_code(Layout(to_spec(stages, {}).stages).form, capability));
  });
  // NVRTC must not be at work while the process takes it apart.
  py::module_::import("atexit").attr("register")(py::cpp_function(finish_compiling));
  module.def("write_number", [](uintptr_t to, float value) {
    write_number(static_cast<float*>(pointer(to)), value);
  });
  module.def("synchronize", synchronize, Waits());
  module.def(
      "upload", [](uintptr_t from, size_t bytes) { return upload(pointer(from), bytes); }, Waits());
  module.def(
      "download",
      [](uintptr_t to, uintptr_t from, size_t bytes) {
        download(pointer(to), pointer(from), bytes);
      },
      Waits());
  module.def(
      "copy",
      [](uintptr_t to, uintptr_t from, size_t bytes) { copy(pointer(to), pointer(from), bytes); },
      Waits());
}

}  // namespace zoo::cuda
