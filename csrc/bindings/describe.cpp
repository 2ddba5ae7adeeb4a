// Every eager op and every replay starts by looking its plan up under a description of its
// arguments. This walk is the one place in the core that knows the fields of a Python tensor.
#include "bindings/describe.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace py = pybind11;

namespace zoo {
namespace {

constexpr int kDeepest = 100;

// The attribute `Name` of an object. An interned name is found without hashing it.
#define ZOO_FIELD(name)                                                   \
  py::object name(py::handle owner) {                                     \
    static const py::handle interned = PyUnicode_InternFromString(#name); \
    return py::getattr(owner, interned);                                  \
  }
namespace field {
ZOO_FIELD(_base)
ZOO_FIELD(_requires_grad)
ZOO_FIELD(_step)
ZOO_FIELD(_view)
ZOO_FIELD(address)
ZOO_FIELD(device)
ZOO_FIELD(grad_fn)
ZOO_FIELD(itemsize)
ZOO_FIELD(trace)
}  // namespace field
#undef ZOO_FIELD

class Description {
 public:
  explicit Description(PyTypeObject* tensor_type) : tensor_type_(tensor_type) { key_.reserve(64); }

  void add(py::handle value, int depth = 0) {
    PyObject* object = value.ptr();
    if (PyObject_TypeCheck(object, tensor_type_)) return add_tensor(value);
    if (depth > kDeepest) throw py::type_error("a container that is nested too deeply");
    note(py::type::handle_of(value));
    if (PyTuple_Check(object) || PyList_Check(object)) {
      note(py::int_(PySequence_Fast_GET_SIZE(object)));
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
        add(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(object, i)), depth + 1);
      }
    } else if (PyDict_Check(object)) {
      add_dict(py::reinterpret_borrow<py::dict>(value), depth);
    } else if (PySlice_Check(object)) {
      const auto* slice = reinterpret_cast<PySliceObject*>(object);
      for (PyObject* part : {slice->start, slice->stop, slice->step}) add(part, depth + 1);
    } else if (PyFloat_Check(object)) {
      // By `==`, 0.0 would be -0.0, and NaN would never be itself.
      note(py::int_(std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(object))));
    } else if (Py_TYPE(object)->tp_hash == PyObject_HashNotImplemented) {
      const std::string name = py::str(py::type::handle_of(value).attr("__name__"));
      throw py::type_error("an argument of type " + name);
    } else {
      note(value);
    }
  }

  py::tuple finish() {
    py::tuple key(key_.size());
    for (size_t i = 0; i < key_.size(); ++i) {
      PyTuple_SET_ITEM(key.ptr(), i, key_[i].release().ptr());
    }
    return py::make_tuple(key, tensors_, addresses_);
  }

 private:
  void note(py::handle value) { key_.push_back(py::reinterpret_borrow<py::object>(value)); }

  void add_dict(const py::dict& entries, int depth) {
    note(py::int_(entries.size()));
    // An OrderedDict keeps an order of its own, which a copy takes on.
    const bool is_plain = PyDict_CheckExact(entries.ptr());
    const py::dict ordered = is_plain ? entries : py::dict(entries.attr("items")());
    for (const auto [name, item] : ordered) {
      note(name);
      add(item, depth + 1);
    }
  }

  void add_tensor(py::handle tensor) {
    PyObject** first = PySequence_Fast_ITEMS(tensors_.ptr());
    PyObject** last = first + tensors_.size();
    if (PyObject** earlier = std::find(first, last, tensor.ptr()); earlier != last) {
      return note(py::int_(earlier - first));
    }
    const py::object view = field::_view(tensor);
    if (!PyTuple_Check(view.ptr()) || PyTuple_GET_SIZE(view.ptr()) != 5) {
      throw py::type_error("a tensor without a view");
    }
    PyObject** parts = PySequence_Fast_ITEMS(view.ptr());
    const py::handle buffer = parts[0], offset = parts[1], dtype = parts[4];
    for (py::handle part : {parts[2], parts[3], parts[4]}) note(part);
    note(field::device(buffer));
    note(field::trace(buffer));
    note(field::_requires_grad(tensor));
    // Only a view's history can be out of date.
    const auto step = field::_base(tensor).is_none() ? field::_step : field::grad_fn;
    note(step(tensor).is_none() ? Py_False : Py_True);

    py::object address = field::address(buffer);
    if (const auto skipped = offset.cast<uintptr_t>()) {
      const auto itemsize = field::itemsize(dtype).cast<uintptr_t>();
      address = py::int_(address.cast<uintptr_t>() + skipped * itemsize);
    }
    tensors_.append(tensor);
    addresses_.append(address);
  }

  PyTypeObject* tensor_type_;
  std::vector<py::object> key_;
  py::list tensors_, addresses_;
};

// Without pybind11's dispatcher, which would take as long as the walk.
PyObject* describe(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  try {
    if (count == 0 || !PyType_Check(arguments[0])) throw py::type_error("expected a class first");
    Description description(reinterpret_cast<PyTypeObject*>(arguments[0]));
    for (Py_ssize_t i = 1; i < count; ++i) description.add(arguments[i]);
    return description.finish().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

}  // namespace

void bind_describe(py::module_& module) {
  const auto function = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(describe));
  static PyMethodDef methods[] = {{"describe", function, METH_FASTCALL, nullptr}, {}};
  if (PyModule_AddFunctions(module.ptr(), methods)) throw py::error_already_set();
}

}  // namespace zoo
