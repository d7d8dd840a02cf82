// From graphs to an object. Each graph becomes a program, with a function of its own in the C
// interface. They share one context, whose states lie where the first program has them.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Formats/LoadableWeights.h"
#include "benday/Import/Import.h"

namespace benday {

struct ProgramGraph {
  /// "run" for the first; then "predict", or the "update" that follows the ranks' exchange.
  std::string name;
  mlir::ModuleOp module;
  const WeightStore *weights;
};

/// What the optional parts of the C interface need to know of the model.
struct Origin {
  /// For saved state.
  std::string fingerprint;
  /// Empty unless weights are loadable.
  std::string architecture;
  std::vector<LoadableWeight> weights;
};

/// The inputs and outputs of a module in the benday dialect.
Entry entryOf(mlir::ModuleOp module);
/// Its `Signature::delay`.
int64_t delayOf(mlir::ModuleOp module);

/// Lowers the modules in place. Gives the text of `stage`, which before LLVM is the first
/// program's, or without one an object file.
CompiledObject lowerPrograms(ArrayRef<ProgramGraph> programs, const CompileOptions &options,
                             std::optional<Stage> stage = {}, const Origin &origin = {});

/// The result of a module whose function has no arguments, by compiling and running it here.
Array evaluateOnHost(mlir::ModuleOp module, const WeightStore &weights);

} // namespace benday
