#pragma once

#include "benday/Driver/Compiler.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace benday {

/// What `compile` gives, from the cache on disk if that has it. Whatever is wrong with the cache
/// costs a compile and nothing more.
CompiledObject compileThroughCache(const ModelFile &model, const CompileOptions &options);

/// The same for a part of a model. `description` holds all but `options` that its code depends on.
CompiledObject compileThroughCache(std::string_view description, const CompileOptions &options,
                                   llvm::function_ref<CompiledObject()> compilePart);

} // namespace benday
