// From a model and its options to the graph that is to be compiled.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Import/Import.h"

namespace benday {

/// Runs `work` on the model's graph, with its loss, updates and carried state. Puts the file's name
/// before any refusal.
void withGraph(const ModelFile &model, const CompileOptions &options,
               llvm::function_ref<void(ImportedGraph &)> work);

/// The forward pass of a training step, as in inference.
ImportedGraph buildPrediction(const ModelFile &declared, const CompileOptions &options,
                              mlir::MLIRContext &context);

} // namespace benday
