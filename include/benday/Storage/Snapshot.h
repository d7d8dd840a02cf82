// A model as bytes, which is what Python pickles.
#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// Holds the model's file and options, and no code, so it can be restored on any CPU.
std::string snapshotOf(const ModelFile &file, const CompileOptions &options);
std::pair<ModelFile, CompileOptions> readSnapshot(std::string_view snapshot);

} // namespace benday
