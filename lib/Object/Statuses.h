#pragma once

#include "benday/Support/Signature.h"

namespace benday::object {

struct StatusInfo {
  /// As the end of a macro's name.
  std::string name;
  std::size_t code;
  /// It may hold any text.
  std::string meaning;
};

/// All that the functions of an object can return.
std::vector<StatusInfo> statusesOf(const Signature &signature);

} // namespace benday::object
