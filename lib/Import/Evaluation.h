// Finding the value of a tensor while the graph is still being imported.
#pragma once

#include "benday/Import/Import.h"

namespace benday::importing {

/// How a refusal for `Need::Parts` ends.
inline constexpr llvm::StringLiteral kPartsRemedy =
    "that works only in a plain call from Python or `benday run`, which compile the graph in "
    "parts, so use one of those or export the model with fixed shapes and tensors alone";

/// Everything that a value is computed from.
class Ancestry {
public:
  explicit Ancestry(Value value);

  bool isConstant() const { return inputs.empty() && !usesExtent && !readsState && !readsStep; }
  bool usesState() const { return readsState; }
  bool variesInLoop() const { return readsStep; }
  /// Whether code for each value of some inputs would do. That never pays for an image or a signal.
  bool followsFromSmallInputs() const;
  void addWeightsTo(std::set<std::string> &names) const;

  /// Moves those of the ops that lie within `outer` to before it. None may vary in a loop.
  void hoistOutOf(Operation *outer) const;

  /// The value. If it is not constant, the refusal says that `what` depends on run time, and its
  /// kind says what would make it constant.
  Array evaluate(const std::string &what, const ImportOptions &options,
                 const WeightStore &weights) const;

private:
  Value root;
  /// Each op comes after those that it uses.
  SmallVector<Operation *> ops;
  SmallVector<mlir::BlockArgument> inputs;
  bool usesExtent = false;
  bool readsState = false;
  bool readsStep = false;
};

} // namespace benday::importing
