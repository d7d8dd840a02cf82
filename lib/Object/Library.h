#pragma once

#include "benday/Target/Target.h"

namespace benday::object {

/// An object file of Library.c and LibraryMath.c, for a 32-bit target that has no libraries.
std::string buildLibrary(const Target &target);

} // namespace benday::object
