// Tensors that have an axis of time though no input's steps reach them: a bias that is broadcast,
// a count of the steps, a table with a row for each, a mask.
#pragma once

#include "Axes.h"

namespace benday::edges {

/// Some steps of a sequence.
struct Stretch {
  Place place;
  /// Gives the position of the first as an int64 scalar, which may be negative. Few need it.
  std::function<Tensor()> first;
  Size length;
};

/// May give the result of `atPositions` for a value that it meets.
using Substitute = llvm::function_ref<Tensor(Value, ArrayRef<Stretch>)>;

/// Computes `value` for these stretches of its axes, which may lie beyond its own sizes.
Tensor atPositions(Builder &builder, Value value, ArrayRef<Stretch> stretches,
                   Substitute substitute = {});

/// The position of each step, shaped to broadcast along its axis.
Tensor positionsOf(Builder &builder, const Stretch &stretch, int64_t axis, int64_t rank);

/// Whether `value` is a constant that repeats itself after `period` steps, as a folded broadcast
/// is.
bool isSteady(Value value, const Place &place, int64_t period = 1);
/// Whether `value` is 0, 1, 2 and so on, folded or not.
bool countsSteps(Value value, const Place &place);

} // namespace benday::edges
