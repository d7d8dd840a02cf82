#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// The graph before and after fusion, in Graphviz's language.
std::string draw(const ModelFile &model, const CompileOptions &options);

} // namespace benday
