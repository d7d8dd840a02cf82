// The order of the passes.
#pragma once

#include "benday/Driver/Compiler.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace benday {

/// A context in which the pipeline can run.
std::unique_ptr<mlir::MLIRContext> createContext();

/// The stretches of the pipeline, in order. Between them the driver only reads the module.
enum class Phase : std::uint8_t { Edges, Rewrite, Fuse, Plan, Vectorize, Lower };

void runPhase(mlir::ModuleOp module, Phase phase, const CompileOptions &options);
/// Runs the passes that `add` adds, and turns the first error of theirs into a refusal.
void runPasses(mlir::ModuleOp module, llvm::function_ref<void(mlir::OpPassManager &)> add);

/// Makes each pass a flag of benday-opt, and all the phases the flag --benday-pipeline.
void registerPasses();

} // namespace benday
