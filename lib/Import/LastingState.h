// What operators keep from one call to the next.
#pragma once

#include "benday/Dialect/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace benday::importing {

/// The initializers that nodes write, what a stream carries, and the generator of random numbers.
class LastingState {
public:
  /// The generator starts from `seed`, by way of a weight that it adds to `weights`.
  LastingState(Builder &builder, llvm::StringMap<Array> &weights, uint64_t seed)
      : builder(builder), weights(weights), seed(seed) {}

  /// Replaces `weight`, which nothing uses yet, with a state that starts from it.
  Tensor promote(Tensor weight);
  /// A state that a reset restores: to `initial`, which is a weight, or else to zeros.
  Tensor addCarried(const std::string &name, mlir::Type type, Tensor initial = {});
  /// Whether `tensor` came from `promote`.
  bool holds(Tensor tensor) const;
  /// What the next call will find in `state`, as far as the nodes so far have it.
  Tensor next(Tensor state) const;
  void store(Tensor state, Tensor value);

  /// uint64[2]: the seed, and the count of calls.
  Tensor generator(mlir::func::FuncOp function);

  /// Builds the one update of each state.
  void commit();

private:
  Builder &builder;
  llvm::StringMap<Array> &weights;
  uint64_t seed;
  llvm::MapVector<Value, Value> nextValues;
  llvm::StringMap<int64_t> namesakes;
  Tensor generatorState;
};

} // namespace benday::importing
