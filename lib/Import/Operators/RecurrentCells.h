// The formulas of one step of an RNN, a GRU and an LSTM.
#pragma once

#include "benday/Dialect/Tensor.h"

namespace benday::importing {

using Activation = std::function<Tensor(Tensor)>;

/// One direction of a recurrent layer, with G gates of H units, for inputs of I features.
struct Cell {
  /// [G * H, I] and [G * H]: what the input adds to the gates. Either may be null.
  Tensor inputWeights;
  Tensor bias;
  /// The next states from the states and the input's share of the gates, each with a row for every
  /// sequence. The first state is the step's output.
  std::function<Tensors(ArrayRef<Tensor> states, Tensor share)> step;
  /// As in `CellOperands`.
  Activation beforeProduct = std::identity();
};

/// What every kind of cell is made from.
struct CellOperands {
  Tensor inputWeights;
  /// [H, G * H]: the state multiplies from the left.
  Tensor recurrentWeights;
  /// [G * H], or null.
  Tensor inputBias, recurrentBias;
  /// In ONNX's order: of the gates, of the candidate, and for an LSTM of the cell.
  SmallVector<Activation, 3> activations;
  /// The limit of what a gate's activation is given.
  std::optional<double> clip;
  /// Of an LSTM: what becomes of the input and of the state before the weights multiply them.
  Activation beforeProduct = std::identity();
};

struct LstmOptions {
  /// The places of the input, output and forget gates and of the candidate. The default is ONNX's.
  std::array<size_t, 4> places{0, 1, 2, 3};
  /// [H] each, for the input, output and forget gates; or none.
  Tensors peepholes;
  /// [H, P], or null. The output is multiplied by it, and is P wide when it is fed back.
  Tensor projection;
  /// Whether the forget gate is the complement of the input gate.
  bool isCoupled = false;
};

Cell simpleCell(const CellOperands &operands);
/// The gates are z, r, h. The reset gate acts after the product or before it.
Cell gruCell(const CellOperands &operands, bool resetsAfter);
/// The states are h and c.
Cell lstmCell(const CellOperands &operands, const LstmOptions &options);

} // namespace benday::importing
