// Finding the value of a tensor while the graph is still being imported.
#pragma once

#include "benday/Import/Import.h"

namespace benday {

/// Everything that a value is computed from.
class Ancestry {
public:
  explicit Ancestry(Value value);

  bool isConstant() const { return inputs.empty() && !usesExtent && !usesState && !variesInLoop; }

  /// The value. If it is not constant, the refusal says that `what` depends on run time, and its
  /// kind says what would make it constant.
  Array evaluate(const std::string &what, const ImportOptions &options,
                 const WeightStore &weights) const;

private:
  mlir::OwningOpRef<mlir::ModuleOp> extract() const;

  Value root;
  /// Each op comes after those that it uses.
  SmallVector<Operation *> ops;
  SmallVector<mlir::BlockArgument> inputs;
  bool usesExtent = false;
  bool usesState = false;
  bool variesInLoop = false;
};

} // namespace benday
