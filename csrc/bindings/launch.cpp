// What a routine does at every call: allocate, run its kernels, and wrap the results as tensors.
#include <pybind11/stl.h>

#include <optional>

#include "bindings/objects.h"
#include "bindings/storage.h"
#include "core/plan.h"

namespace zoo {
namespace {

// From this size on, Python allocates: it looks at the memory that is left, and explains a failure.
constexpr size_t kLargeBytes = 1 << 20;

struct Launch {
  using Fresh = std::pair<py::object, size_t>;   // A model of the Buffer, and its bytes.
  using Result = std::pair<size_t, py::object>;  // A block, and a model of the Tensor, or None.

  py::object new_storage(size_t bytes) const {
    return bytes < kLargeBytes ? to_python(std::make_shared<Storage>(bytes)) : allocate(bytes);
  }

  py::list run(const py::list& given) const {
    const Classes& slots = classes();
    if (given.size() != given_count) throw py::value_error("the wrong number of tensors");
    const py::object scratch = scratch_bytes ? new_storage(scratch_bytes) : py::object();
    std::vector<std::byte*> addresses;
    addresses.reserve(1 + given_count + fresh.size() + constants.size());
    addresses.push_back(scratch ? storage_of(scratch)->data() : nullptr);
    // Each block's Buffer and offset. They also keep its memory while other threads run.
    std::vector<std::pair<py::object, size_t>> origins;
    origins.reserve(given_count + fresh.size());
    for (py::handle tensor : given) {
      const View view(tensor);
      origins.emplace_back(py::reinterpret_borrow<py::object>(view.buffer), view.offset);
      addresses.push_back(view.data());
    }
    for (const auto& [model, bytes] : fresh) {
      const py::object storage = new_storage(bytes), buffer = copy_of(model);
      addresses.push_back(storage_of(storage)->data());
      slots.storage.set(buffer, storage);
      slots.address.set(buffer, py::int_(uintptr_t(addresses.back())));
      origins.emplace_back(buffer, 0);
    }
    for (uintptr_t address : constants) addresses.push_back(reinterpret_cast<std::byte*>(address));
    if (plan) {
      py::gil_scoped_release release;
      plan->run(addresses);
    }

    py::list tensors(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& [block, model] = results[i];
      py::object tensor = model;
      if (!model.is_none()) {
        const View view(model);
        const auto& [buffer, offset] = origins.at(block);
        tensor = copy_of(model);
        slots.tensor_view.set(tensor, view.with(buffer, offset + view.offset));
      }
      PyList_SET_ITEM(tensors.ptr(), i, tensor.release().ptr());
    }
    return tensors;
  }

  std::optional<Plan> plan;
  size_t scratch_bytes, given_count;
  std::vector<Fresh> fresh;
  std::vector<uintptr_t> constants;
  std::vector<Result> results;
  py::function allocate;
};

}  // namespace

void bind_launch(py::module_& module) {
  py::class_<Launch>(module, "Launch")
      .def(py::init<std::optional<Plan>, size_t, size_t, std::vector<Launch::Fresh>,
                    std::vector<uintptr_t>, std::vector<Launch::Result>, py::function>())
      .def("run", &Launch::run);
}

}  // namespace zoo
