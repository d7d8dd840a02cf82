// The module `benday._native`: its errors, and its arrays.
#include "Bindings.h"
#include "Gil.h"
#include "benday/Support/Error.h"

#include <cstring>

namespace benday {

const py::dtype &toNumpy(DType dtype) {
  // By DType's number. Filled under the GIL, and never freed, since they outlive Python.
  static auto *types = new std::vector<py::dtype>(std::numeric_limits<std::uint8_t>::max());
  py::dtype &type = (*types)[static_cast<std::size_t>(dtype)];
  if (!type)
    type =
        callPython(py::module_::import("benday._arrays").attr("dtype_named"), infoOf(dtype).name);
  return type;
}

DType fromNumpy(const py::dtype &dtype) {
  auto name = objectFrom(PyObject_GetAttrString, dtype.ptr(), "name").cast<std::string>();
  auto info = std::ranges::find(allDTypes(), name, &DTypeInfo::name);
  if (info == allDTypes().end())
    refuse("the element type ", py::str(dtype).cast<std::string>(),
           " is not supported; use floats, integers or bool");
  return info->dtype;
}

py::array newArray(DType dtype, std::span<const std::int64_t> shape) {
  // py::array's constructors would put the shape and the strides on the heap.
  const auto &numpy = py::detail::npy_api::get();
  PyObject *array = numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, toNumpy(dtype).inc_ref().ptr(),
                                                static_cast<int>(shape.size()), shape.data(),
                                                nullptr, nullptr, 0, nullptr);
  if (!array)
    throw py::error_already_set();
  return py::reinterpret_steal<py::array>(array);
}

py::array copyToNumpy(const Array &array) {
  py::array result = newArray(array.dtype, array.shape);
  std::copy_n(array.bytes.data(), array.bytes.size(),
              static_cast<std::byte *>(result.mutable_data()));
  return result;
}

Array copyFromNumpy(py::handle array) {
  py::array view =
      callPython(py::module_::import("benday._arrays").attr("as_array"), array, "the array");
  DType dtype = fromNumpy(view.dtype());
  py::array dense = convert(view, dtype, "the array");
  return Array::copyOf(dtype, {dense.shape(), dense.shape() + dense.ndim()}, dense.data());
}

py::array convert(py::handle value, DType dtype, const std::string &subject) {
  return callPython(py::module_::import("benday._arrays").attr("convert"), value, toNumpy(dtype),
                    subject);
}

py::str toText(const std::string &bytes) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

/// For a front end that words these refusals in its own way.
static void addFacts(const Error &error, py::handle raised) {
  const Need &need = error.need;
  if (need.kind == Need::Tensor)
    raised.attr("_unknown_tensor") = toText(need.names.front());
  if (need.kind == Need::Values)
    raised.attr("_needed_value") =
        py::make_tuple(toText(need.names.front()), toText(need.asker), need.operand);
}

static void bindError(py::module_ &module) {
  static PyObject *errorType = PyErr_NewExceptionWithDoc(
      "benday.Error", "A refusal. Its text names the file or node, the cause and the remedy.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = py::handle(errorType);
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Error &error) {
      py::object raised = py::handle(errorType)(toText(error.what()));
      addFacts(error, raised);
      py::set_error(errorType, raised);
    }
  });
}

} // namespace benday

PYBIND11_MODULE(_native, module) {
  using namespace benday;
  module.attr("__version__") = BENDAY_VERSION;
  // `exit` would get to this too late if it is not the main thread that loads the module.
  Py_AtExit(ForkGuard::prepareExit);
  // Its first use gives up the GIL in pybind11's way, which a daemon thread may not survive.
  py::detail::npy_api::get();
  bindError(module);
  bindOptions(module);
  bindModel(module);
  bindBuilder(module);
  bindSession(module);
  bindOnnxRuntime(module);
}
