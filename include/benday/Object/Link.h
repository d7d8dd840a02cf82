#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace benday {

struct Target;

/// Links an object into a shared library, in this process. `triple` is the object's target, or
/// empty for this host. `fileName` is the name that the library will have on disk, if any.
/// Refuses a target whose format is not ELF.
std::string linkSharedLibrary(std::string object, const std::string &triple = "",
                              const std::string &fileName = "");

inline constexpr std::int64_t kWebAssemblyStackBytes = 1 << 20;

/// Links an object for wasm32 into a module that imports nothing. Its memory has the stack, then
/// the weights, and is free from `__heap_base` on.
std::string linkWebAssembly(std::string object, const Target &target);

} // namespace benday
