// From an imported graph to code: the order of the passes, and the running of `@prepare`.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Import/Import.h"
#include "benday/Target/Target.h"

namespace benday {

namespace driver {
struct CompanionGraph;
} // namespace driver

/// A context in which the pipeline can run.
std::unique_ptr<mlir::MLIRContext> createContext();

/// The inputs and outputs of a module in the benday dialect.
Signature signatureOf(mlir::ModuleOp module, const CompileOptions &options);

/// The first steps of `runPipeline`: the patterns and the gradients, and then fusion.
void rewrite(mlir::ModuleOp module, const CompileOptions &options);
void fuse(mlir::ModuleOp module, const CompileOptions &options);

/// Lowers `module` in place. Gives the text of `stage`, or without one an object file.
CompiledObject runPipeline(mlir::ModuleOp module, const WeightStore &weights,
                           const CompileOptions &options, std::optional<Stage> stage = {},
                           const driver::CompanionGraph *companion = nullptr);

/// The result of a module whose function has no arguments, by compiling and running it here.
Array evaluateOnHost(mlir::ModuleOp module, const WeightStore &weights);

} // namespace benday
