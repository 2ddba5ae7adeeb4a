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

py::object checked(PyObject* object) {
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
  const py::tuple fields = py::make_tuple(new_buffer, new_offset, shape, strides, dtype);
  return checked(PyTuple_Type.tp_new(classes().view, py::make_tuple(fields).ptr(), nullptr));
}

std::byte* View::data() const {
  static const py::handle kItemsize = PyUnicode_InternFromString("itemsize");
  const size_t skipped = offset ? offset * py::getattr(dtype, kItemsize).cast<size_t>() : 0;
  return reinterpret_cast<std::byte*>(classes().address.get(buffer).cast<uintptr_t>() + skipped);
}

py::object copy_of(py::handle object) {
  PyTypeObject* type = Py_TYPE(object.ptr());
  py::object copy = checked(type->tp_alloc(type, 0));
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
