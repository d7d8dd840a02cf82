// From a model and its options to the graph that is to be compiled.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Import/Import.h"

namespace benday {

/// Runs `work` on the model's graph, with its loss, updates and carried state. Puts the file's name
/// before any refusal.
void withGraph(const ModelFile &model, const CompileOptions &options,
               llvm::function_ref<void(ImportedGraph &)> work);

/// The forward pass of a training step, as in inference. Beside a `step` in one object, it reads
/// the weights that the step trains, and drops the inputs that only a loss needs.
ImportedGraph buildPrediction(const ModelFile &declared, const CompileOptions &options,
                              mlir::MLIRContext &context, const ImportedGraph *step = nullptr);

} // namespace benday
