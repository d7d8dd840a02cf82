// The loop that every recurrent layer shares.
#pragma once

#include "benday/Dialect/Tensor.h"

namespace benday {

/// One direction of a recurrent layer, with G gates of H units, for inputs of I features.
struct Cell {
  /// [G * H, I], and [G * H] or null: what the input adds to the gates.
  Tensor inputWeights;
  Tensor bias;
  int64_t gateCount = 1;
  /// The next states from the states and the input's share of each gate, all [batch, H]. The
  /// first state is the step's output.
  std::function<Tensors(ArrayRef<Tensor> states, ArrayRef<Tensor> gates)> step;
};

struct CellRun {
  /// [steps, batch, H], in the order of the input.
  Tensor outputs;
  Tensors lastStates;
};

/// Runs `cell` over `x`, which is [steps, batch, I]. Where `mask` ([steps, batch], or null) is
/// false, the states pass through and the output is zero.
CellRun runCell(const Cell &cell, Tensor x, ArrayRef<Tensor> states, Tensor mask, bool reverse);

} // namespace benday
