// Adds losses, gradients and weight updates to an imported graph. Gradients are left as
// `benday.grad`, for --benday-autodiff.
#pragma once

#include "benday/Autodiff/Optimizer.h"
#include "benday/Formats/WeightChoice.h"
#include "benday/Import/Import.h"

namespace benday {

/// Whether `loss` is "mse", "cross-entropy" or "binary-cross-entropy", and not a tensor's name.
bool isBuiltInLoss(llvm::StringRef loss);

/// The scalar that `loss` names. A built-in one acts on the first output, and adds a last input
/// `target` and a first output `loss`.
Value resolveLoss(ImportedGraph &graph, const std::string &loss);

/// Before the name of a tensor, the name of its gradient.
inline constexpr llvm::StringLiteral kGradientPrefix = "Gradient___";

/// The values from which floats flow to `loss` without passing a `benday.detach`.
llvm::DenseSet<Value> differentiableSources(Value loss);

struct BackwardPass {
  Value loss;
  /// Tensors whose gradients are appended to the results. They were imported as `watched`.
  std::vector<std::string> wrt;
  /// With one, each of the chosen weights that has a differentiable path to the loss becomes a
  /// state, which the step updates if it is trained. Gradients carry its loss scaling.
  const Optimizer *optimizer = nullptr;
  Accumulation accumulation;
  const WeightChoice *weights = nullptr;
  std::optional<Ranks> ranks = std::nullopt;
  /// Makes every update that the graph has by now depend on a finite loss and finite gradients.
  bool skipsNonFinite = false;
  /// Also keeps whether the call was skipped, in a state of that role.
  bool reportsSkips = false;
};

struct BackwardResult {
  size_t trainedWeights = 0;
  /// With `skipsNonFinite`: the condition on which to make any further update.
  Value isFinite;
};

BackwardResult addBackwardPass(ImportedGraph &graph, const BackwardPass &pass);

/// Moves what a step with `Ranks` does after the exchange into a module of its own.
mlir::OwningOpRef<mlir::ModuleOp> splitOffUpdate(mlir::ModuleOp step);

/// Makes an initializer a state of the same name, which starts from its value.
Value promoteToState(WeightOp weight);

} // namespace benday
