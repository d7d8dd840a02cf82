// Options, signatures and models as bytes, for the cache and for snapshots.
#pragma once

#include "benday/Driver/Compiler.h"

namespace benday::storage {

/// All that a `Model` is made from.
struct Recipe {
  std::string label;
  ModelFile::Contents contents;
  CompileOptions options;
};

std::string archive(const CompileOptions &options);
std::string archive(const CompiledObject &object);
std::string archive(const Recipe &recipe);

/// These refuse bytes that are damaged, or that hold what this build does not know.
CompiledObject unarchiveObject(std::string_view bytes);
Recipe unarchiveRecipe(std::string_view bytes);

} // namespace benday::storage
