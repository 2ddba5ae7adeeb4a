// The engine's Tensor, View and Buffer are Python classes. An eager op has a few microseconds in
// all, so `describe` and `Launch` read and make them here, through the slots named below.
#pragma once

#include <pybind11/pybind11.h>

namespace zoo {

namespace py = pybind11;

// One of a class's `__slots__`.
class Slot {
 public:
  Slot() = default;
  Slot(py::handle type, const char* name);

  py::handle get(py::handle owner) const {
    if (!place(owner)) throw py::type_error("an object that was never initialised");
    return place(owner);
  }
  void set(py::handle owner, py::handle value) const {
    Py_XDECREF(std::exchange(place(owner), value.inc_ref().ptr()));
  }

 private:
  PyObject*& place(py::handle owner) const {
    return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(owner.ptr()) + offset_);
  }

  Py_ssize_t offset_ = 0;
};

struct Classes {
  PyTypeObject *tensor, *view, *buffer;
  Slot tensor_view, base, step, requires_grad;
  Slot address, device, storage, trace;
};

const Classes& classes();

// The fields of a tensor's view, which are valid for as long as the tensor keeps it.
struct View {
  explicit View(py::handle tensor);
  py::object with(py::handle new_buffer, size_t new_offset) const;
  std::byte* data() const;

  py::handle buffer;
  size_t offset;
  py::handle shape, strides, dtype;
};

// As `copy.copy`, for an instance of a class that has only slots.
py::object copy_of(py::handle object);

// These add what _core.pyi documents under the same names.
void bind_set_classes(py::module_& module);
void bind_describe(py::module_& module);
void bind_launch(py::module_& module);

}  // namespace zoo
