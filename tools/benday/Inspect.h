#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// The report of `benday inspect`: as much as can be told, and then why not the rest.
std::string inspect(const ModelFile &model, const CompileOptions &options);

} // namespace benday
