#pragma once

#include <string>
#include <string_view>

namespace benday {

/// Links an object into a shared library, in this process. `triple` is the object's target, or
/// empty for this host. Refuses a target whose format is not ELF.
std::string linkSharedLibrary(std::string object, const std::string &triple = "");

} // namespace benday
