#pragma once

#include "benday/Dialect/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace benday::edges {

/// Adds states to the function of a stream.
class CarriedStates {
public:
  explicit CarriedStates(mlir::func::FuncOp function) : function(function) {}

  /// A state that starts as `initial`, which is broadcast to `shape`, and what a call reads of it.
  std::pair<Tensor, Tensor> add(const std::string &name, const Sizes &shape, Tensor initial);
  void store(Tensor state, Tensor next);

private:
  Tensor declare(Builder &builder, const std::string &name, const Sizes &shape,
                 mlir::TypedAttr filler);

  mlir::func::FuncOp function;
  llvm::StringMap<int64_t> namesakes;
};

} // namespace benday::edges
