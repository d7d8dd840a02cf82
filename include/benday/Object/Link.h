#pragma once

#include <string>
#include <string_view>

namespace benday {

/// Links an object into a shared library, in this process. `triple` is the object's target, or
/// empty for this host. `fileName` is the name that the library will have on disk, if any.
/// Refuses a target whose format is not ELF.
std::string linkSharedLibrary(std::string object, const std::string &triple = "",
                              const std::string &fileName = "");

} // namespace benday
