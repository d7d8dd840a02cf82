// One call of a model from Python. A small network runs in microseconds, so this path has no
// Python frame, and allocates only the outputs.
#pragma once

#include "Bindings.h"
#include "benday/Session/Stream.h"

namespace benday {

/// Returns the outputs as a list of new arrays, or of those in `out`. `stream` is null for a call
/// of the model itself.
py::list callByPosition(const Model &model, Stream *stream, std::span<PyObject *const> values,
                        py::handle out);
py::list callByName(const Model &model, Stream *stream, py::handle mapping, py::handle out);

} // namespace benday
