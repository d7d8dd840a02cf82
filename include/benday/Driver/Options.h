// From options as a user gives them to options that the compiler takes.
#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// Sets the shape of `input`. An axis is a size, "steps:512" for the run-time extent and its
/// bound, or "-1" to leave it open.
void setShape(CompileOptions &options, const std::string &input,
              const std::vector<std::string> &axes);

/// `model` with its nodes, for the shapes and constants of `options`.
ModelFile shapedFor(const ModelFile &model, const CompileOptions &options);

/// As `"a", "b"`, for messages.
template <typename Tensors>
std::string quotedNames(const Tensors &tensors) {
  std::string names;
  for (const auto &tensor : tensors)
    names += (names.empty() ? "\"" : ", \"") + tensor.name + '"';
  return names.empty() ? "none" : names;
}

} // namespace benday
