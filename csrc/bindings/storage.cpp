#include "bindings/storage.h"

namespace py = pybind11;

namespace zoo {
namespace {

struct Object {
  PyObject header;
  std::shared_ptr<Storage> storage;
};

PyTypeObject* type = nullptr;

std::shared_ptr<Storage>& held(PyObject* self) { return reinterpret_cast<Object*>(self)->storage; }

PyObject* wrap(std::shared_ptr<Storage> storage) {
  PyObject* self = PyType_GenericAlloc(type, 0);
  if (self) std::construct_at(&held(self), std::move(storage));
  return self;
}

PyObject* allocate(PyTypeObject*, PyObject* arguments, PyObject*) {
  Py_ssize_t bytes;
  if (!PyArg_ParseTuple(arguments, "n", &bytes)) return nullptr;
  try {
    return wrap(std::make_shared<Storage>(size_t(std::max<Py_ssize_t>(bytes, 0))));
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

void destroy(PyObject* self) {
  std::destroy_at(&held(self));
  PyObject_Free(self);
  Py_DECREF(type);
}

int lend(PyObject* self, Py_buffer* view, int flags) {
  const Storage& storage = *held(self);
  return PyBuffer_FillInfo(view, self, storage.data(), Py_ssize_t(storage.bytes()), 0, flags);
}

PyObject* address(PyObject* self, void*) { return PyLong_FromVoidPtr(held(self)->data()); }
PyObject* nbytes(PyObject* self, void*) { return PyLong_FromSize_t(held(self)->bytes()); }

py::object borrow(uintptr_t address, size_t bytes, py::object owner) {
  // The last reference may be dropped by another library's thread.
  std::shared_ptr<void> keeper(owner.release().ptr(), [](PyObject* object) {
    if (!Py_IsInitialized()) return;
    py::gil_scoped_acquire acquire;
    Py_DECREF(object);
  });
  return to_python(std::make_shared<Storage>(reinterpret_cast<void*>(address), bytes, keeper));
}

}  // namespace

py::object to_python(std::shared_ptr<Storage> storage) {
  PyObject* self = wrap(std::move(storage));
  if (!self) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(self);
}

std::shared_ptr<Storage> storage_of(py::handle object) {
  if (Py_TYPE(object.ptr()) != type) throw py::type_error("expected a Storage");
  return held(object.ptr());
}

void bind_storage(py::module_& module) {
  static PyGetSetDef properties[] = {{"address", address, nullptr, nullptr, nullptr},
                                     {"nbytes", nbytes, nullptr, nullptr, nullptr},
                                     {}};
  static PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(allocate)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                {Py_bf_getbuffer, reinterpret_cast<void*>(lend)},
                                {Py_tp_getset, properties},
                                {}};
  static PyType_Spec spec{"zoo.engine._core.Storage", sizeof(Object), 0, Py_TPFLAGS_DEFAULT, slots};
  type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  if (!type) throw py::error_already_set();
  module.attr("Storage") = py::handle(reinterpret_cast<PyObject*>(type));
  module.def("borrow", borrow);
}

}  // namespace zoo
