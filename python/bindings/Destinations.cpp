#include "Destinations.h"

#include "Gil.h"
#include "benday/Driver/Options.h"

#include <cstring>

namespace benday {

/// Both are dense.
static bool overlap(const py::array &one, const py::array &other) {
  auto start = [](const py::array &array) { return reinterpret_cast<std::intptr_t>(array.data()); };
  return std::max(start(one), start(other)) <
         std::min(start(one) + one.nbytes(), start(other) + other.nbytes());
}

std::string Destinations::subjectOf(std::size_t output) const {
  return text(model.file().label(), ": out[", output, "], for the output \"",
              model.outputs()[output].name, "\",");
}

void Destinations::take(py::handle out) {
  if (!(py::isinstance<py::list>(out) || py::isinstance<py::tuple>(out)) ||
      py::len(out) != model.outputs().size())
    refuse(model.file().label(),
           ": out takes a list with an array, or None, for each of these outputs: ",
           quotedNames(model.outputs()));
  for (py::handle value : py::tuple(py::reinterpret_borrow<py::object>(out))) {
    std::size_t output = entries.size();
    Entry &entry = entries.emplace_back();
    if (value.is_none())
      continue;
    entry.given = entry.view = py::reinterpret_borrow<py::object>(value);
    if (!py::isinstance<py::array>(value))
      entry.view = callPython(py::module_::import("benday._arrays").attr("destination"), value,
                              subjectOf(output));
    py::array array = entry.array();
    if (!array.writeable())
      refuseOutput(output, " is read-only; pass an array that can be written");
    if (!(array.flags() & py::array::c_style))
      refuseOutput(output, " is not dense and in row-major order; pass a contiguous array");
    for (std::size_t earlier = 0; earlier < output; ++earlier)
      if (has(earlier) && overlap(array, entries[earlier].array()))
        refuseOutput(output, " shares memory with out[", earlier, "]; give each output its own");
  }
}

void Destinations::check(std::size_t output, DType dtype,
                         std::span<const std::int64_t> shape) const {
  py::array array = entries[output].array();
  if (!array.dtype().is(toNumpy(dtype)) && !array.dtype().equal(toNumpy(dtype)))
    refuseOutput(output, " is ", py::str(array.dtype()).cast<std::string>(), ", but the output is ",
                 infoOf(dtype).name, "; pass an array of that type");
  if (!std::ranges::equal(shapeOf(array), shape))
    refuseOutput(output, " has the shape ", toString(shapeOf(array)), ", but the output has ",
                 toString(shape), "; pass an array of that shape");
}

py::object Destinations::directFor(std::size_t output, std::span<const py::array> inputs) const {
  py::array array = entries[output].array();
  bool isAligned = array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  auto isShared = [&](const py::array &input) { return overlap(array, input); };
  return isAligned && std::ranges::none_of(inputs, isShared) ? std::move(array) : py::object();
}

py::list Destinations::deliver(py::list results) const {
  llvm::SmallVector<std::size_t> elsewhere;
  for (std::size_t output = 0; output < entries.size(); ++output)
    if (has(output) && !entries[output].view.is(results[output]))
      elsewhere.push_back(output);
  // A refusal leaves all of them as they were.
  for (std::size_t output : elsewhere) {
    if (!py::isinstance<py::array>(results[output]))
      refuseOutput(output, " cannot be used, since the output is not a tensor; pass None for it");
    py::array result = results[output];
    check(output, fromNumpy(result.dtype()), shapeOf(result));
  }
  for (std::size_t output : elsewhere) {
    py::array result = results[output];
    std::memcpy(entries[output].array().mutable_data(), result.data(), result.nbytes());
  }
  for (std::size_t output = 0; output < entries.size(); ++output)
    if (has(output))
      results[output] = entries[output].given;
  return results;
}

} // namespace benday
