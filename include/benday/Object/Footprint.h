#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace benday {

/// What an object for a microcontroller takes beside its context.
struct Footprint {
  /// Its code and its constants.
  std::int64_t flashBytes = 0;
  /// The most that any of its functions can take, without what those of the C library do.
  std::int64_t stackBytes = 0;
  /// Whether it calls the compiler's helpers for float64.
  bool emulatesDoubles = false;
};

/// Nothing unless the object lists the frames of its functions.
std::optional<Footprint> footprintOf(std::string_view object);

} // namespace benday
