#include "bindings/objects.h"

#include <structmember.h>

#include <optional>

namespace zoo {
namespace {

std::optional<Classes> known;

PyTypeObject* kept(py::type type) { return reinterpret_cast<PyTypeObject*>(type.release().ptr()); }

void set_classes(py::type tensor, py::type view, py::type buffer) {
  known = Classes{kept(tensor),
                  kept(view),
                  kept(buffer),
                  {tensor, "_view"},
                  {tensor, "_base"},
                  {tensor, "_step"},
                  {tensor, "_requires_grad"},
                  {buffer, "address"},
                  {buffer, "device"},
                  {buffer, "storage"},
                  {buffer, "trace"}};
}

py::object new_instance(PyTypeObject* type, Py_ssize_t items) {
  PyObject* object = type->tp_alloc(type, items);
  if (!object) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

}  // namespace

Slot::Slot(py::handle type, const char* name) {
  const py::object member = type.attr(name);
  if (!Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type)) throw py::type_error("expected a slot");
  offset_ = reinterpret_cast<PyMemberDescrObject*>(member.ptr())->d_member->offset;
}

const Classes& classes() {
  if (!known) throw py::type_error("set_classes has not been called");
  return *known;
}

View::View(py::handle tensor) {
  const Classes& is = classes();
  PyObject* view =
      PyObject_TypeCheck(tensor.ptr(), is.tensor) ? is.tensor_view.get(tensor).ptr() : Py_None;
  if (!Py_IS_TYPE(view, is.view) || !Py_IS_TYPE(PyTuple_GET_ITEM(view, 0), is.buffer)) {
    throw py::type_error("something that is not a tensor");
  }
  PyObject** fields = PySequence_Fast_ITEMS(view);
  buffer = fields[0], shape = fields[2], strides = fields[3], dtype = fields[4];
  offset = py::handle(fields[1]).cast<size_t>();
}

py::object View::with(py::handle new_buffer, size_t new_offset) const {
  const py::int_ number(new_offset);
  py::object view = new_instance(classes().view, 5);
  Py_ssize_t place = 0;
  for (py::handle field : {new_buffer, py::handle(number), shape, strides, dtype}) {
    PyTuple_SET_ITEM(view.ptr(), place++, field.inc_ref().ptr());
  }
  return view;
}

std::byte* View::data() const {
  static const py::handle kItemsize = PyUnicode_InternFromString("itemsize");
  const size_t skipped = offset ? offset * py::getattr(dtype, kItemsize).cast<size_t>() : 0;
  return reinterpret_cast<std::byte*>(classes().address.get(buffer).cast<uintptr_t>() + skipped);
}

py::object copy_of(py::handle object) {
  PyTypeObject* type = Py_TYPE(object.ptr());
  py::object copy = new_instance(type, 0);
  for (const PyMemberDef* slot = type->tp_members; slot->name; ++slot) {
    const auto at = [&](py::handle owner) {
      return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(owner.ptr()) + slot->offset);
    };
    if (slot->type == T_OBJECT_EX) *at(copy) = Py_XNewRef(*at(object));
  }
  return copy;
}

void bind_set_classes(py::module_& module) { module.def("set_classes", set_classes); }

}  // namespace zoo
