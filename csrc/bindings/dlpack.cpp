#include "bindings/dlpack.h"

#include <pybind11/stl.h>

#include <optional>
#include <vector>

#include "bindings/storage.h"

namespace py = pybind11;

namespace zoo {
namespace {

// The layout of DLPack's DLManagedTensor.
struct Managed {
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* context;
  void (*deleter)(Managed*);
};

constexpr int32_t kCpu = 1;
constexpr char kFresh[] = "dltensor", kUsed[] = "used_dltensor";

struct Exported {
  Managed managed;
  std::shared_ptr<Storage> storage;
  std::vector<int64_t> shape, strides;
};

py::capsule to_capsule(py::handle storage, size_t byte_offset, std::vector<int64_t> shape,
                       std::vector<int64_t> strides, uint8_t code, uint8_t bits) {
  auto* exported = new Exported{{}, storage_of(storage), std::move(shape), std::move(strides)};
  exported->managed = {exported->storage->data() + byte_offset,
                       kCpu,
                       0,
                       int32_t(exported->shape.size()),
                       code,
                       bits,
                       1,
                       exported->shape.data(),
                       exported->strides.data(),
                       0,
                       exported,
                       [](Managed* self) { delete static_cast<Exported*>(self->context); }};
  return py::capsule(&exported->managed, kFresh, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, kFresh)) return;
    auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh));
    managed->deleter(managed);
  });
}

// Returns (storage, shape, strides or None, type code, bits).
py::tuple from_capsule(py::capsule capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), kFresh)) {
    throw py::value_error("from_dlpack: the capsule is not an unused DLPack tensor");
  }
  auto* managed = capsule.get_pointer<Managed>();
  if (managed->device_type != kCpu || managed->type_lanes != 1) {
    throw py::value_error("from_dlpack: only plain tensors in CPU memory can be shared");
  }
  capsule.set_name(kUsed);
  std::shared_ptr<void> owner(managed, [](Managed* self) {
    if (self->deleter) self->deleter(self);
  });
  const std::vector<int64_t> shape(managed->shape, managed->shape + managed->rank);
  std::optional<std::vector<int64_t>> strides;
  if (managed->strides) strides.emplace(managed->strides, managed->strides + managed->rank);
  int64_t count = 1, last = 0;
  for (size_t d = 0; d < shape.size(); ++d) {
    count *= shape[d];
    if (strides) last += (shape[d] - 1) * std::max<int64_t>((*strides)[d], 0);
  }
  const int64_t extent = strides && count ? last + 1 : count;
  auto storage = std::make_shared<Storage>(static_cast<char*>(managed->data) + managed->byte_offset,
                                           extent * managed->type_bits / 8, owner);
  return py::make_tuple(to_python(storage), shape, strides, managed->type_code, managed->type_bits);
}

}  // namespace

void bind_dlpack(py::module_& module) {
  module.def("to_dlpack", to_capsule);
  module.def("from_dlpack", from_capsule);
}

}  // namespace zoo
