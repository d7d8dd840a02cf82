#pragma once

#include "benday/Autodiff/Optimizer.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Import/Import.h"

namespace benday::autodiff {

/// Builds the optimizer's part of a training step.
///
/// All that is computed on scalars goes before `preamble`, the start of the backward pass. It is
/// then ready when a gradient is, so the update fuses with the kernel that makes the gradient.
class UpdateBuilder {
public:
  UpdateBuilder(ImportedGraph &graph, Builder &preamble, const Optimizer &optimizer,
                const Accumulation &accumulation);

  Tensor lossScaling() { return setting("lossScaling", ""); }
  bool scalesLoss() const { return !isAlways(1, "lossScaling", ""); }

  /// `weights` are states. Their updates are built where the builder of their gradients stands.
  void update(ArrayRef<Tensor> weights, Tensors gradients);
  /// Declares the states that the optimizer has for `weight`, and changes neither them nor it.
  void reserve(Tensor weight);

private:
  class WeightUpdate;

  /// A float64 scalar.
  Tensor setting(const std::string &key, const std::string &weight);
  bool isAlways(double value, const std::string &key, const std::string &weight) const;
  Tensor newState(const std::string &name, DType dtype, const Sizes &shape,
                  bool isInitialized = false);
  /// Gives `state` its next value, in a call that changes the weights.
  void commit(Tensor state, Tensor next);
  /// The number of this update, from 1.
  Tensor step();
  Tensor accumulate(const std::string &weight, Tensor gradient);
  void limitNorms(ArrayRef<std::string> names, Tensors &gradients) const;

  Builder &preamble;
  const Optimizer &optimizer;
  Accumulation accumulation;
  llvm::StringMap<Tensor> variables;
  /// Whether this call changes the weights. Null if every call does.
  Tensor isDue;
  Tensor stepNumber;
};

} // namespace benday::autodiff
