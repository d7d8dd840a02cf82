// What the files of the extension module share.
#pragma once

#include "benday/Support/Array.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

namespace benday {

namespace py = pybind11;

void bindOptions(py::module_ &module);
void bindModel(py::module_ &module);
void bindBuilder(py::module_ &module);
void bindSession(py::module_ &module);
void bindOnnxRuntime(py::module_ &module);

/// A text from a damaged file need not be UTF-8.
py::str toText(const std::string &bytes);

const py::dtype &toNumpy(DType dtype);
/// Refuses the types that benday lacks.
DType fromNumpy(const py::dtype &dtype);

/// Refuses anything but an integer from 0 to 2**64 - 1.
std::uint64_t toSeed(py::handle seed);

inline std::span<const std::int64_t> shapeOf(const py::array &array) {
  return {array.shape(), array.shape() + array.ndim()};
}

/// An array with any contents.
py::array newArray(DType dtype, std::span<const std::int64_t> shape);
py::array copyToNumpy(const Array &array);
/// Also takes the arrays of other libraries.
Array copyFromNumpy(py::handle array);

/// `value` as a dense, aligned array of `dtype`, or a refusal that begins with `subject`.
py::array convert(py::handle value, DType dtype, const std::string &subject);

} // namespace benday

namespace pybind11::detail {

template <>
struct type_caster<benday::Array> {
  PYBIND11_TYPE_CASTER(benday::Array, const_name("numpy.ndarray"));

  bool load(handle source, bool /*convert*/) {
    if (!isinstance<array>(source) && !hasattr(source, "__dlpack__"))
      return false;
    value = benday::copyFromNumpy(source);
    return true;
  }

  static handle cast(const benday::Array &source, return_value_policy /*policy*/,
                     handle /*parent*/) {
    return benday::copyToNumpy(source).release();
  }
};

} // namespace pybind11::detail
