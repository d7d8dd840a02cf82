// What the fuzzers share. An input may be read or refused; anything else is a finding.
#pragma once

#include "benday/Support/Error.h"

#include <cstdint>
#include <string_view>

namespace benday {

/// Each fuzzer defines this.
void readInput(std::string_view bytes);

} // namespace benday

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
  try {
    benday::readInput({reinterpret_cast<const char *>(data), size});
  } catch (const benday::Error &) {
  }
  return 0;
}

/// LLVM and protobuf are not instrumented, so what their headers mark their libraries never unmark.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0:detect_leaks=0";
}
