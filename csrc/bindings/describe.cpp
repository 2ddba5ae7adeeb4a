// Every eager op and every replay looks its plan up under a description of its arguments.
#include <algorithm>
#include <bit>
#include <vector>

#include "bindings/objects.h"

namespace zoo {
namespace {

constexpr int kDeepest = 100;

class Description {
 public:
  Description() { key_.reserve(64); }

  void add(py::handle value, int depth = 0) {
    PyObject* object = value.ptr();
    if (PyObject_TypeCheck(object, slots_.tensor)) return add_tensor(value);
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
    const View view(tensor);
    for (py::handle part : {view.shape, view.strides, view.dtype}) note(part);
    note(slots_.device.get(view.buffer));
    note(slots_.trace.get(view.buffer));
    note(slots_.requires_grad.get(tensor));
    tensors_.append(tensor);
    addresses_.append(uintptr_t(view.data()));
    // Only a view's history can be out of date, and the property mends it.
    static const py::handle kGradFn = PyUnicode_InternFromString("grad_fn");
    if (!slots_.base.get(tensor).is_none()) py::getattr(tensor, kGradFn);
    note(slots_.step.get(tensor).is_none() ? Py_False : Py_True);
  }

  const Classes& slots_ = classes();
  std::vector<py::object> key_;
  py::list tensors_, addresses_;
};

// Without pybind11's dispatcher, which would take as long as the walk.
PyObject* describe(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  try {
    Description description;
    for (Py_ssize_t i = 0; i < count; ++i) description.add(arguments[i]);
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
