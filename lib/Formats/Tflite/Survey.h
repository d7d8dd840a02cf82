#pragma once

#include "File.h"

#include <map>

namespace benday::formats::tflite {

/// What can be told of a subgraph, and those that it runs, before they are translated.
struct Survey {
  /// Refuses too many operators, and unsupported ones unless they `areSeparable`.
  Survey(const File &file, std::int64_t main);

  /// Whether operators reach each other only through their inputs and outputs, so that one can be
  /// left out. Variables that several share are another way.
  bool areSeparable = true;
  /// For each operator of the main subgraph, the unsupported ones that it is or runs.
  std::map<const Operator *, std::vector<std::string>> faults;
};

} // namespace benday::formats::tflite
