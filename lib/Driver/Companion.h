// A training step's second function: prediction for C, or the update that follows the ranks'
// exchange. It is a program of its own, whose states lie where the step has them.
#pragma once

#include "benday/Driver/Compiler.h"
#include "benday/Import/Import.h"

namespace benday::driver {

struct CompanionGraph {
  std::string name;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  WeightStore weights;
  /// Of the model, where the step gets a `TrainingInterface`.
  std::string fingerprint = {};
};

/// Makes `forward` read the weights that `step` trains, and drops the inputs that only a loss
/// needs.
CompanionGraph predictionBeside(ImportedGraph &step, ImportedGraph forward,
                                const CompileOptions &options);

/// Gives `module` exactly `states`, in the order that lays them out alike.
void declareStates(mlir::ModuleOp module, std::vector<StateSlot> states);

/// Adds to the signature of a step that of its companion, `own`, and what else comes with that.
void joinSignatures(Signature &step, const Signature &own, const CompanionGraph &companion,
                    const CompileOptions &options);

} // namespace benday::driver
