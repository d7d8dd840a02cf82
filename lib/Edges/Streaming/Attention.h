// Attention among the steps of one sequence.
#pragma once

#include "Axes.h"

#include <array>

namespace benday::edges {

/// `mix(softmax(scores(queries, keys)), values)`, with only reshapes, constants and elementwise ops
/// in between.
struct Attention {
  static std::optional<Attention> around(SoftmaxOp softmax);

  /// The queries, the keys, the values and the result, each with the place of its steps.
  std::array<std::pair<Value, Place>, 4> sequences() const;

  Operation *scores = nullptr, *softmax = nullptr, *mix = nullptr;
};

} // namespace benday::edges
