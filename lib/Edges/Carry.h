#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace benday::edges {

/// What --benday-carry does, with a `condition` that may be null.
void carryResults(mlir::func::FuncOp function, llvm::ArrayRef<std::string> outputs,
                  llvm::ArrayRef<std::string> inputs, mlir::Value condition);

} // namespace benday::edges
