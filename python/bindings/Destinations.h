// The `out=` of a call: the caller's arrays, into which it writes its outputs.
#pragma once

#include "Bindings.h"
#include "benday/Session/Model.h"

namespace benday {

class Destinations {
public:
  /// `out` is null or None, or has an array or None for each output. Refuses arrays that are
  /// read-only or not dense, and those that share memory.
  Destinations(const Model &model, py::handle out) : model(model) {
    if (out && !out.is_none())
      take(out);
  }

  bool has(std::size_t output) const { return output < entries.size() && entries[output].given; }
  /// Refuses the array for `output` unless it has this type and shape.
  void check(std::size_t output, DType dtype, std::span<const std::int64_t> shape) const;
  /// The array for `output`, if code that reads `inputs` can write straight into it. Else null.
  py::object directFor(std::size_t output, std::span<const py::array> inputs) const;
  /// Copies the results that were written elsewhere, and lists the caller's objects in their place.
  py::list deliver(py::list results) const;

  template <typename... Parts>
  [[noreturn]] void refuseOutput(std::size_t output, const Parts &...reason) const {
    refuse(subjectOf(output), reason...);
  }

private:
  struct Entry {
    /// Both are null for an output that gets a new array.
    py::object given, view;
    py::array array() const { return py::reinterpret_borrow<py::array>(view); }
  };

  void take(py::handle out);
  std::string subjectOf(std::size_t output) const;

  const Model &model;
  llvm::SmallVector<Entry, 8> entries;
};

} // namespace benday
