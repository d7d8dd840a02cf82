// Steps that change nothing when their loss or a gradient is not finite.
#pragma once

#include "benday/Dialect/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace benday::autodiff {

/// A bool scalar. There must be a tensor.
Tensor areFinite(ArrayRef<Tensor> tensors);

/// Makes `update` keep the state's old value unless `condition` holds. Moves it to where the
/// condition's builder stands.
void updateOnlyIf(Tensor condition, UpdateOp update);

} // namespace benday::autodiff
