// Adds losses, gradients and weight updates to an imported graph. Gradients are left as
// `benday.grad`, for --benday-autodiff.
#pragma once

#include "benday/Autodiff/Optimizer.h"
#include "benday/Import/Import.h"

namespace benday {

/// Whether `loss` is "mse" or "cross-entropy", and not the name of a tensor.
bool isBuiltInLoss(llvm::StringRef loss);

/// The scalar that `loss` names. A built-in one acts on the first output, and adds a last input
/// `target` and a first output `loss`.
Value resolveLoss(ImportedGraph &graph, const std::string &loss);

/// Appends the gradient of each named tensor to the results, as "Gradient___" and its name. The
/// tensors must have been imported as `watched`.
void appendGradients(ImportedGraph &graph, Value loss, ArrayRef<std::string> wrt);

/// Turns each float initializer that has a differentiable path to `loss`, and matches no glob of
/// `freeze`, into a state of the same name that every call updates.
void makeTrainingStep(ImportedGraph &graph, Value loss, const Optimizer &optimizer,
                      ArrayRef<std::string> freeze);

} // namespace benday
