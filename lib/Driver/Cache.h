#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// What `compile` gives, from the cache on disk if that has it. Whatever is wrong with the cache
/// costs a compile and nothing more.
CompiledObject compileThroughCache(const ModelFile &model, const CompileOptions &options);

} // namespace benday
