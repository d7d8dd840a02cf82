#pragma once

#include "benday/Autodiff/Optimizer.h"
#include "benday/Dialect/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace benday::autodiff {

/// Makes the step in `function` one of several ranks: `applyGradients` gets the mean of all ranks'
/// gradients, and the updates that it builds are marked for `splitOffUpdate`. New states go where
/// `preamble` stands.
void exchangeGradients(mlir::func::FuncOp function, Builder &preamble, const Ranks &ranks,
                       const Tensors &gradients, llvm::function_ref<void(Tensors)> applyGradients);

/// Whether `exchangeGradients` has left `update` until after the exchange.
bool waitsForExchange(UpdateOp update);

} // namespace benday::autodiff
