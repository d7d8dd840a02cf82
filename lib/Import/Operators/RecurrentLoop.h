// The loop that every recurrent layer shares.
#pragma once

#include "RecurrentCells.h"

namespace benday::importing {

/// Which steps of its input a cell takes, and in which direction.
struct Steps {
  bool reverse = false;
  /// The lengths of the sequences, if they differ, and their starts if they lie back to back.
  Raggedness ragged;
  /// [steps, batch], or null. Where it is false, the states pass through and the output is zero.
  Tensor mask;
  /// Makes a masked step repeat the output before it, which is then one more state.
  bool repeatsOutput = false;
  /// Gives the values of every state as outputs, and not only of the first.
  bool outputsAllStates = false;
  /// Keeps a NaN in the padding out of the weights' gradients, which multiply it by zero.
  bool clearsPadding = false;
};

struct CellRun {
  Tensors lastStates;
  /// In the order of the input.
  Tensors outputs;
};

/// Runs `cell` over `x`, which is [steps, batch, I], or with starts [all steps, I].
CellRun runCell(const Cell &cell, Tensor x, ArrayRef<Tensor> states, const Steps &steps);

} // namespace benday::importing
