// NumPy's .npz: a zip archive with one .npy file for each array.
#pragma once

#include "benday/Support/Array.h"

#include <map>

namespace benday {

using NamedArrays = std::map<std::string, Array>;

/// The arrays are row-major and in this host's byte order, however the file has them.
NamedArrays readNpz(const std::string &path);

/// The bytes of an archive that lists `arrays` in the given order.
std::string serializeNpz(const std::vector<std::pair<std::string, Array>> &arrays);

} // namespace benday
