#pragma once

#include <string>
#include <string_view>

namespace benday {

/// Links an ELF object into a shared library, in this process. One that is `forThisHost` names the
/// host's libm if it needs it; for another, the program that loads it must bring libm along.
std::string linkSharedLibrary(std::string_view object, bool forThisHost = true);

} // namespace benday
