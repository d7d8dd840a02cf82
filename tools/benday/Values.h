#pragma once

#include "benday/Support/Array.h"

namespace benday {

/// The value of `--const` for `input`: its elements, in row-major order. Their count gives the
/// size of one open axis.
Array parseValues(TensorInfo input, const std::vector<std::string> &elements);

} // namespace benday
