#pragma once

#include "Call.h"

namespace benday::formats::keras {

/// How a recurrent layer runs its cell.
struct CellRun {
  /// [T, B, I].
  Tensor x;
  /// [T, B], or absent.
  Tensor mask;
  /// Each [B, H]. None for zeros.
  Tensors initialStates;
  bool isReversed = false;
  bool repeatsOutput = false;
  bool isStateful = false;
};

/// The ONNX operator for a class of layer or cell: "RNN", "GRU" or "LSTM". "" for any other.
std::string cellType(const std::string &className);
/// The count of a ConvLSTM's spatial axes. 0 for any other class.
std::int64_t frameRank(const std::string &className);
Weights cellWeights(const std::string &className, Options &options);

/// Runs the cell whose options and weights `cell` has. Returns the outputs [T, B, H], each at the
/// place of its input, and then the last states.
Tensors runCell(Call &cell, const CellRun &run);
/// The same for a ConvLSTM, whose input and states have the axes of its frames for I and H.
Tensors runConvolutionalCell(Call &cell, const CellRun &run);
/// What the names of a stateful cell's states start with.
std::string claimStateName(Call &cell);

} // namespace benday::formats::keras
