// What an op does along one axis of its tensors.
#pragma once

#include "benday/Dialect/Tensor.h"

#include "llvm/ADT/SetVector.h"

namespace benday::edges {

/// It pads or crops both ends, then slides a window.
struct Sliding {
  int64_t low = 0;
  int64_t high = 0;
  int64_t reach = 1;
  int64_t stride = 1;

  /// Of `axis` of the op's first operand.
  static Sliding of(Operation *op, int64_t axis);
  bool operator==(const Sliding &) const = default;
};

/// A label for each axis of each operand and then each result, as in an einsum: an element of a
/// result depends on those with the same index under the same label, or on a window around it.
/// `kMixed` is for the axes along which that is not so. A reshape has no such labels.
SmallVector<Ints> labelAxes(Operation *op);
inline constexpr int64_t kMixed = -1;
std::optional<int64_t> axisWithLabel(IntsRef labels, int64_t label);

/// Where the steps of a sequence lie in a tensor. A reshape may merge them with other axes. Those
/// that come before repeat the sequence `outer` times, and those after just make its steps finer.
struct Place {
  int64_t axis = 0;
  int64_t outer = 1;

  Size lengthIn(Value value) const { return floorDiv(shapeOf(value)[axis], outer); }
  /// The type of `value`, were the sequence of that length.
  mlir::RankedTensorType resized(Value value, const Size &length) const;
  /// The place in `to`, which is a reshape of `from` or the reverse, if the sequence stays whole.
  std::optional<Place> reshaped(Value from, Value to) const;
  /// Applies `change` to a form of `x` in which the sequence has an axis of its own.
  Tensor apply(Tensor x, llvm::function_ref<Tensor(Tensor, int64_t axis)> change) const;
  Tensor narrow(Tensor x, const Size &start, const Size &length) const;
  bool operator==(const Place &) const = default;
};

/// The operands of `op`, and what its regions take from outside.
llvm::SetVector<Value> inputsOf(Operation *op);

/// The one value that fills `value`, which must have such, as a scalar.
Tensor fillerOf(Builder &builder, Value value);

/// Keeps the weights, to which the importer's result still refers.
void eraseDeadOps(mlir::Block &block);

/// Whether `value` is the same in every call.
bool followsFromConstants(Value value);

} // namespace benday::edges
