#pragma once

#include "Narrow.h"

#include "benday/Target/DotUnit.h"

namespace benday::fusion {

/// What `value` shows, through any views and padding.
Value originOf(Value value);

/// Applies the elementwise `convert` where the elements of `x` are made.
Tensor convertAtOrigin(Tensor x, llvm::function_ref<Tensor(Tensor)> convert);

/// `x`, whose values fit bytes, as signed or unsigned ones. The zero point moves along, so the
/// numbers that it stands for stay the same.
Narrow asBytes(Narrow x, bool isSigned);

/// Gives quantised tensors the type that a CPU multiplies.
///
/// The conversion goes where the tensor is made, before its views and its padding. If every reader
/// then takes the converted tensor, nothing stores the original.
class ActivationTypes {
public:
  explicit ActivationTypes(const DotUnit &unit) : unit(unit) {}

  Narrow convert(const Narrow &x);
  bool isConverted(const Narrow &x) const;

private:
  const DotUnit &unit;
  llvm::DenseSet<Value> converted;
};

} // namespace benday::fusion
